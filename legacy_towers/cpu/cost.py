"""An estimate of the time that a convolution takes, in multiply-adds at the rate of a large matrix product."""

import math
from typing import NamedTuple

from . import processor
from .geometry import Geometry

_CACHED_VALUES = 2**17


class Cost(NamedTuple):
    """The mean over a convolution and its two gradients."""

    fixed: float
    per_image: float

    def of_batch(self, size: int) -> float:
        return self.fixed + size * self.per_image


def move_cost() -> int:
    """Of reading or writing one value of a tensor that is too large for the cache. AVX2 multiplies half as fast."""
    return 35 if processor.has_avx512() else 20


def tensorflows_cost(geometry: Geometry) -> Cost:
    """oneDNN first copies the kernel into a layout of its own, which is slow once that is too large for the cache."""
    weights = math.prod(geometry.kernel_shape)
    copying = move_cost() * (2 * weights + 4 * max(weights - _CACHED_VALUES, 0))
    return Cost(fixed=copying, per_image=weights * geometry.down.outputs * geometry.across.outputs)


def smallest_batch_that_pays(ours: Cost, theirs: Cost) -> int | None:
    """From which batch size on ours is clearly cheaper, or None if it never stays so."""
    margin = 0.92
    saved_per_image = margin * theirs.per_image - ours.per_image
    if saved_per_image <= 0:
        return None
    return max(math.ceil((ours.fixed - margin * theirs.fixed) / saved_per_image), 1)
