"""The list of rules for faster CPU kernels, and the rewrites that Sessions make of it.

Each public function here returns a rewrite for one Session that computes on the CPU alone. Its `precision` is the
type to which that Session will then lower every float32 product, ours included.
"""

import tensorflow.compat.v1 as tf

from .._tf import onednn
from .._tf.rewritten_sessions import Rewrite, chained
from . import convolutions, layouts, processor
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


def _layer_rule(build: Build) -> Rule:
    return Rule(convolutions.OP_TYPES, _in_any_form(build), applies_to=convolutions.belongs_to_layer)


_LAYERS = _layer_rule(convolutions.faster_layer)
_LAYERS_IN_BFLOAT16 = _layer_rule(convolutions.faster_layer_for_bfloat16)

RULES = [
    Rule(convolutions.OP_TYPES, in_any_layout(convolutions.as_matrix_product)),
    _LAYERS,
    Rule(["MatMul"], faster_dense_gradient),
    Rule(["BlockLSTMGrad"], faster_lstm_gradient),
    # These keep TensorFlow's kernels, in a form that oneDNN does not leave to its reference code.
    Rule(convolutions.OP_TYPES, _undilated),
    Rule(layouts.OP_TYPES, _transposed),
]


def tensorflows_kernels(_precision: str = "float32") -> Rewrite:
    """For --nocpu_kernels. It only works round oneDNN's faults."""
    return guard_empty_batches if onednn.is_enabled() else chained()


def faster_kernels(precision: str = "float32") -> Rewrite:
    return _with_onednn(_rewriter(precision))


def faster_training_step(precision: str = "float32") -> Rewrite:
    """Also reorders layers, which is not for old scripts' own Sessions: they may feed any tensor."""
    return _with_onednn(chained(_rewriter(precision), pool_early))


def _rewriter(precision: str) -> Rewriter:
    """Winograd's algorithm magnifies rounding, so its tiles for float32 must never be lowered."""
    if precision == "float32":
        return Rewriter(RULES)
    others = [rule for rule in RULES if rule is not _LAYERS]
    return Rewriter([_LAYERS_IN_BFLOAT16, *others] if precision == "bfloat16" else others)


def _with_onednn(rewrite: Rewrite) -> Rewrite:
    if not processor.has_onednn():
        return tensorflows_kernels()
    return chained(rewrite, guard_empty_batches) if onednn.is_enabled() else onednn.on_its_kernels(rewrite)
