"""What this CPU offers our kernels: oneDNN, and the instructions that it may use. If in doubt, the answer is no."""

import os
import platform
from functools import cache
from pathlib import Path

from .._tf import onednn


def has_onednn() -> bool:
    """Our kernels need oneDNN's matrix products to be sure of winning."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return False
    # On an older CPU, oneDNN is off for good in a script that imported TensorFlow before us, though nobody chose that.
    is_unwanted = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("0", "false")
    return onednn.is_enabled() or (onednn.is_built_in() and not is_unwanted)


def has_avx512() -> bool:
    return "avx512bw" in _instruction_sets()


def has_bfloat16() -> bool:
    return "avx512_bf16" in _instruction_sets()


def has_matrix_units() -> bool:
    return "amx_bf16" in _instruction_sets()


def _instruction_sets() -> frozenset[str]:
    is_limited = "ONEDNN_MAX_CPU_ISA" in os.environ or "DNNL_MAX_CPU_ISA" in os.environ
    return frozenset() if is_limited else _words_of_cpuinfo()


@cache
def _words_of_cpuinfo() -> frozenset[str]:
    path = Path("/proc/cpuinfo")
    return frozenset(path.read_text().split() if path.exists() else ())
