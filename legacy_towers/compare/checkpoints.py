"""How two checkpoints' tensors differ."""

from dataclasses import dataclass

import numpy as np

from ..checkpoints.layout import with_current_names
from ..checkpoints.read import Checkpoint
from ..console import listing
from ..errors import Failure
from ..towers.names import OWN_SCOPE

_SHOWN = 10
# A tensor of smaller values is zero but for rounding, and must not head the list.
_LEAST_VALUE = 1e-6
# No two finite tensors differ by more. It also stands for a difference that has no size.
_LARGEST_ERROR = 2.0


@dataclass(frozen=True)
class Difference:
    """The verdict on two checkpoints, which prints as the report of `legacy-towers compare`."""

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
        if self.steps[0] != self.steps[1]:
            lines.append(f"A is at step {self.steps[0]}, and B at step {self.steps[1]}")

        for name, error in list(self.differing.items())[:_SHOWN]:
            lines.append(f"  {error:9.3g}  {name}")

        unmatched = {"other shapes": self.reshaped, "only in A": self.only_in_a, "only in B": self.only_in_b}
        lines += [f"{lead}: {listing(names)}" for lead, names in unmatched.items() if names]
        return "\n".join(lines)


def difference(first: Checkpoint, second: Checkpoint, tolerance: float) -> Difference:
    a = _model_tensors(first)
    b = _model_tensors(second)

    # Match the tensors by name and shape.
    shared = sorted(a.keys() & b.keys())
    reshaped = [name for name in shared if a[name].shape != b[name].shape]
    only_in_a = sorted(a.keys() - b.keys())
    only_in_b = sorted(b.keys() - a.keys())

    errors = {name: _error(a[name], b[name]) for name in shared if a[name].shape == b[name].shape}
    largest_first = sorted(errors, key=lambda name: -errors[name])
    differing = {
        name: min(errors[name], _LARGEST_ERROR)
        for name in largest_first
        if errors[name] > tolerance or np.isinf(errors[name])
    }

    same = not (differing or reshaped or only_in_a or only_in_b)
    if same:
        _require_evidence(a, f"{first.path} and {second.path}")
    return Difference(same, (first.step, second.step), len(errors), differing, reshaped, only_in_a, only_in_b)


def _model_tensors(checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    tensors = with_current_names(checkpoint.tensors)
    return {name: value for name, value in tensors.items() if not name.startswith(OWN_SCOPE)}


def _require_evidence(tensors: dict[str, np.ndarray], both: str) -> None:
    """Any two runs that diverged end in the same NaNs. An infinity alone may be a mask or a best loss so far."""
    numbers = {name: value for name, value in tensors.items() if _is_numeric(value)}
    with_nan = sorted(name for name, value in numbers.items() if np.isnan(value).any())
    if with_nan:
        raise Failure(f"there is too little to judge: {both} both have NaN in {listing(with_nan)}.")
    if not any(np.isfinite(value).any() for value in numbers.values()):
        raise Failure(f"there is too little to judge: {both} hold no finite values but their steps.")


def _is_numeric(tensor: np.ndarray) -> bool:
    return np.can_cast(tensor.dtype, np.complex128)


def _error(a: np.ndarray, b: np.ndarray) -> float:
    """The norm of the difference over the larger norm. Infinite where no tolerance could excuse it."""
    if not (_is_numeric(a) and _is_numeric(b)):
        return 0.0 if a.tolist() == b.tolist() else np.inf

    matches = (a == b) | (np.isnan(a) & np.isnan(b))
    if matches.all():
        return 0.0
    is_finite = np.isfinite(a) & np.isfinite(b)
    if not (matches | is_finite).all():
        return np.inf

    wide_type = np.complex128 if np.iscomplexobj(a) or np.iscomplexobj(b) else np.float64
    a = a[is_finite].astype(wide_type)
    b = b[is_finite].astype(wide_type)
    with np.errstate(over="ignore", invalid="ignore"):
        size = max(float(np.linalg.norm(a)), float(np.linalg.norm(b)), _LEAST_VALUE * a.size**0.5)
        error = float(np.linalg.norm(a - b) / size)

    # The tensors do differ, even if float64 cannot show it.
    return max(error, float(np.finfo(float).tiny)) if np.isfinite(size + error) else np.inf
