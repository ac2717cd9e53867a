"""For each of TensorFlow's stateful random ops, a stateless one with the same distribution."""

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

_RAW = tf.raw_ops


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


# By the stateful op's type: a function of that op and a seed, which returns the outputs.
EQUIVALENTS: dict[str, Callable[[tf.Operation, tf.Tensor], tf.Tensor | Sequence[tf.Tensor]]] = {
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
