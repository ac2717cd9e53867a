"""Keeping a batch of one image off oneDNN's reference convolution.

For a float32 Conv2D of exactly one image, TensorFlow makes oneDNN read the kernel in TensorFlow's own layout.
Without AVX-512, only the reference code can, and it is hundreds of times slower. The gradients of a Conv2D are
not affected, but that of a transposed convolution is itself a Conv2D.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import tensorflow.compat.v1 as tf

from .._tf import onednn
from .._tf.op_replacement import is_in_force, replacing_ops
from .._tf.rewritten_sessions import Nodes
from .geometry import geometry_of
from .matrix_products import MatrixProduct
from .processor import has_avx512

Outputs = dict[str, tf.Tensor]

# Which input of each op holds the images. The kernel is always the second.
_IMAGES_INPUT = {"Conv2D": 0, "Conv2DBackpropInput": 2}
_ATTRIBUTES = ("strides", "padding", "explicit_paddings", "data_format", "dilations", "use_cudnn_on_gpu")


def fast_batch_of_one() -> AbstractContextManager[None]:
    """Convolutions built inside are no slower on one image than on two. Take gradients inside or afterwards.

    The graph is left as it is on a CPU that needs no help, and wherever the batch is known to be larger.
    """
    return replacing_ops(_replacement) if onednn.is_enabled() and not has_avx512() else nullcontext()


def wants_fast_batch_of_one() -> bool:
    """Whether this is inside `fast_batch_of_one`, which does not see the ops that `import_graph_def` adds."""
    return is_in_force(_replacement)


def branch_on_batch_of_one(net: Callable[[tf.Tensor], Outputs], images: tf.Tensor) -> Outputs:
    """`net(images)` for an inference graph that may be exported, and so must suit every CPU and batch size.

    `net` is called twice and must share its variables. Larger batches keep their own, untouched copy of it.
    """
    # Not tf.cond, which hides a net in a function: a SavedModel with slim's collections would then not load.
    is_one_image = tf.equal(tf.shape(images)[0], 1)
    other_batch, one_image = tf.raw_ops.Switch(data=images, pred=is_one_image)
    one_image.set_shape([1, *images.shape[1:]])

    outputs = net(other_batch)
    with replacing_ops(_replacement):
        one_image_outputs = net(one_image)
    return {name: tf.raw_ops.Merge(inputs=[outputs[name], one_image_outputs[name]]).output for name in outputs}


def convolve_one_image_in_3d(nodes: Nodes) -> Nodes:
    """A `Rewrite` for what was not built under `fast_batch_of_one`: old scripts, and layers with channels first.

    The batch becomes the depth of one volume, which costs a larger batch little. So its size may be unknown.
    """
    if has_avx512():
        return {}
    return {
        op: [new for node in group for new in (_as_conv3d(node) if _suits_conv3d(node) else [node])]
        for op, group in nodes.items()
        if op.type == "Conv2D" and _may_be_one_image(op) and any(map(_suits_conv3d, group))
    }


def _may_be_one_image(convolution: tf.Operation) -> bool:
    images, kernel = convolution.inputs
    if images.op.type == "Tile":
        return False  # `fast_batch_of_one` has doubled it
    if images.shape.rank != 4 or kernel.shape.rank != 4:
        return False
    sizes = images.shape.as_list()
    channels = sizes[convolution.get_attr("data_format").index(b"C")]
    has_one_group = channels is not None and channels == kernel.shape.as_list()[2]
    return sizes[0] in (1, None) and has_one_group


def _suits_conv3d(node: tf.NodeDef) -> bool:
    if node.op != "Conv2D" or node.attr["T"].type != tf.float32.as_datatype_enum:
        return False
    is_plain = node.attr["padding"].s != b"EXPLICIT" and max(node.attr["dilations"].list.i, default=1) == 1
    return is_plain and node.attr["data_format"].s == b"NHWC"


def _as_conv3d(node: tf.NodeDef) -> list[tf.NodeDef]:
    """With no constant, so that the nodes may stand in a v1 loop."""

    def new(op_type: str, name: str, inputs: list[str], **attributes: tf.AttrValue) -> tf.NodeDef:
        return tf.NodeDef(
            name=name, op=op_type, input=inputs, device=node.device, attr={"T": node.attr["T"], **attributes}
        )

    images, kernel, *controls = node.input
    volume, deep_kernel = (
        new("Pack", f"{node.name}/one_image/{name}", [source, *controls], N=tf.AttrValue(i=1), axis=tf.AttrValue(i=0))
        for name, source in {"volume": images, "kernel": kernel}.items()
    )
    strides = tf.AttrValue(list={"i": [1, *node.attr["strides"].list.i]})
    inputs = [volume.name, deep_kernel.name]
    result = new("Conv3D", f"{node.name}/one_image/Conv3D", inputs, strides=strides, padding=node.attr["padding"])
    squeezed = new("Squeeze", node.name, [result.name], squeeze_dims=tf.AttrValue(list={"i": [0]}))
    return [volume, deep_kernel, result, squeezed]


def _replacement(convolution: tf.Operation) -> tf.Tensor | None:
    if convolution.type not in _IMAGES_INPUT or not _may_use_reference(convolution):
        return None
    images = convolution.inputs[_IMAGES_INPUT[convolution.type]]
    batch_size = tf.compat.dimension_value(images.shape[0])
    if batch_size not in (1, None):
        return None

    is_dilated = convolution.get_attr("dilations") != [1, 1, 1, 1]
    is_padded_by_hand = convolution.get_attr("padding") == b"EXPLICIT"
    if batch_size is None or is_dilated or is_padded_by_hand or _groups(convolution) is None:
        result = _with_lone_image_doubled(convolution, images)
    else:
        result = _without_conv2d(convolution, images)
    result.set_shape(convolution.outputs[0].shape)
    return result


def _may_use_reference(convolution: tf.Operation) -> bool:
    """Whether one image could be slower than two. With channels first, oneDNN is slow at every batch size."""
    if convolution.type == "Conv2DBackpropInput" and not convolution.inputs[0].shape.is_compatible_with([4]):
        return False  # the raw op also takes a height and width alone
    return (
        convolution.get_attr("T") == tf.float32
        and convolution.get_attr("data_format") == b"NHWC"
        and "GPU" not in convolution.device.upper()
        and _groups(convolution) in (1, None)
    )


def _groups(convolution: tf.Operation) -> int | None:
    """How many groups the input channels form, if that is known."""
    input_side = convolution.inputs[0] if convolution.type == "Conv2D" else convolution.outputs[0]
    channels = tf.compat.dimension_value(input_side.shape[3])
    channels_per_group = tf.compat.dimension_value(convolution.inputs[1].shape[2])
    if not channels or not channels_per_group:
        return None
    return channels // channels_per_group


def _without_conv2d(convolution: tf.Operation, images: tf.Tensor) -> tf.Tensor:
    """The same arithmetic as a matrix product, which need not copy the kernel, or else as a Conv3D."""
    geometry = geometry_of(convolution)
    if convolution.type == "Conv2D" and geometry and MatrixProduct.suits(geometry):
        return MatrixProduct(geometry).forward(images, convolution.inputs[1])
    return _in_three_dimensions(convolution, images)


def _in_three_dimensions(convolution: tf.Operation, images: tf.Tensor) -> tf.Tensor:
    """The image as a volume of depth 1, for which oneDNN may choose the kernel's layout."""
    volume = tf.expand_dims(images, 0)
    kernel = tf.expand_dims(convolution.inputs[1], 0)
    strides = [1, *convolution.get_attr("strides")]
    padding = convolution.get_attr("padding")

    if convolution.type == "Conv2D":
        result = tf.raw_ops.Conv3D(input=volume, filter=kernel, strides=strides, padding=padding)
    else:
        sizes = tf.concat([[1], convolution.inputs[0]], 0)
        result = tf.raw_ops.Conv3DBackpropInputV2(
            input_sizes=sizes, filter=kernel, out_backprop=volume, strides=strides, padding=padding
        )
    return tf.squeeze(result, [0])


def _with_lone_image_doubled(convolution: tf.Operation, images: tf.Tensor) -> tf.Tensor:
    """The same op, on two copies if the batch turns out to be one image. Other batches pass through uncopied."""
    batch_size = tf.shape(images)[0]
    copies = tf.where(tf.equal(batch_size, 1), 2, 1)
    multiples = tf.stack([copies, 1, 1, 1])
    doubled = tf.tile(images, multiples)
    kernel = convolution.inputs[1]
    attributes = {name: convolution.get_attr(name) for name in _ATTRIBUTES}

    if convolution.type == "Conv2D":
        result = tf.raw_ops.Conv2D(input=doubled, filter=kernel, **attributes)
    else:
        sizes = convolution.inputs[0] * multiples
        result = tf.raw_ops.Conv2DBackpropInput(input_sizes=sizes, filter=kernel, out_backprop=doubled, **attributes)
    return tf.slice(result, [0, 0, 0, 0], [batch_size, -1, -1, -1])
