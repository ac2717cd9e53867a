"""Makes plain random ops repeatable, by giving model code a stateless op wherever it builds a stateful one."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from .._tf import compat, graphs
from .._tf.op_replacement import replacing_ops
from ..graph.walk import ancestors
from .randomness import mix

_RAW = tf.raw_ops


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
        if self._creating_a_variable or op.type not in _STATELESS:
            return None

        # vectorized_map builds one body for all rows, which would then share a stateless draw.
        if "loop_body" in op.name:
            return None
        loops = graphs.loop_counters(self._counter.graph)
        if loops is None:
            return None

        with tf.name_scope(f"{op.name}_stateless/"):
            seed = self._seed(mix(*self._key, "op", self._number_of(op)), loops)
            outputs = tf.nest.flatten(_STATELESS[op.type](op, seed))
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


def _of_shape(stateless: Callable[..., tf.Tensor]) -> Callable[[tf.Operation, tf.Tensor], tf.Tensor]:
    return lambda op, seed: stateless(shape=op.inputs[0], seed=seed, dtype=op.get_attr("dtype"))


def _uniform_integers(op: tf.Operation, seed: tf.Tensor) -> tf.Tensor:
    shape, low, high = op.inputs
    return _RAW.StatelessRandomUniformInt(shape=shape, seed=seed, minval=low, maxval=high)


def _parameterized_truncated_normal(op: tf.Operation, seed: tf.Tensor) -> tf.Tensor:
    shape, *parameters = op.inputs
    # The stateful op spreads a vector of parameters along the first axis, and the stateless one along the last.
    means, stddevs, lows, highs = (tf.broadcast_to(parameter, shape[:1]) for parameter in parameters)
    columns = tf.stack([tf.reduce_prod(shape[1:]), shape[0]])
    values = _RAW.StatelessParameterizedTruncatedNormal(
        shape=columns, seed=seed, means=means, stddevs=stddevs, minvals=lows, maxvals=highs
    )
    return tf.reshape(tf.transpose(values), shape)


def _multinomial(op: tf.Operation, seed: tf.Tensor) -> tf.Tensor:
    logits, count = op.inputs
    return _RAW.StatelessMultinomial(logits=logits, num_samples=count, seed=seed, output_dtype=op.outputs[0].dtype)


def _shuffle(op: tf.Operation, seed: tf.Tensor) -> tf.Tensor:
    (values,) = op.inputs
    if values.shape.rank == 0:
        return values
    keys = _RAW.StatelessRandomUniform(shape=tf.shape(values)[:1], seed=seed, dtype=tf.float64)
    return tf.gather(values, tf.argsort(keys))


def _shape_with_parameters(op: tf.Operation) -> tf.Tensor:
    """A stateful op draws `shape` samples for each of its parameters; a stateless one takes the whole shape."""
    shape, parameters = op.inputs
    return tf.concat([shape, tf.shape(parameters, out_type=shape.dtype)], 0)


def _gamma(op: tf.Operation, seed: tf.Tensor) -> tf.Tensor:
    return _RAW.StatelessRandomGammaV2(shape=_shape_with_parameters(op), seed=seed, alpha=op.inputs[1])


def _poisson(op: tf.Operation, seed: tf.Tensor) -> tf.Tensor:
    shape = _shape_with_parameters(op)
    return _RAW.StatelessRandomPoisson(shape=shape, seed=seed, lam=op.inputs[1], dtype=op.outputs[0].dtype)


def _distorted_bounding_box(op: tf.Operation, seed: tf.Tensor) -> Sequence[tf.Tensor]:
    image_size, boxes, covered = op.inputs
    attributes = ("aspect_ratio_range", "area_range", "max_attempts", "use_image_if_no_bounding_boxes")
    return _RAW.StatelessSampleDistortedBoundingBox(
        image_size=image_size,
        bounding_boxes=boxes,
        min_object_covered=covered,
        seed=seed,
        **{name: op.get_attr(name) for name in attributes},
    )


# By the stateful op's type: a function of that op and a seed, whose outputs have the same distribution.
_STATELESS: dict[str, Callable[[tf.Operation, tf.Tensor], tf.Tensor | Sequence[tf.Tensor]]] = {
    "RandomUniform": _of_shape(_RAW.StatelessRandomUniform),
    "RandomStandardNormal": _of_shape(_RAW.StatelessRandomNormal),
    "TruncatedNormal": _of_shape(_RAW.StatelessTruncatedNormal),
    "RandomUniformInt": _uniform_integers,
    "ParameterizedTruncatedNormal": _parameterized_truncated_normal,
    "Multinomial": _multinomial,
    "RandomShuffle": _shuffle,
    "RandomGamma": _gamma,
    "RandomPoissonV2": _poisson,
    "SampleDistortedBoundingBoxV2": _distorted_bounding_box,
}
