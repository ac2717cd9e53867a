"""What NumPy 2 changed in `np.fft` and `np.linalg`."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _in_double_precision(transform: Any) -> Callable[..., np.ndarray]:
    def call(a: Any, *arguments: Any, **options: Any) -> np.ndarray:
        return transform(np.asarray(a, complex if np.iscomplexobj(a) else float), *arguments, **options)

    call.__name__ = call.__qualname__ = transform.__name__
    return call


fft, fft2, fftn = map(_in_double_precision, (np.fft.fft, np.fft.fft2, np.fft.fftn))
ifft, ifft2, ifftn = map(_in_double_precision, (np.fft.ifft, np.fft.ifft2, np.fft.ifftn))
rfft, rfft2, rfftn = map(_in_double_precision, (np.fft.rfft, np.fft.rfft2, np.fft.rfftn))
irfft, irfft2, irfftn = map(_in_double_precision, (np.fft.irfft, np.fft.irfft2, np.fft.irfftn))


def lstsq(a: Any, b: Any, rcond: Any = -1) -> Any:
    return np.linalg.lstsq(a, b, rcond)


def solve(a: Any, b: Any) -> np.ndarray:
    """With one dimension fewer than `a`, `b` was a stack of vectors."""
    if np.ndim(b) == np.ndim(a) - 1 > 1:
        return np.linalg.solve(a, np.expand_dims(b, -1))[..., 0]
    return np.linalg.solve(a, b)
