"""Which instructions oneDNN may use on this CPU. Where that cannot be told, the answer is no."""

import os
from functools import cache
from pathlib import Path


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
