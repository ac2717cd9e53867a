"""The description of a model's inference and metric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike

from ..checkpoints.policy import CheckpointPolicy
from ..errors import Failure, UsageError

Outputs = dict[str, tf.Tensor]
Arrays = dict[str, np.ndarray]
Metrics = dict[str, float | int]

MODES = ("min", "max")


@dataclass(frozen=True)
class Inference:
    """How a model answers and how it is scored. Validation, evaluate, predict, export and `load` follow from it.

    Attributes:
        net: `net(inputs)` builds the model on a batch, not in training mode. It returns logits, or a dict of numeric
            tensors with a row per example. `logits` bring `scores`, their softmax, unless the dict has its own.
        preprocess: `preprocess(rgb)` turns one uint8 image of any height and width into one input of the net.
        input_spec: The shape and type of one input, for a model that takes no images.
        classes: The classes' names, in the order of the scores. Without them a label is the class's number.
        validation: Held-out (input, target) pairs: a sequence, a tuple of two arrays, a finite Dataset, or what
            `array_inputs`, `example_inputs` or `record_inputs` returns. Or a function that returns one of these.
        metrics: `metrics(outputs, targets)` returns numbers by name, from NumPy arrays of the whole held-out set.
            By default, the labels' `accuracy` and, if the scores are probabilities, their cross-entropy `loss`.
        monitor, mode: The metric that decides which checkpoint is the best, and whether its "max" or "min" is.
        decode: `decode(outputs)` turns the net's tensors into the model's answers, among them a string `label` and
            a `confidence`. By default they are those of the highest score.
        truth: `truth(target)` is the label that one target stands for. By default, its class's name.
        per_character: Labels are text, so errors are counted per character and not per class.
        batch_size: Examples per batch.
        fixed_batch: The net must know its batch size, as most old nets must. A smaller batch is filled with repeats.
        ema: Use the moving averages of the weights.
        exif_orientation: Turn image files upright by their EXIF tag.
        bgr: The net's inputs are BGR, which matters only where they are drawn.
        checkpoint_policy: The trainer's, if it renames, stacks or migrates tensors.
    """

    net: Callable[[tf.Tensor], tf.Tensor | Outputs]
    preprocess: Callable[[tf.Tensor], tf.Tensor] | None = field(default=None, kw_only=True)
    input_spec: tf.TensorSpec | None = field(default=None, kw_only=True)
    classes: Sequence[str] = field(default=(), kw_only=True)
    validation: object = field(default=None, kw_only=True, repr=False)
    metrics: Callable[[Arrays, np.ndarray], Mapping[str, ArrayLike]] | None = field(default=None, kw_only=True)
    monitor: str = field(default="accuracy", kw_only=True)
    mode: str | None = field(default=None, kw_only=True)
    decode: Callable[[Outputs], Outputs] | None = field(default=None, kw_only=True)
    truth: Callable[[np.ndarray], str] | None = field(default=None, kw_only=True)
    per_character: bool = field(default=False, kw_only=True)
    batch_size: int = field(default=64, kw_only=True)
    fixed_batch: bool = field(default=False, kw_only=True)
    ema: bool = field(default=False, kw_only=True)
    exif_orientation: bool = field(default=True, kw_only=True)
    bgr: bool = field(default=False, kw_only=True)
    checkpoint_policy: CheckpointPolicy | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(str(name) for name in self.classes))
        if not callable(self.net):
            raise UsageError(f"Inference's net must be a function of a batch of inputs, not {self.net!r}.")
        for name in ("preprocess", "metrics", "decode", "truth"):
            function = getattr(self, name)
            if function is not None and not callable(function):
                raise UsageError(f"Inference's {name} must be a function, not {function!r}.")
        if self.preprocess is None and self.input_spec is None:
            raise UsageError("Inference needs preprocess= for images, or input_spec=tf.TensorSpec(...) for one input.")
        if self.batch_size < 1:
            raise UsageError(f"Inference's batch_size must be at least 1, not {self.batch_size}.")

        if (self.mode or usual_mode(self.monitor)) not in MODES:
            raise UsageError(f'Inference needs mode="min" or mode="max", to say which {self.monitor} is the best.')


@dataclass(frozen=True)
class InferenceWithLoss(Inference):
    """For the four models, whose own loss would need more memory as a metric of the whole held-out set.

    Attributes:
        loss: `loss(outputs, targets)` is the mean loss of one batch, from the net's outputs, as eager tensors.
    """

    loss: Callable[[Outputs, tf.Tensor], tf.Tensor] = field(kw_only=True)


@dataclass(frozen=True)
class GraphInference(Inference):
    """For an old graph, whose outputs are those that the user named and no others.

    Attributes:
        sample_shape: A shape of one input that the net is known to take.
    """

    sample_shape: tuple[int, ...] = field(kw_only=True)


def usual_mode(metric: str) -> str | None:
    """Whether its "min" or its "max" is the best. A wrong guess would keep the worst checkpoint, so few names tell."""
    if metric in ("loss", "edit_distance"):
        return "min"
    return "max" if metric.endswith("accuracy") and not metric.endswith("inaccuracy") else None


def label_of(target: np.ndarray, inference: Inference) -> str:
    """The right answer for a target, which by default is text, a class's number or a one-hot row."""
    if inference.truth:
        return str(inference.truth(target))

    target = np.asarray(target)
    is_one_hot = target.ndim == 1 and target.size > 1 and np.count_nonzero(target) == 1 and target.max() == 1
    if target.size != 1 and not is_one_hot:
        raise Failure(f"a target of shape {target.shape} is no class. Give Inference `truth` or `metrics`.")
    if is_one_hot and inference.classes and target.size != len(inference.classes):
        raise Failure(
            f"a target of {target.size} numbers is no one-hot row of {len(inference.classes)} classes. "
            "Give Inference `truth` or `metrics`."
        )
    value = target.argmax() if is_one_hot else target.item()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")

    classes = inference.classes
    if not float(value).is_integer() or value < 0 or (classes and value >= len(classes)):
        raise Failure(f"the target {value} is not the number of a class. Give Inference `truth` or `metrics`.")
    return classes[int(value)] if classes else str(int(value))
