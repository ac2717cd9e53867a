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


def gains_from(precision: str) -> bool:
    """Whether a net trains faster in that 16-bit type. Without AMX, Intel's bfloat16 instructions do not pay."""
    if not onednn.is_enabled() or precision != "bfloat16":
        return False
    return has_matrix_units() or (has_bfloat16() and "AuthenticAMD" in _instruction_sets())


def hides_avx512() -> bool:
    """Whether the CPU has AVX-512, and so TensorFlow hands bfloat16 to oneDNN, which has been told not to use it."""
    return "avx512f" in _words_of_cpuinfo() and (_limit() in ("SSE41", "AVX") or _limit().startswith("AVX2"))


def _limit() -> str:
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()


def _instruction_sets() -> frozenset[str]:
    return frozenset() if _limit() else _words_of_cpuinfo()


@cache
def _words_of_cpuinfo() -> frozenset[str]:
    path = Path("/proc/cpuinfo")
    return frozenset(path.read_text().split() if path.exists() else ())
