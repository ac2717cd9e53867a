"""A dilated convolution as a plain one on a larger batch: one small image for each offset within the dilation.

That lets it have our kernels. Without AVX-512, oneDNN also has only its reference code for the kernel's gradient.
"""

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import onednn
from . import processor
from .rules import Build, outputs_of, similar_op, true_shape


def lacks_fast_kernel(op: tf.Operation) -> bool:
    """Whether it is a dilated convolution's gradient that TensorFlow computes slowly on this CPU, or not at all."""
    if not _is_dilated(op) or op.type == "Conv2D":
        return False
    if op.get_attr("padding") == b"EXPLICIT" or not onednn.is_enabled():
        return True
    return op.type == "Conv2DBackpropFilter" and not processor.has_avx512()


def _is_dilated(op: tf.Operation) -> bool:
    return max(op.get_attr("dilations")) > 1


def with_any_dilation(build: Build) -> Build:
    """Extends a rule's `build` for convolutions with channels last, by giving it the op's plain equivalent."""

    def build_undilated(op: tf.Operation) -> list[tf.Tensor] | None:
        if not _is_dilated(op):
            return outputs_of(build, op)
        if not _Undilated.suits(op):
            return None
        undilated = _Undilated(op)
        outputs = outputs_of(build, undilated.op)
        return outputs and [undilated.restore(outputs[0])]

    return build_undilated


class _Undilated:
    """The equivalent of a convolution or one of its gradients. It reads its inputs' true sizes as it runs."""

    def __init__(self, dilated: tf.Operation) -> None:
        self._dilated = dilated
        self._rates = np.array(dilated.get_attr("dilations")[1:3], np.int32)
        self._margins, padding = _margins(dilated, self._rates)

        first, *others = dilated.inputs
        if dilated.type == "Conv2DBackpropInput":
            inputs = [self._sizes_in_batch(first), *others]
        else:
            inputs = [self._to_batch(first, self._margins), *others]
        if dilated.type != "Conv2D":
            inputs[2] = self._to_batch(inputs[2], 0 * self._margins)
        self.op = similar_op(dilated, inputs, dilations=[1, 1, 1, 1], padding=padding, explicit_paddings=[])

        result = dilated.outputs[0].shape
        if dilated.type == "Conv2DBackpropInput":
            self.op.outputs[0].set_shape(self._shape_in_batch(result, self._margins))
        elif dilated.type == "Conv2DBackpropFilter":
            self.op.outputs[0].set_shape(result)

    @staticmethod
    def suits(op: tf.Operation) -> bool:
        if op.type == "Conv2DBackpropInput" and op.inputs[0].shape.num_elements() != 4:
            return False  # the raw op also takes a height and width alone
        batch_rate, _, _, channel_rate = op.get_attr("dilations")
        return max(*op.get_attr("strides"), batch_rate, channel_rate) == 1 and None not in _taps(op)

    def restore(self, result: tf.Tensor) -> tf.Tensor:
        """From the equivalent's result to the dilated op's."""
        first = self._dilated.inputs[0]
        if self._dilated.type == "Conv2D":
            crops = self._paddings(true_shape(first), self._margins) - self._margins
        elif self._dilated.type == "Conv2DBackpropInput":
            crops = self._paddings(first, self._margins)
        else:
            return result
        return tf.batch_to_space_nd(result, self._rates, crops)

    def _to_batch(self, images: tf.Tensor, margins: np.ndarray) -> tf.Tensor:
        result = tf.space_to_batch_nd(images, self._rates, self._paddings(true_shape(images), margins))
        result.set_shape(self._shape_in_batch(images.shape, margins))
        return result

    def _paddings(self, sizes: tf.Tensor, margins: np.ndarray) -> tf.Tensor:
        """The margins, and as much more after each axis as makes its length a multiple of the rate."""
        more = -(sizes[1:3] + margins.sum(1)) % self._rates
        return tf.pad(more[:, None], [[0, 0], [1, 0]]) + margins

    def _sizes_in_batch(self, sizes: tf.Tensor) -> tf.Tensor:
        lengths = sizes[1:3] + tf.reduce_sum(self._paddings(sizes, self._margins), 1)
        return tf.concat([sizes[:1] * self._rates.prod(), lengths // self._rates, sizes[3:]], 0)

    def _shape_in_batch(self, shape: tf.TensorShape, margins: np.ndarray) -> list[int | None]:
        batch, *lengths, channels = shape.with_rank(4).as_list()
        axes = zip(lengths, margins.sum(1), self._rates)
        lengths = [length and (length + margin + rate - 1) // rate for length, margin, rate in axes]
        return [batch and batch * self._rates.prod(), *lengths, channels]


def _taps(op: tf.Operation) -> list[int | None]:
    kernel = op.outputs[0] if op.type == "Conv2DBackpropFilter" else op.inputs[1]
    return kernel.shape.with_rank(4).as_list()[:2]


def _margins(op: tf.Operation, rates: np.ndarray) -> tuple[np.ndarray, bytes]:
    """The zeros to put before and after each axis, and the padding that is then left to the plain convolution."""
    padding = op.get_attr("padding")
    gaps = np.array(_taps(op), np.int32) - 1
    if padding == b"EXPLICIT":
        return np.array(op.get_attr("explicit_paddings"), np.int32).reshape(4, 2)[1:3], b"VALID"
    if padding == b"SAME" and any(gaps % 2):
        reach = gaps * rates
        return np.stack([reach // 2, reach - reach // 2], 1), b"VALID"
    return np.zeros([2, 2], np.int32), padding
