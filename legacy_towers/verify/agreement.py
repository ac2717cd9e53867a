"""Whether two outcomes of a step agree.

Rounding is allowed for in two parts. One is a fixed share of each quantity. The other is measured: how far the old
graph's own result moves when its weights move by a few of their last bits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..checkpoints.read import Tensors

_TOLERANCES = {"loss": 1e-5, "gradient": 1e-4, "change": 1e-4}
_NOISE_FACTOR = 4
_LAST_BIT = 2.0**-23
# A gradient that is zero but for rounding is judged against the largest.
_GRADIENT_FLOOR = 1e-7


@dataclass(frozen=True)
class TestStep:
    """A step that both programs take.

    Attributes:
        gradient_scale: Multiplies the gradients at their start.
        is_moved: The weights are not the checkpoint's.
    """

    number: int
    gradient_scale: float = 1.0
    is_moved: bool = False

    def __str__(self) -> str:
        moved = ", on moved weights" if self.is_moved else ""
        scaled = f", with the loss's gradient scaled by {self.gradient_scale:g}" if self.gradient_scale != 1 else ""
        return f"step {self.number}{moved}{scaled}"


@dataclass
class Outcome:
    """What a step gave.

    Attributes:
        losses: For each of the port's objectives that was due, each tower's.
        gradients: By the old optimizer op.
        before, after: The variables' values, by their old names.
    """

    losses: dict[int, np.ndarray] = field(default_factory=dict)
    gradients: Tensors = field(default_factory=dict)
    before: Tensors = field(default_factory=dict)
    after: Tensors = field(default_factory=dict)

    def change(self, variable: str) -> np.ndarray:
        before = self.before[variable]
        after = self.after[variable]
        if after.shape != before.shape or after.dtype.kind != "f":
            return after.astype(np.float64)
        return after - before


class Quantity(NamedTuple):
    kind: str  # "loss", "gradient" or "change"
    key: int | str


@dataclass(frozen=True)
class Deviation:
    """The sizes of a quantity on the two sides, and the distance between them: all L2 norms."""

    quantity: Quantity
    old: float
    new: float
    distance: float
    floor: float

    def exceeds(self, noise: float) -> bool:
        allowed = _TOLERANCES[self.quantity.kind] * self.old + self.floor + _NOISE_FACTOR * noise
        return not self.distance <= allowed


def norm(value: np.ndarray) -> float:
    flat = np.ravel(value)
    return float(np.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64)))


def deviations(old: Outcome, new: Outcome, variables: list[str]) -> Iterator[Deviation]:
    """The losses first, then the gradients from the last layer back, then the changes."""
    for update, theirs in old.losses.items():
        old_losses, new_losses = comparable_losses(theirs, new.losses[update])
        yield _deviation(Quantity("loss", update), old_losses, new_losses, floor=1e-7)

    largest = max((norm(gradient) for gradient in old.gradients.values()), default=0)
    floor = _GRADIENT_FLOOR * largest
    for node in reversed(old.gradients):
        yield _deviation(Quantity("gradient", node), old.gradients[node], new.gradients[node], floor)

    for name in variables:
        floor = _LAST_BIT * norm(old.before[name]) if old.before[name].dtype.kind == "f" else 0
        yield _deviation(Quantity("change", name), old.change(name), new.change(name), floor)


def comparable_losses(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tower's, or else the totals.

    Some scripts averaged the losses before one backward pass, and some divided each by the number of towers and summed
    the gradients. The totals then agree, and the gradients show whether the scale is right.
    """
    means = (old.mean(keepdims=True), new.mean(keepdims=True))
    divided = (old.sum(keepdims=True), new.mean(keepdims=True))
    sums = (old.sum(keepdims=True), new.sum(keepdims=True))
    forms = [(old, new), means, divided] if len(old) == len(new) else [means, divided, sums]

    near = [(a, b) for a, b in forms if norm(a - b) <= 1e-3 * norm(a) + 2 * _LAST_BIT]
    return (near or forms)[0]


def _deviation(quantity: Quantity, old: np.ndarray, new: np.ndarray, floor: float) -> Deviation:
    distance = norm(old - new) if np.shape(old) == np.shape(new) else np.inf
    return Deviation(quantity, norm(old), norm(new), distance, floor)
