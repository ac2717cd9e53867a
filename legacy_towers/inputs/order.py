"""Which examples each step takes: a pure function of the seed and the step's number."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..towers.randomness import mix

# Examples are mixed among this many blocks at a time, so that a sorted file still gives mixed batches.
_BLOCKS_MIXED = 64


@dataclass(frozen=True)
class Share:
    """The part of a run that this process must supply.

    Attributes:
        first_step: The step that the first batch is for; above 0 in a resumed run.
        first_tower: The number of this process's first tower.
        local_towers: How many towers this process runs.
        total_towers: How many there are on all machines.
        seed: The run's seed.
        shuffle: False where the user asked for file order.
    """

    first_step: int
    first_tower: int
    local_towers: int
    total_towers: int
    seed: int = 0
    shuffle: bool = True

    def positions(self, step: int, batch_size: int) -> np.ndarray:
        """This process's places, at a step, in the endless sequence of examples."""
        start = self._first_position(step, batch_size)
        return np.arange(start, start + self.local_towers * batch_size)

    def _first_position(self, step: int, batch_size: int) -> int:
        return (step * self.total_towers + self.first_tower) * batch_size


class Order:
    """An endless sequence of example numbers: a new permutation each epoch, or file order.

    With `block` above 1, runs of that many neighbours are read close together in time.
    """

    def __init__(self, count: int, *, seed: int, shuffle: bool, block: int = 1) -> None:
        self._count = count
        self._seed = seed
        self._shuffle = shuffle
        self._block = block
        self._permutation = lru_cache(maxsize=2)(self._draw)

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        epochs, places = np.divmod(positions, self._count)
        if self._shuffle and len(places):
            # A large batch of few examples spans many epochs, so each stretch is visited once.
            changes = (epochs[1:] != epochs[:-1]).nonzero()[0] + 1
            for start, end in pairwise([0, *changes.tolist(), len(places)]):
                places[start:end] = self._permutation(int(epochs[start]))[places[start:end]]
        return places

    def substitutes(self, position: int, count: int) -> np.ndarray:
        """Examples to try, in turn, in place of one that cannot be used."""
        return self._random(1, position).randint(self._count, size=count)

    def seed_at(self, position: int) -> int:
        """A 32-bit seed for the example that is read at a position."""
        return mix(self._seed, "example", position) >> 31

    def _random(self, purpose: int, number: int) -> np.random.RandomState:
        # NumPy promises never to change RandomState's numbers; it makes no such promise for Generator.
        return np.random.RandomState([self._seed, purpose, *divmod(number, 2**32)])

    def _draw(self, epoch: int) -> np.ndarray:
        random = self._random(0, epoch)
        if self._block == 1:
            return random.permutation(self._count)
        block = min(self._block, self._count)
        blocks = random.permutation(math.ceil(self._count / block))
        order = (blocks[:, None] * block + np.arange(block)).ravel()
        order = order[order < self._count]
        for start in range(0, self._count, block * _BLOCKS_MIXED):
            random.shuffle(order[start : start + block * _BLOCKS_MIXED])
        return order
