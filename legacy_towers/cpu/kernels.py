"""The list of rules for faster CPU kernels, and the rewrites that Sessions make of it.

Each public function here returns a rewrite for one Session that computes on the CPU alone. `lowered` says that the
Session will then lower every float32 product to 16 bits, ours included.
"""

import tensorflow.compat.v1 as tf

from .._tf import onednn
from .._tf.rewritten_sessions import Rewrite, chained
from . import convolutions, layouts, processor
from .batch_of_one import convolve_one_image_in_3d
from .dilations import lacks_fast_kernel, with_any_dilation
from .empty_batches import guard_empty_batches
from .layouts import has_channels_first, in_any_layout
from .lstm import faster_lstm_gradient
from .matrix_products import faster_dense_gradient
from .pooling import pool_early
from .rules import Build, Rewriter, Rule, outputs_of


def _in_any_form(build: Build) -> Build:
    return in_any_layout(with_any_dilation(build))


def _as_it_is(op: tf.Operation) -> list[tf.Tensor]:
    return list(op.outputs)


def _undilated(op: tf.Operation) -> list[tf.Tensor] | None:
    return outputs_of(_in_any_form(_as_it_is), op) if lacks_fast_kernel(op) else None


def _transposed(op: tf.Operation) -> list[tf.Tensor] | None:
    return outputs_of(in_any_layout(_as_it_is), op) if has_channels_first(op) else None


_LAYERS = Rule(convolutions.OP_TYPES, _in_any_form(convolutions.faster_layer), applies_to=convolutions.belongs_to_layer)

RULES = [
    Rule(convolutions.OP_TYPES, in_any_layout(convolutions.as_matrix_product)),
    _LAYERS,
    Rule(["MatMul"], faster_dense_gradient),
    Rule(["BlockLSTMGrad"], faster_lstm_gradient),
    # These keep TensorFlow's kernels, in a form that oneDNN does not leave to its reference code.
    Rule(convolutions.OP_TYPES, _undilated),
    Rule(layouts.OP_TYPES, _transposed),
]


def tensorflows_kernels(lowered: bool = False) -> Rewrite:
    """For --nocpu_kernels. It only works round oneDNN's faults."""
    if not onednn.is_enabled():
        return chained()
    return guard_empty_batches if lowered else chained(guard_empty_batches, convolve_one_image_in_3d)


def faster_kernels(lowered: bool = False) -> Rewrite:
    return _with_onednn(_rewriter(lowered), lowered)


def faster_training_step(lowered: bool = False) -> Rewrite:
    """Also reorders layers, which is not for old scripts' own Sessions: they may feed any tensor."""
    return _with_onednn(chained(_rewriter(lowered), pool_early), lowered)


def _rewriter(lowered: bool) -> Rewriter:
    """In 16 bits, Winograd's tiles for float32 would be up to 6.5% off. Smaller ones still move a loss by 3%."""
    return Rewriter([rule for rule in RULES if not (lowered and rule is _LAYERS)])


def _with_onednn(rewrite: Rewrite, lowered: bool) -> Rewrite:
    if not processor.has_onednn():
        return tensorflows_kernels(lowered)
    return chained(rewrite, tensorflows_kernels(lowered)) if onednn.is_enabled() else onednn.on_its_kernels(rewrite)
