"""The graph of an `Inference`: preprocessing, the net and decoding."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto

import tensorflow.compat.v1 as tf

from ..console import listing, warn
from ..cpu.batch_of_one import branch_on_batch_of_one, fast_batch_of_one
from ..errors import Failure
from ..graph.ops import keeps_values
from ..inputs import images
from ..towers.randomness import seeded_python
from ..towers.variables import by_name, shared_variables
from .description import GraphInference, Inference, Outputs


class Target(Enum):
    """Where a graph will run, which decides what may be in it."""

    THIS_PROCESS = auto()
    ANY_TENSORFLOW = auto()
    CONVERTER = auto()


class Net:
    """A graph of its own, so that nothing in it can touch a training step.

    Attributes:
        rgb, preprocessed: One image and the input that it becomes; None for a model that takes no images.
        encoded: Image files' bytes, from which `inputs` follow; None unless the graph is for a SavedModel.
        inputs: The batch that the net takes.
        numeric: What the net returns.
        answers: What the model answers: the result of `decode`.
        outputs: Both.
    """

    def __init__(self, inference: Inference, target: Target = Target.THIS_PROCESS, *, branch: bool = False) -> None:
        self._inference = inference
        self._target = target
        # Some layers draw a seed from Python's generator, which a training run's inputs may be using.
        with tf.Graph().as_default() as self.graph, seeded_python(0):
            self.rgb, self.preprocessed = preprocessing(inference)
            self.encoded = None
            self.inputs = self._inputs(target)

            if inference.fixed_batch:
                self.numeric = on_full_batch(self._call_net, self.inputs, inference.batch_size, target)
            elif branch:
                self.numeric = branch_on_batch_of_one(self._call_net, self.inputs)
            else:
                with _fast_kernels(target):
                    self.numeric = self._call_net(self.inputs)

            self.answers = decoding(inference, self.numeric)
            self.outputs = self.numeric | self.answers
            self.variables = by_name(tf.global_variables())
            self.table_initializers = tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS)

    def _inputs(self, target: Target) -> tf.Tensor:
        spec = self._inference.input_spec
        if self.preprocessed is not None:
            spec = tf.TensorSpec(self.preprocessed.shape, self.preprocessed.dtype)
        assert spec is not None

        preprocess = self._inference.preprocess
        if not preprocess or target is not Target.ANY_TENSORFLOW:
            return tf.placeholder(spec.dtype, [None, *spec.shape], name=input_name(self._inference))

        self.encoded = tf.placeholder(tf.string, [None], name="images")
        with tf.device("/cpu:0"):
            batch = tf.map_fn(lambda file: preprocess(images.decode(file)), self.encoded, fn_output_signature=spec)
        return tf.identity(batch, name="preprocessed")

    def _call_net(self, inputs: tf.Tensor) -> Outputs:
        with shared_variables():
            returned = self._inference.net(inputs)

        outputs = dict(returned) if isinstance(returned, Mapping) else {"logits": returned}
        _check_tensors(outputs, "net")
        if isinstance(self._inference, GraphInference):
            return outputs
        # With one number per example, a softmax would run across the batch.
        if "logits" in outputs and "scores" not in outputs and outputs["logits"].shape.rank != 1:
            outputs["scores"] = tf.nn.softmax(tf.cast(outputs["logits"], tf.float32))
            if self._target is Target.THIS_PROCESS:
                _warn_of_probabilities(outputs["logits"])
        return outputs


def on_full_batch(
    net: Callable[[tf.Tensor], Outputs], inputs: tf.Tensor, size: int, target: Target = Target.THIS_PROCESS
) -> Outputs:
    """The outputs for at most `size` inputs, which are repeated to fill the batch."""
    count = tf.shape(inputs)[0]
    checks = []
    if target is not Target.CONVERTER:
        checks = [tf.debugging.assert_less_equal(count, size, message=f"this net takes at most {size} images at once")]
    with tf.control_dependencies(checks):
        full = tf.gather(inputs, tf.range(size) % count)
    full.set_shape([size, *inputs.shape[1:]])
    with _fast_kernels(target):
        outputs = net(full)

    for name, output in outputs.items():
        if not output.shape[:1].is_compatible_with([size]):
            raise Failure(f"the output {name} has {output.shape[0]} rows for {size} inputs; it needs one each.")
    # ONNX and TFLite have no assertions. Unlike a slice, this fails there on too many inputs.
    return {name: tf.gather(output, tf.range(count)) for name, output in outputs.items()}


def _fast_kernels(target: Target) -> AbstractContextManager[None]:
    return nullcontext() if target is Target.CONVERTER else fast_batch_of_one()


def input_name(inference: Inference) -> str:
    return "images" if inference.preprocess else "inputs"


def input_shape(inference: Inference) -> tf.TensorShape:
    """That of one input of the net."""
    with tf.Graph().as_default():
        _, preprocessed = preprocessing(inference)
    spec = inference.input_spec if preprocessed is None else preprocessed
    assert spec is not None
    return spec.shape


def preprocessing(inference: Inference) -> tuple[tf.Tensor | None, tf.Tensor | None]:
    """Adds a placeholder for one image to the default graph, and returns it with what it becomes."""
    if not inference.preprocess:
        return None, None
    with tf.device("/cpu:0"):
        rgb = tf.placeholder(tf.uint8, [None, None, 3], name="rgb")
        preprocessed = tf.identity(inference.preprocess(rgb))
    if not preprocessed.shape.is_fully_defined():
        raise Failure(f"preprocess must give every image one shape, but it gives {preprocessed.shape}. Resize them.")
    return rgb, preprocessed


def decoding(inference: Inference, numeric: Outputs) -> Outputs:
    """The model's answers. Without `decode` they are the net's outputs and, for a classifier, its choice."""
    if inference.decode:
        answers = inference.decode(dict(numeric))
        if not isinstance(answers, Mapping):
            raise Failure(f"decode must return a dict of tensors, not a {type(answers).__name__}.")
        _check_tensors(answers, "decode")
        return dict(answers)

    scores = numeric.get("scores")
    if scores is None or scores.shape.rank != 2:
        return numeric
    if tf.compat.dimension_value(scores.shape[-1]) == 1 and "logits" in numeric:
        raise Failure("the softmax of one logit is always 1. Return two, or a dict with a name other than `logits`.")
    return numeric | highest_score(scores, inference.classes)


def highest_score(scores: tf.Tensor, classes: Sequence[str]) -> Outputs:
    names = list(classes)
    count = tf.compat.dimension_value(scores.shape[-1])
    if names and count not in (None, len(names)):
        raise Failure(f"the net has {count} scores, but there are {len(names)} classes: {listing(names)}.")

    best = tf.argmax(scores, -1)
    label = tf.gather(names, best) if names else tf.strings.as_string(best)
    return {"class": best, "label": label, "confidence": tf.reduce_max(scores, -1)}


def _warn_of_probabilities(logits: tf.Tensor) -> None:
    last = logits.op
    while keeps_values(last.type):
        last = last.inputs[0].op
    if last.type in ("Softmax", "Sigmoid"):
        warn(
            f"Inference's net ends in a {last.type}, but its result is taken as logits, so the scores, confidence "
            'and loss have had a softmax too many. Return the logits, or {"scores": probabilities}.'
        )


def _check_tensors(outputs: Mapping[str, object], function: str) -> None:
    for name, value in outputs.items():
        if not isinstance(value, tf.Tensor) or value.shape.rank == 0:
            raise Failure(f"Inference's {function} must return tensors with a row per example; {name} is {value!r}.")
