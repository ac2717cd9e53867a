"""How two checkpoints' tensors differ."""

from dataclasses import dataclass

import numpy as np

from ..checkpoints.layout import Layout
from ..checkpoints.read import OWN_SCOPE, Checkpoint
from ..console import listing

_SHOWN = 10
# A tensor of smaller values is zero but for rounding, and must not head the list.
_LEAST_VALUE = 1e-6


@dataclass(frozen=True)
class Difference:
    same: bool
    steps: tuple[int, int]
    compared: int
    differing: dict[str, float]  # the norm of the difference over the larger norm, largest first
    reshaped: list[str]
    only_in_a: list[str]
    only_in_b: list[str]

    def __str__(self) -> str:
        verdict = "SAME" if self.same else "DIFFERENT"
        lines = [f"{verdict}: {len(self.differing)} of {self.compared} shared tensors differ"]
        lines += [f"A is at step {self.steps[0]}, and B at step {self.steps[1]}"] * (self.steps[0] != self.steps[1])
        lines += [f"  {error:9.3g}  {name}" for name, error in list(self.differing.items())[:_SHOWN]]
        others = {"other shapes": self.reshaped, "only in A": self.only_in_a, "only in B": self.only_in_b}
        return "\n".join(lines + [f"{lead}: {listing(names)}" for lead, names in others.items() if names])


def difference(first: Checkpoint, second: Checkpoint, tolerance: float) -> Difference:
    a, b = (
        {n: v for n, v in Layout().unpack(c.tensors).items() if not n.startswith(OWN_SCOPE)} for c in (first, second)
    )
    shared = sorted(a.keys() & b.keys())
    errors = {name: _error(a[name], b[name]) for name in shared if a[name].shape == b[name].shape}
    differing = dict(sorted(((n, e) for n, e in errors.items() if e > tolerance), key=lambda pair: -pair[1]))
    odd = (
        [name for name in shared if name not in errors],
        sorted(a.keys() - b.keys()),
        sorted(b.keys() - a.keys()),
    )
    return Difference(not differing and not any(odd), (first.step, second.step), len(errors), differing, *odd)


def _error(a: np.ndarray, b: np.ndarray) -> float:
    if a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes():
        return 0.0
    if a.dtype.kind not in "fiub":
        return 1.0
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(invalid="ignore"):
        error = np.linalg.norm(a - b) / max(np.linalg.norm(a), np.linalg.norm(b), _LEAST_VALUE * a.size**0.5)
    return float(error) if np.isfinite(error) else 2.0  # the most that finite tensors can differ by
