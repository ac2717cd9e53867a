"""The one place that says which ops a Session runs with faster CPU kernels."""

import platform

import tensorflow.compat.v1 as tf

from ..tf1.op_replacement import onednn_is_enabled
from ..tf1.rewritten_sessions import Rewrite, rewrite_every_session
from . import convolutions
from .rewriter import Rewriter

_RULES = dict.fromkeys(convolutions.OP_TYPES, convolutions.faster_convolution)


def faster_kernels() -> Rewrite | None:
    """For one Session that computes on the CPU alone. Without oneDNN's matrix products, ours are slower."""
    is_x86 = platform.machine() in ("x86_64", "AMD64")
    return Rewriter(_RULES) if is_x86 and onednn_is_enabled() else None


def use_in_every_session() -> None:
    """For the rest of the process, but for Sessions that may compute on a GPU or on another machine."""
    rewrite_every_session(lambda session: faster_kernels() if _is_on_this_cpu(session) else None)


def _is_on_this_cpu(session: tf.Session) -> bool:
    return not session.sess_str and all("CPU" in device.device_type for device in session.list_devices())
