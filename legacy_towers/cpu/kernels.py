"""The one place that says which ops a Session runs with faster CPU kernels."""

import os
import platform
from collections.abc import Sequence
from contextlib import AbstractContextManager

import tensorflow.compat.v1 as tf

from .._tf import onednn
from .._tf.op_replacement import Rule, onednn_is_enabled, replacing_ops
from .._tf.rewritten_sessions import Rewrite, rewrite_every_session
from . import convolutions
from .block_lstm import faster_lstm_gradient
from .pooling import pool_early
from .products import faster_product
from .rewriter import Rewriter

_RULES: dict[str, Rule] = {
    **dict.fromkeys(convolutions.OP_TYPES, convolutions.faster_convolution),
    "MatMul": faster_product,
    "BlockLSTMGrad": faster_lstm_gradient,
}


def faster_kernels() -> Rewrite | None:
    """For one Session that computes on the CPU alone."""
    return _with_onednn(Rewriter(_RULES))


def faster_training_step() -> Rewrite | None:
    """Also reorders layers, which is not for old scripts' own Sessions: they may feed any tensor."""
    kernels = Rewriter(_RULES)
    return _with_onednn(lambda ops: kernels(ops) | pool_early(ops))


def _with_onednn(rewrite: Rewrite) -> Rewrite | None:
    """Our kernels need oneDNN's matrix products to be sure of winning, so without it there is no rewrite."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return None
    if onednn_is_enabled():
        return rewrite
    # On an older CPU, oneDNN is off for good in a script that imported TensorFlow before us, though nobody chose that.
    is_unwanted = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("0", "false")
    if is_unwanted or not onednn.is_built_in():
        return None

    def rewrite_for_onednn(ops: Sequence[tf.Operation]) -> dict[tf.Operation, list[tf.NodeDef]]:
        layers = {op: [op.node_def] for op in ops if op.type in onednn.LAYER_TYPES}
        replacements = layers | rewrite(ops)
        return {op: onednn.on_onednn(op, nodes) for op, nodes in replacements.items()}

    return rewrite_for_onednn


def faster_loops() -> AbstractContextManager[None]:
    """A loop such as `dynamic_rnn` keeps its ops in a function, which a rewrite does not reach. So build it inside."""

    def product_in_function(op: tf.Operation) -> tf.Tensor | None:
        return faster_product(op) if op.type == "MatMul" and op.graph.building_function else None

    return replacing_ops(product_in_function)


def use_in_every_session() -> None:
    """For the rest of the process, but for Sessions that may compute on a GPU or on another machine."""
    rewrite_every_session(lambda session: faster_kernels() if _is_on_this_cpu(session) else None)


def _is_on_this_cpu(session: tf.Session) -> bool:
    return not session.sess_str and all("CPU" in device.device_type for device in session.list_devices())
