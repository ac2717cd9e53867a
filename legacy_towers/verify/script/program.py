"""A script's step as a `Port`. It is read from its graph as the old one is, and edited in the same ways."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from ...checkpoints.read import Tensors
from ...graph.writes import Apply
from ..old.program import OldProgram
from ..old.step import Input
from ..old.updates import Updates
from ..program import Feeds, TowerTensors
from ..random_ops import SEEDED
from .first_step import FirstStep


class WholeProgram(OldProgram):
    """Either side. One script built both, so their towers need not be told apart, and each input stands alone."""

    orders_forward_updates = True

    def _towers_of_one_loss(self, losses: list[str]) -> list[list[str]]:
        return []

    def _shared_noise(self) -> set[str]:
        return set()

    def _towers_compute_the_same(self) -> bool:
        return False

    def _find_inputs(self) -> list[Input]:
        nodes = self.nodes
        read = nodes.tensors_read_by(self.needed - self.sources)
        outputs = (tensor for source in nodes.in_order(self.needed & self.sources) for tensor in nodes.outputs(source))
        return [Input([tensor]) for tensor in outputs if tensor in read]


class ScriptPort(WholeProgram):
    """See `Port` for the attributes and methods. Every step has the script's first batch.

    Attributes:
        batch: The values of its inputs.
        counted: The inputs that are given the step's number instead.
    """

    side = "script's"
    learning_rate: str | None = None
    skips_updates = False

    def __init__(self, run: FirstStep, updates: Updates, sources: set[str]) -> None:
        super().__init__(run, updates, sources)
        self.first_step = run
        self.tower_inputs: list[TowerTensors] = []
        self.batch: Tensors = {}
        self.counted: set[str] = set()
        self._unpaired: Tensors = {}

        # Each op gets a seed that the old one can be given. Where there is no stateless form, it is given the results.
        for index, op in enumerate(self.random_ops):
            if op.kind in SEEDED:
                self.random_ops[index] = replace(op, key=-1 - index)
            elif self.nodes.is_plain(op.name):
                self.random_ops[index] = replace(op, mask=None, outputs=self.nodes.outputs(op.name))

    @contextmanager
    def started(self, paired: Iterable[str]) -> Iterator[None]:
        """`paired` are the variables that take the old checkpoint's values. The others keep their own."""
        others = set(self.state_names).difference(paired)
        stored = {name: value for name, value in self.run.stored.items() if name in others}
        self._unpaired = stored | self.run.initial_values(sorted(others - stored.keys()))

        seeded = [(op, op) for op in self.random_ops if op.key is not None]
        with closing(self.start(seeded, [], lambda _number: [])):
            yield

    def load(self, values: Tensors) -> None:
        super().load(self._unpaired | values)

    def evaluate(self, tensors: Iterable[str], number: int, feeds: Feeds) -> Tensors:
        return super().evaluate(tensors, number, {**self._feeds(number), **feeds})

    def take_step(self, tensors: Iterable[str], number: int, feeds: Feeds, gradient_scale: float) -> Tensors:
        return super().take_step(tensors, number, {**self._feeds(number), **feeds}, gradient_scale)

    def next_batch(self, *, same_in_all_towers: bool) -> None:
        """The script was stopped at its first."""

    def due(self, number: int) -> list[int]:
        return list(range(len(self.objectives)))

    def objective_of(self, apply: Apply) -> int:
        return next(index for index, objective in enumerate(self.objectives) if apply.variable in objective.trained)

    def use_carried_state(self, *, used: bool) -> None:
        """A script feeds its state, or keeps it in variables that the old graph has too."""

    def _feeds(self, number: int) -> Tensors:
        return self.batch | {name: np.full_like(self.batch[name], number) for name in self.counted}
