"""Mixed precision for a graph that was built in float32: a Session runs its products and convolutions in 16 bits.

Grappler does that for bfloat16 on oneDNN and for float16 on GPUs. It has no pass for the other pairs of type and
device, so there we put casts round each product. Variables keep their type either way.
"""

from collections.abc import Callable
from functools import cache

import tensorflow.compat.v1 as tf

from .._tf import onednn, patches
from .._tf.graphs import FunctionDef
from .._tf.op_registry import op_definition
from .._tf.rewritten_sessions import Nodes, Rewrite, chained
from ..console import note
from ..cpu import processor

_PRODUCTS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "Einsum", "Conv2D")
# Without oneDNN, a CPU adds up these ops' long sums in sixteen bits, and one may be half wrong.
_LONG_SUMS = """Conv2DBackpropInput Conv2DBackpropFilter Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2
DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter"""

# Grappler would lower these too. An update written as `w - rate * gradient`, as in Keras, would then round the weights
# at every step, and `log(1 - sigmoid(x))` would be infinite for x above 7.
_ARITHMETIC = """Add AddN AddV2 Sub Mul RealDiv FloorDiv Inv Reciprocal Sqrt Rsqrt Square SquaredDifference Sum Mean
Prod Log Log1p Softmax LogSoftmax Sigmoid SigmoidGrad Tanh TanhGrad Softplus SoftplusGrad Softsign SoftsignGrad Erf
Erfc"""
# It would lower these wherever they touch a product, and so round labels that are cut from one tensor with its input.
# The first kind may still follow a product, whose result is already rounded. Enter is in neither list, so that a
# loop's weights are cast once, outside it.
_FOLLOWERS = """Identity Switch Merge Reshape Squeeze ExpandDims Transpose Slice Split SplitV ConcatV2 Pad GatherV2
ReverseV2 SpaceToBatchND BatchToSpaceND Relu ReluGrad Relu6 Relu6Grad MaxPool MaxPoolGrad Shape ShapeN"""
_OTHER_MOVES = """Abs ArgMax ArgMin BatchToSpace BroadcastTo Ceil CheckNumerics ClipByValue Concat DepthToSpace
DynamicPartition DynamicStitch EnsureShape Equal Exit Fill Floor Gather GatherNd Greater GreaterEqual IdentityN
IsFinite IsInf IsNan Less LessEqual Max Maximum MaxPool3D MaxPool3DGrad MaxPool3DGradGrad MaxPoolGradGrad
MaxPoolGradGradV2 MaxPoolGradV2 MaxPoolV2 Min Minimum MirrorPad MirrorPadGrad Neg NextIteration NotEqual OneHot OnesLike
Pack PadV2 PreventGradient Rank ResizeBilinear ResizeNearestNeighbor ResizeNearestNeighborGrad Reverse ReverseSequence
Round ScatterNd Select SelectV2 Sign Size Snapshot SpaceToBatch SpaceToDepth StopGradient StridedSlice StridedSliceGrad
Tile TopK TopKV2 Unpack Where ZerosLike"""

_GRAPPLER_PASSES = {"bfloat16": "auto_mixed_precision_onednn_bfloat16", "float16": "auto_mixed_precision"}
_FIRST_FAST_GPU = {"bfloat16": (8, 0), "float16": (7, 0)}  # by compute capability

_note_once = cache(note)


def can_be_lowered(node: tf.NodeDef) -> bool:
    return node.op in (*_PRODUCTS, *_LONG_SUMS.split()) and node.attr["T"].type == tf.float32.as_datatype_enum


def note_slow_hardware(precision: str, *, on_gpus: bool) -> None:
    if precision == "float32" or (_gpus_gain(precision) if on_gpus else processor.gains_from(precision)):
        return
    hardware = "these GPUs have" if on_gpus else "this CPU has"
    _note_once(
        f"{hardware} no fast {precision} arithmetic, so --precision={precision} will only be slower. "
        "Pass --precision=float32 for speed."
    )


def _gpus_gain(precision: str) -> bool:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    needed = _FIRST_FAST_GPU[precision]
    return all(each.get("compute_capability", needed) >= needed for each in details)


class MixedPrecision:
    """How one Session lowers its graph to `precision`. With "float32" it changes nothing."""

    def __init__(self, precision: str, *, on_gpus: bool) -> None:
        if precision == "bfloat16" and not on_gpus and onednn.is_enabled() and processor.hides_avx512():
            _note_once(
                "oneDNN is limited to instructions below AVX-512, "
                "and would abort on bfloat16, so --precision is ignored."
            )
            precision = "float32"
        self._precision = precision
        self._on_gpus = on_gpus

        has_onednn_kernels = onednn.is_enabled() and processor.has_avx512()
        self._by_grappler = precision == "float16" if on_gpus else precision == "bfloat16" and has_onednn_kernels
        self._by_casts = precision != "float32" and not self._by_grappler

    def configure(self, config: tf.ConfigProto) -> None:
        if not self._by_grappler:
            return
        patches.LOWERED_ARITHMETIC.set_default(_listed(_ARITHMETIC))
        patches.LOWERED_MOVES.set_default(_listed(f"{_FOLLOWERS} {_OTHER_MOVES}"))
        patches.LOWERED_FOLLOWERS.set_default(_listed(_FOLLOWERS))

        name = _GRAPPLER_PASSES[self._precision]
        options = config.graph_options.rewrite_options
        setattr(options, name, options.ON)
        options.min_graph_nodes = -1
        # Where Grappler was off, or had a list of passes, this pass is the only one that we add.
        if options.disable_meta_optimizer:
            options.disable_meta_optimizer = False
            options.optimizers[:] = [name]
            options.meta_optimizer_iterations = options.ONE
        elif options.optimizers:
            options.optimizers.append(name)

    def rewrite(self, cpu_kernels: Callable[[bool], Rewrite]) -> Rewrite | None:
        """The Session's rewrite. `cpu_kernels` makes one for CPUs, given whether its products will be lowered."""
        rewrites = [] if self._on_gpus else [cpu_kernels(self._precision != "float32")]
        if self._by_casts:
            rewrites.append(self._cast_products)
        return chained(*rewrites) if rewrites else None

    def edit_function(self, function: FunctionDef) -> None:
        """Does the same inside a branch or a loop, such as that of `dynamic_rnn`. Input pipelines stay as they are."""
        if not self._by_casts or "_tf_data_function" in function.attr:
            return
        renamed = {}
        for node in [node for node in function.node_def if self._needs_casts(node)]:
            (output,) = op_definition(node.op).output_arg
            renamed[f"{node.name}:{output.name}:0"] = f"{node.name}:y:0"
            *added, last = self._between_casts(node, cast_output=":y:0", product_output=f":{output.name}:0")
            node.CopyFrom(last)
            function.node_def.extend(added)

        for node in function.node_def:
            node.input[:] = [renamed.get(source, source) for source in node.input]
        function.ret.update({name: renamed.get(source, source) for name, source in function.ret.items()})

    def _cast_products(self, nodes: Nodes) -> Nodes:
        return {
            op: [new for node in group for new in (self._between_casts(node) if self._needs_casts(node) else [node])]
            for op, group in nodes.items()
            if any(map(self._needs_casts, group))
        }

    def _needs_casts(self, node: tf.NodeDef) -> bool:
        return can_be_lowered(node) and ("CPU" not in node.device.upper() if self._on_gpus else node.op in _PRODUCTS)

    def _between_casts(self, node: tf.NodeDef, cast_output: str = "", product_output: str = "") -> list[tf.NodeDef]:
        """The last node takes the product's name. Inside a function, an input names its source's output too."""
        narrow = tf.AttrValue(type=tf.as_dtype(self._precision).as_datatype_enum)
        wide = node.attr["T"]

        def cast(name: str, sources: list[str], **types: tf.AttrValue) -> tf.NodeDef:
            return tf.NodeDef(name=name, op="Cast", input=sources, device=node.device, attr=types)

        product = tf.NodeDef(name=f"{node.name}/{self._precision}", op=node.op, device=node.device, attr=node.attr)
        product.attr["T"].CopyFrom(narrow)
        controls = [source for source in node.input if source.startswith("^")]
        arguments = op_definition(node.op).input_arg
        casts = []
        for position, source in enumerate(source for source in node.input if source not in controls):
            # Einsum has one argument, which is a list.
            if arguments[min(position, len(arguments) - 1)].type_attr == "T":
                casts.append(cast(f"{product.name}/input_{position}", [source, *controls], SrcT=wide, DstT=narrow))
                source = casts[-1].name + cast_output
            product.input.append(source)
        return [*casts, product, cast(node.name, [product.name + product_output], SrcT=narrow, DstT=wide)]


def _listed(op_types: str) -> str:
    return ",".join(op_types.split())
