"""The list of rules for faster CPU kernels, and the rewrites that Sessions make of it.

Each function here returns a rewrite for one Session that computes on the CPU alone.
"""

from .._tf import onednn
from .._tf.rewritten_sessions import Rewrite, chained
from . import convolutions, processor
from .empty_batches import guard_empty_batches
from .lstm import faster_lstm_gradient
from .matrix_products import faster_dense_gradient
from .pooling import pool_early
from .rules import Rewriter, Rule

RULES = [
    Rule(convolutions.OP_TYPES, convolutions.as_matrix_product),
    Rule(convolutions.OP_TYPES, convolutions.faster_layer, applies_to=convolutions.belongs_to_layer),
    Rule(["MatMul"], faster_dense_gradient),
    Rule(["BlockLSTMGrad"], faster_lstm_gradient),
]


def tensorflows_kernels() -> Rewrite:
    """For --nocpu_kernels. It only works round oneDNN's faults."""
    return guard_empty_batches if onednn.is_enabled() else chained()


def faster_kernels() -> Rewrite:
    return _with_onednn(Rewriter(RULES))


def faster_training_step() -> Rewrite:
    """Also reorders layers, which is not for old scripts' own Sessions: they may feed any tensor."""
    return _with_onednn(chained(Rewriter(RULES), pool_early))


def _with_onednn(rewrite: Rewrite) -> Rewrite:
    if not processor.has_onednn():
        return tensorflows_kernels()
    return chained(rewrite, guard_empty_batches) if onednn.is_enabled() else onednn.on_its_kernels(rewrite)
