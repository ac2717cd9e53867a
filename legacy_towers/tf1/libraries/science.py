"""SciPy's removed and changed functions."""

from typing import Any

import numpy as np
import scipy


def simps(y: Any, x: Any = None, dx: float = 1, axis: int = -1, even: str = "avg") -> Any:
    """With an even number of samples, a trapezoid covered the first interval or the last. `avg` is their mean."""
    y = np.asarray(y)
    if x is not None and np.ndim(x) > 1:
        x = np.moveaxis(x, axis, -1)
    y = np.moveaxis(y, axis, -1)

    def area(rule: Any, part: slice) -> Any:
        return rule(y[..., part], x=None if x is None else np.asarray(x)[..., part], dx=dx)

    simpson, trapezoid = scipy.integrate.simpson, scipy.integrate.trapezoid
    if y.shape[-1] % 2:
        return area(simpson, np.s_[:])
    first = area(simpson, np.s_[:-1]) + area(trapezoid, np.s_[-2:])
    last = area(trapezoid, np.s_[:2]) + area(simpson, np.s_[1:])
    return {"first": first, "last": last, "avg": (first + last) / 2}[even]


def eigh(*arguments: Any, eigvals: Any = None, turbo: bool = True, **options: Any) -> Any:
    return scipy.linalg.eigh(*arguments, **{"subset_by_index": eigvals, **options})


def sqrtm(A: Any, disp: bool = True, blocksize: int = 64) -> Any:
    """Without `disp`, an estimate of the error comes too."""
    matrix = np.asarray(A)
    root = scipy.linalg.sqrtm(matrix)
    return root if disp else (root, np.linalg.norm(root @ root - matrix) ** 2 / np.linalg.norm(matrix))


def mode(a: Any, axis: int | None = 0, nan_policy: str = "propagate", keepdims: bool = True) -> Any:
    """The axis stayed, so scripts write `mode(votes)[0][0]`."""
    if axis is None:
        a, axis = np.ravel(a), 0
    return scipy.stats.mode(a, axis, nan_policy, keepdims=keepdims)


def itemfreq(a: Any) -> np.ndarray:
    return np.transpose(np.unique(a, return_counts=True))


def binom_test(x: Any, n: Any = None, p: float = 0.5, alternative: str = "two-sided") -> float:
    successes, *failures = np.ravel(x).astype(int)
    trials = successes + failures[0] if failures else int(n)
    return scipy.stats.binomtest(successes, trials, p, alternative).pvalue


def linear_assignment(X: Any) -> np.ndarray:
    """scikit-learn's form of it: one row for each pair."""
    return np.transpose(scipy.optimize.linear_sum_assignment(X))
