"""Makes plain random ops repeatable, by giving model code a stateless op wherever it builds a stateful one."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from .._tf import compat, graphs
from .._tf.op_replacement import replacing_ops
from ..graph.walk import ancestors
from . import stateless
from .randomness import mix


class Seed(NamedTuple):
    """A seed that was given out. Its value is [key + the sum of each loop's iteration times its stride, counter]."""

    tensor: tf.Tensor
    key: int
    loops: int


def loop_stride(depth: int) -> int:
    """What each iteration of a loop adds to a seed's key. The innermost loop has depth 0."""
    return mix("loop", depth)


class RandomOps:
    """The random numbers of one tower or one example.

    Each draw is a function of the key, the counter, the op's number and the iteration of each loop around it.

    Args:
        key: What sets these draws apart, such as the run's seed and the tower's index.
        counter: An int64 scalar: the step, or an example's position.

    Attributes:
        replaced: Each stateful op that was replaced, with the tensors that stand for its outputs.
        seeds: Every seed so far, in order.
    """

    def __init__(self, key: tuple[Hashable, ...], counter: tf.Tensor) -> None:
        self._key = key
        self._counter = counter
        self._seeds_given = 0
        self._op_numbers: dict[Hashable, int] = {}
        self._creating_a_variable = False
        self.replaced: dict[tf.Operation, Sequence[tf.Tensor]] = {}
        self.seeds: list[Seed] = []

    def seed(self) -> tf.Tensor:
        """A new seed, for a stateless op of the caller's."""
        self._seeds_given += 1
        loops = graphs.loop_counters(self._counter.graph) or []
        return self._seed(mix(*self._key, self._seeds_given), loops)

    @contextmanager
    def made_stateless(self) -> Iterator[None]:
        """Replaces the random ops that are built inside, but for those that initialise a variable."""
        with tf.variable_creator_scope(self._create_variable), replacing_ops(self._replace):
            yield

    def _replace(self, op: tf.Operation) -> Sequence[tf.Tensor] | None:
        if self._creating_a_variable or op.type not in stateless.EQUIVALENTS:
            return None

        # vectorized_map builds one body for all rows, which would then share a stateless draw.
        if "loop_body" in op.name:
            return None
        loops = graphs.loop_counters(self._counter.graph)
        if loops is None:
            return None

        with tf.name_scope(f"{op.name}_stateless/"):
            seed = self._seed(mix(*self._key, "op", self._number_of(op)), loops)
            outputs = tf.nest.flatten(stateless.EQUIVALENTS[op.type](op, seed))
        for new, old in zip(outputs, op.outputs):
            new.set_shape(old.shape)
        self.replaced[op] = outputs
        return outputs

    def _number_of(self, op: tf.Operation) -> int:
        """Ops with one seed get one number: old code gives one seed to the flips of an image and of its label."""
        seeds = (op.get_attr("seed"), op.get_attr("seed2"))
        identity: Hashable = seeds if any(seeds) else op
        if op.graph.seed is not None:
            # TensorFlow then makes up op seeds, which are distinct only within one branch or loop body.
            identity = (identity, op.graph)
        return self._op_numbers.setdefault(identity, len(self._op_numbers))

    def _seed(self, key: int, loops: Sequence[tf.Tensor]) -> tf.Tensor:
        mixed = tf.constant(key, tf.int64)
        for depth, iteration in enumerate(loops):
            mixed += tf.cast(iteration, tf.int64) * loop_stride(depth)
        seed = tf.stack([mixed, self._counter])
        self.seeds.append(Seed(seed, key, len(loops)))
        return seed

    def _create_variable(self, next_creator: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        """An initial value is drawn once, before there is a step, so it keeps its stateful ops."""
        initial_value = arguments.get("initial_value")
        if tf.is_symbolic_tensor(initial_value) and self.replaced:
            arguments["initial_value"] = self._with_stateful_ops(initial_value)
        self._creating_a_variable = True
        try:
            return next_creator(**arguments)
        finally:
            self._creating_a_variable = False

    def _with_stateful_ops(self, value: tf.Tensor) -> tf.Tensor:
        needed = ancestors([value])
        for op, outputs in list(self.replaced.items()):
            if not needed.intersection(output.op for output in outputs):
                continue
            del self.replaced[op]
            for new, old in zip(outputs, op.outputs):
                compat.reroute(new, old)
                if value is new:
                    value = old
        return value
