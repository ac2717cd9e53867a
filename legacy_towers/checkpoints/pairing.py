"""Which of a port's variables stands for which of an old program's. Resuming and --verify both ask here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph import ops
from ..graph.nodes import Nodes, node_of
from ..graph.walk import walk
from ..graph.writes import Apply, as_apply, find_writers, increment_of
from ..towers.ema import is_average
from ..towers.names import CARRIED_STATE_SCOPE, OWN_SCOPE
from ..towers.step import BuiltStep
from ..towers.variables import GLOBAL_STEP
from . import layout
from .policy import CheckpointPolicy
from .read import Tensors


class Counter(NamedTuple):
    """A scalar variable to which each step adds a constant."""

    start: float
    increment: float


@dataclass(frozen=True)
class StepVariables:
    """The variables of one program's training step.

    Attributes:
        names: In the order of their creation, without the step counter.
        trainable: The weights among them.
        writers: For each of the step's ops that changes variables, those variables.
        initializer_of: Gives the op that initialises a variable.
    """

    nodes: Nodes
    names: list[str]
    trainable: list[str]
    writers: Mapping[str, list[str]]
    initializer_of: Callable[[str], str]

    @classmethod
    def of_port(cls, step: BuiltStep, nodes: Nodes) -> "StepVariables":
        needed = nodes.ancestors([step.fetches["train"].name], control=True)
        names = [name for name in step.variables if name in needed and name != GLOBAL_STEP]
        trainable = [name for name in names if step.variables[name].trainable]
        writers = {op: written for op, written in find_writers(nodes).items() if op in needed}
        return cls(nodes, names, trainable, writers, lambda name: step.variables[name].initializer.name)

    def shape(self, name: str) -> tf.TensorShape:
        return tf.TensorShape(self.nodes.attribute(name, "shape").shape)

    @cached_property
    def written(self) -> dict[str, list[str]]:
        """The variables that the step changes, each with the ops that do so."""
        by_variable = defaultdict(list)
        for op in self.nodes.in_order(self.writers):
            for variable in self.writers[op]:
                by_variable[variable].append(op)
        return dict(by_variable)

    @cached_property
    def counters(self) -> dict[str, Counter]:
        counters = {}
        for name in self.names:
            increment = increment_of(self.nodes, name, self.written.get(name, []))
            initial = self.nodes.inputs.get(self.initializer_of(name)) if increment else None
            start = self.nodes.constant(initial[-1]) if initial else None
            if start is not None and not name.startswith(OWN_SCOPE) and "local_step" not in name:
                counters[name] = Counter(float(start), increment)
        return counters

    @cached_property
    def slots(self) -> set[str]:
        """The variables that TensorFlow's optimizer ops keep beside the weights."""
        applies = filter(None, (as_apply(self.nodes, op) for op in self.writers))
        return {slot for apply in applies for slot in apply.slots.values()}

    def optimizer_ops(self, weight: str) -> dict[str, list[Apply]]:
        """Those that update a weight, by their rule."""
        by_rule = defaultdict(list)
        for op in self.written.get(weight, []):
            apply = as_apply(self.nodes, op)
            if apply and apply.variable == weight:
                by_rule[apply.rule].append(apply)
        return by_rule

    def in_order_of_use(self, weights: Iterable[str]) -> list[str]:
        """Sorts weights by the op at which each first meets the examples."""
        nodes = self.nodes
        needed = nodes.ancestors(self.writers, control=True)
        from_examples = nodes.descendants(filter(self._brings_examples, needed)) & needed

        def first_use(weight: str) -> list[tuple[int, int]]:
            reached = set(walk([weight], lambda name: () if name in from_examples else nodes.consumers.get(name, ())))
            return sorted(
                (nodes.position[op], index)
                for op in reached & from_examples
                for index, tensor in enumerate(nodes.inputs[op])
                if node_of(tensor) in reached and node_of(tensor) not in from_examples
            )[:1]

        return sorted(weights, key=first_use)

    def _brings_examples(self, name: str) -> bool:
        """A placeholder, a queue or an iterator does, and so does a generator's noise."""
        kind = self.nodes.types[name]
        is_source = not self.nodes.inputs[name] and kind != "Const" and not ops.is_variable(kind)
        return is_source or ops.is_random(kind)


class Place(NamedTuple):
    """Where the port keeps an old variable: in a variable of its own, or in one row of a stack."""

    variable: str
    row: int | None = None

    def within(self, value: np.ndarray) -> np.ndarray:
        return value if self.row is None else value[self.row]


class Pairing:
    """Weights go by name, or else by order. Slots go by their part in an optimizer's op, and averages by their weight.

    Args:
        key_of: Gives an old variable's name in its checkpoints.

    Attributes:
        places: By the old variables' names.
        by_key: The places to which the checkpoint's names alone lead.
        by_order: The old variables that only their order and their shapes paired.
    """

    def __init__(
        self, old: StepVariables, port: StepVariables, key_of: Callable[[str], str], policy: CheckpointPolicy
    ) -> None:
        self._old = old
        self._port = port
        self._port_names = set(port.names)
        self.places: dict[str, Place] = {}
        self.by_order: list[str] = []
        self.by_key = self._places_by_key(key_of, policy)
        by_name = {name: Place(name) for name in old.names if name in self._port_names} | self.by_key

        self.places |= {name: by_name[name] for name in old.trainable if name in by_name}
        self._pair_weights_by_order()
        self._pair_optimizer_slots()
        self._pair_with_their_weights()
        taken = self._taken()
        self.places |= {
            name: at for name, at in by_name.items() if name not in self.places and at.variable not in taken
        }
        self._pair_state_by_order()
        self._pair_counters()

    def unpaired_weights(self) -> tuple[list[str], list[str]]:
        """The old program's, and the port's."""
        taken = self._taken()
        old = [name for name in self._old.trainable if name not in self.places]
        return old, [name for name in self._port.trainable if name not in taken]

    def unpaired_state(self) -> tuple[list[str], list[str]]:
        """The variables without a partner that the old step changes, and those that the port's does."""
        taken = self._taken()
        old = [name for name in self._old.names if name in self._old.written and name not in self.places]
        port = [name for name in self._port.names if name in self._port.written and name not in taken]
        return old, [name for name in port if name.startswith(CARRIED_STATE_SCOPE) or not name.startswith(OWN_SCOPE)]

    def for_port(self, old_values: Tensors) -> Tensors:
        """Old variables' values, by the names of the port's."""
        values = {}
        rows: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        for name, place in self.places.items():
            if name not in old_values:
                continue
            if place.row is None:
                values[place.variable] = old_values[name]
            else:
                rows[place.variable][place.row] = old_values[name]
        return values | {name: np.stack([stack[row] for row in sorted(stack)]) for name, stack in rows.items()}

    def _places_by_key(self, key_of: Callable[[str], str], policy: CheckpointPolicy) -> dict[str, Place]:
        """Sends each variable's number through the code that opens a checkpoint, to see where it lands."""
        names = self._old.names
        numbers = {key_of(name): np.array(number) for number, name in enumerate(names)}
        places: dict[str, Place] = {}
        for variable, landed in layout.unpack(numbers, policy, self._port_names).items():
            if variable not in self._port_names:
                continue
            if landed.ndim:
                places |= {names[number]: Place(variable, row) for row, number in enumerate(landed)}
            else:
                places[names[landed]] = Place(variable)
        return places

    def _pair_weights_by_order(self) -> None:
        """By the order of their use, since one layer may create its weights in another order in another version."""
        old, port = self.unpaired_weights()
        if old and port:
            old = sorted(self._old.in_order_of_use(old), key=lambda name: str(self._old.shape(name)))
            port = sorted(self._port.in_order_of_use(port), key=lambda name: str(self._port.shape(name)))
        if self._shapes_agree(old, port):
            self._pair_in_order(old, port)

    def _pair_optimizer_slots(self) -> None:
        for weight, place in list(self.places.items()):
            in_port = self._port.optimizer_ops(place.variable)
            for rule, in_old in self._old.optimizer_ops(weight).items():
                if len(in_old) == len(in_port[rule]):
                    for old, new in zip(in_old, in_port[rule]):
                        self._pair_slots(old, new, place.row)

    def _pair_slots(self, old: Apply, new: Apply, row: int | None) -> None:
        """A stack's slots are stacks too, but all weights share the beta powers."""
        for part in old.slots.keys() & new.slots.keys():
            self.places[old.slots[part]] = Place(new.slots[part], None if part.endswith("_power") else row)

    def _pair_with_their_weights(self) -> None:
        """An average, or a slot that no optimizer's op names, has its weight's name with an ending."""
        free = self._port_names - self._taken()
        for name, plain in layout.without_scopes(self._old.names).items():
            weight, _, ending = plain.rpartition("/")
            place = self.places.get(weight)
            if name not in self.places and name not in self.by_key and place and f"{place.variable}/{ending}" in free:
                self.places[name] = Place(f"{place.variable}/{ending}", place.row)

    def _pair_state_by_order(self) -> None:
        """Batch norm's statistics, an RNN's state and the like."""
        plain = layout.without_scopes(self._old.names)
        averages_of_weights = {
            name for name in plain if is_average(name) and plain[name].rpartition("/")[0] in self._old.trainable
        }
        for averages in (False, True):
            old, port = self.unpaired_state()
            old = [name for name in old if self._old.shape(name).rank and name not in averages_of_weights]
            old = [name for name in old if is_average(name) == averages and name not in self._old.trainable]
            port = [name for name in port if self._port.shape(name).rank and is_average(name) == averages]
            # Two optimizers may have slots of the same shapes, which mean different things.
            is_other_optimizer = not self._old.slots.isdisjoint(old) and not self._port.slots.isdisjoint(port)
            if self._shapes_agree(old, port) and not is_other_optimizer:
                self._pair_in_order(old, port)

    def _pair_counters(self) -> None:
        for counter in dict.fromkeys(self._old.counters.values()):
            old, port = self.unpaired_state()
            old = [name for name in old if self._old.counters.get(name) == counter]
            port = [name for name in port if self._port.counters.get(name) == counter]
            if len(old) == len(port):
                self._pair_in_order(old, port)

    def _shapes_agree(self, old: list[str], port: list[str]) -> bool:
        fits = (self._old.shape(one).is_compatible_with(self._port.shape(other)) for one, other in zip(old, port))
        return 0 < len(old) == len(port) and all(fits)

    def _pair_in_order(self, old: list[str], port: list[str]) -> None:
        self.places |= {name: Place(variable) for name, variable in zip(old, port)}
        self.by_order += self._old.nodes.in_order(old)

    def _taken(self) -> set[str]:
        return {place.variable for place in self.places.values()}
