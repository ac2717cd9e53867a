"""What a port may tell the check about its old script."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Bridge:
    """What `--verify` cannot find out by itself. Most ports need none.

    Attributes:
        inputs: `inputs(batch)` turns one tower's batch into what the old graph took in, as any structure of tensors.
        size_flags: `size_flags(towers, batch_per_tower)` returns the flags, by name, that give the port those sizes.
        repaired: The differences that were made on purpose. A key is the sentence to list. Its value is a regular
            expression for the variables that only the port updates, or "" where the step is not affected.
    """

    inputs: Callable[[Any], Any] | None = None
    size_flags: Callable[[int, int], Mapping[str, Any]] | None = None
    repaired: Mapping[str, str] = field(default_factory=dict)
