"""The one place that says which ops a Session runs with faster CPU kernels."""

import os
import platform
from contextlib import AbstractContextManager, nullcontext

import tensorflow.compat.v1 as tf

from .._tf import onednn
from .._tf.op_replacement import onednn_is_enabled, replacing_ops
from .._tf.rewritten_sessions import Rewrite, chained
from . import convolutions
from .block_lstm import faster_lstm_gradient
from .empty_batches import skip_empty_batches
from .layers import belongs_to_layer
from .pooling import pool_early
from .products import faster_product
from .rewriter import Rewriter, Rule

RULES = [
    Rule(convolutions.OP_TYPES, convolutions.as_matrix_product),
    Rule(convolutions.OP_TYPES, convolutions.faster_layer, applies_to=belongs_to_layer),
    Rule(["MatMul"], faster_product),
    Rule(["BlockLSTMGrad"], faster_lstm_gradient),
]


def are_available() -> bool:
    """Our kernels need oneDNN's matrix products to be sure of winning."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return False
    # On an older CPU, oneDNN is off for good in a script that imported TensorFlow before us, though nobody chose that.
    is_unwanted = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("0", "false")
    return onednn_is_enabled() or (onednn.is_built_in() and not is_unwanted)


def repairs() -> Rewrite:
    """For one Session that computes on the CPU alone, with TensorFlow's own kernels."""
    return skip_empty_batches if onednn_is_enabled() else chained()


def faster_kernels() -> Rewrite:
    """For one Session that computes on the CPU alone."""
    return _on_onednn(Rewriter(RULES))


def faster_training_step() -> Rewrite:
    """Also reorders layers, which is not for old scripts' own Sessions: they may feed any tensor."""
    return _on_onednn(chained(Rewriter(RULES), pool_early))


def _on_onednn(rewrite: Rewrite) -> Rewrite:
    if not are_available():
        return repairs()
    return chained(rewrite, repairs()) if onednn_is_enabled() else onednn.by_hand(rewrite)


def faster_loops() -> AbstractContextManager[None]:
    """A loop such as `dynamic_rnn` keeps its ops in a function, which a rewrite does not reach. So build it inside."""

    def product_in_function(op: tf.Operation) -> tf.Tensor | None:
        return faster_product(op) if op.type == "MatMul" and op.graph.building_function else None

    return replacing_ops(product_in_function) if are_available() else nullcontext()
