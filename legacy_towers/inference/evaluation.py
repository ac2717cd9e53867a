"""One pass over held-out examples, and the metrics of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import compat
from ..console import listing, progress, sentence, warn
from ..errors import Failure, cause_of
from ..inputs.examples import Example, Examples, UnusableExample, batched
from .description import Arrays, Inference, InferenceWithLoss, Metrics, Outputs, label_of
from .model import InferenceModel

# How far from 1 the sum of probabilities may be, after rounding to 16 bits.
_SUM_TOLERANCE = 1e-2


class Predictions(NamedTuple):
    """One batch, and what the model made of it."""

    indices: Sequence[int]
    examples: Sequence[Example]
    outputs: Arrays


def predict_in_batches(
    model: InferenceModel, usable: Iterable[tuple[int, Example]], outputs: Sequence[str]
) -> Iterator[Predictions]:
    """`usable` are numbered examples, whose first part is the input. A batch ends early where the shape changes."""
    for _, of_one_shape in groupby(usable, lambda numbered: np.shape(numbered[1][0])):
        for batch in batched(of_one_shape, model.inference.batch_size):
            indices, examples = zip(*batch)
            inputs = [example[0] for example in examples]
            yield Predictions(indices, examples, model.predict(inputs, outputs=outputs, preprocessed=True))


def predict_all(
    model: InferenceModel, examples: Examples, outputs: Sequence[str], most: int | None = None
) -> Iterator[Predictions]:
    """One pass over the examples, or over the first `most`. Those that cannot be used are named and left out."""
    indices = progress(range(len(examples))[:most], examples.name, unit=" examples")
    return predict_in_batches(model, examples.usable(indices), outputs)


@dataclass(frozen=True)
class Evaluation:
    """A model's answers beside the targets.

    Attributes:
        indices: The numbers of the examples that could be used.
        left_out: How many could not.
        loss: The mean over the examples, if the model has a loss.
    """

    inference: Inference
    examples: Examples
    indices: list[int]
    left_out: int
    outputs: Arrays
    targets: np.ndarray
    loss: float | None

    @cached_property
    def truths(self) -> list[str]:
        return [label_of(target, self.inference) for target in self.targets]

    @cached_property
    def labels(self) -> list[str]:
        if "label" not in self.outputs:
            raise Failure("this model answers with no label. Give its Inference `decode`, or `metrics` of its own.")
        return [str(label) for label in self.outputs["label"]]

    @cached_property
    def metrics(self) -> Metrics:
        if self.inference.metrics:
            values = _as_numbers(self.inference.metrics(self.outputs, self.targets))
        else:
            correct = sum(label == truth for label, truth in zip(self.labels, self.truths))
            values = {"correct": correct, "accuracy": correct / len(self.indices)}

        metrics: Metrics = {"examples": len(self.indices), **values}
        if self.loss is not None:
            metrics.setdefault("loss", self.loss)
        if self.left_out:
            metrics["left_out"] = self.left_out
        return metrics


def evaluate(
    model: InferenceModel,
    examples: Examples,
    indices: Sequence[int],
    *,
    on_unusable: Callable[[int, UnusableExample], None] = lambda _index, fault: warn(f"{sentence(fault)} Left out."),
    on_warning: Callable[[str], None] = warn,
    after_batch: Callable[[], None] = lambda: None,
) -> Evaluation:
    def usable() -> Iterator[tuple[int, Example]]:
        for index in progress(indices, examples.name, unit=" examples"):
            try:
                yield index, examples[index]
            except UnusableExample as fault:
                on_unusable(index, fault)

    # Scores and embeddings are large, so they are kept only for metrics that may want them.
    inference = model.inference
    names: list[str] = [name for name in ("label", "confidence") if name in model.outputs]
    if inference.metrics or not names:
        names = list(model.net.answers)

    loss = _Loss(model)
    used: list[int] = []
    targets: list[np.ndarray] = []
    batches = []
    for answers in predict_in_batches(model, usable(), sorted({*names, *loss.outputs})):
        used += answers.indices
        targets += [np.asarray(target)[None] for _, target in answers.examples]
        loss.add(answers.outputs, _joined(targets[-len(answers.indices) :], "targets", examples))
        batches.append({name: answers.outputs[name] for name in names})
        after_batch()
    if not used:
        raise Failure(f"none of the {len(indices)} examples tried in {examples.name} can be used.")
    if loss.fault:
        on_warning(f"there is no loss for {examples.name}: {loss.fault}")

    outputs = {name: _joined([batch[name] for batch in batches], f"outputs {name}", examples) for name in names}
    all_targets = _joined(targets, "targets", examples)
    return Evaluation(inference, examples, used, len(indices) - len(used), outputs, all_targets, loss.mean())


class _Loss:
    """The loss, batch by batch, so that the scores of the whole set need not be kept.

    Attributes:
        outputs: The names of those that it needs.
        fault: Why there is no loss, where the user would expect one.
    """

    def __init__(self, model: InferenceModel) -> None:
        inference = self._inference = model.inference
        numeric = model.net.numeric
        self._losses: list[float | None] = []
        self._sizes: list[int] = []
        self.fault = ""
        is_classifier = not inference.metrics and "scores" in numeric and numeric["scores"].shape.rank == 2
        has_loss = is_classifier or isinstance(inference, InferenceWithLoss)
        self.outputs = [name for name in ("logits", "scores") if name in numeric and has_loss]

    def add(self, outputs: Arrays, targets: np.ndarray) -> None:
        self._sizes.append(len(targets))
        if isinstance(self._inference, InferenceWithLoss):
            self._losses.append(self._given_loss(self._inference, outputs, targets))
        else:
            self._losses.append(self._cross_entropy(outputs, targets) if self.outputs else None)

    def mean(self) -> float | None:
        return None if None in self._losses else float(np.average(np.array(self._losses), weights=self._sizes))

    def _given_loss(self, inference: InferenceWithLoss, outputs: Arrays, targets: np.ndarray) -> float | None:
        with compat.eager_on_cpu():
            tensors: Outputs = {name: tf.constant(outputs[name]) for name in self.outputs}
            try:
                return float(inference.loss(tensors, tf.constant(targets)))
            except tf.errors.InvalidArgumentError as error:  # as for a word too long for an edited net's frames
                self.fault = f"{cause_of(error)}."
                return None

    def _cross_entropy(self, outputs: Arrays, targets: np.ndarray) -> float | None:
        """None unless the scores are probabilities, and each target is one of their classes."""
        scores = outputs["scores"].astype(np.float64)
        classes = np.array(self._inference.classes or range(scores.shape[-1]), str)
        are_probabilities = not (scores < 0).any() and not (abs(scores.sum(-1) - 1) > _SUM_TOLERANCE).any()
        if not are_probabilities or not 1 < len(classes) == scores.shape[-1]:
            return None

        truths = np.array([label_of(target, self._inference) for target in targets])
        is_right = truths[:, None] == classes
        unknown = sorted(set(truths[~is_right.any(-1)].tolist()))
        if unknown:
            if not self._inference.decode:
                self.fault = (
                    f"it has the label {listing(unknown)}, which this model can never give. "
                    "Class numbers count from 0, and names must be those of Inference's `classes`."
                )
            return None

        # A tiny probability rounds to 0, so the logits are better, provided that the scores are their softmax.
        smallest = np.finfo(np.float32).tiny
        losses = -np.log(np.maximum((scores * is_right).sum(-1), smallest))
        if "logits" in outputs and outputs["logits"].shape == scores.shape:
            logits = outputs["logits"].astype(np.float64)
            with np.errstate(invalid="ignore"):  # logits that are not finite give a loss that is not
                exact = np.logaddexp.reduce(logits, -1) - np.logaddexp.reduce(np.where(is_right, logits, -np.inf), -1)
            if np.allclose(np.minimum(exact, -np.log(smallest)), losses, atol=_SUM_TOLERANCE):
                losses = exact
        return float(losses.mean())


def _joined(batches: Sequence[np.ndarray], what: str, examples: Examples) -> np.ndarray:
    if len({batch.shape[1:] for batch in batches}) > 1:
        raise Failure(f"the {what} of {examples.name} differ in shape. Pad all the examples to one length.")
    return np.concatenate(batches)


def _as_numbers(returned: object) -> Metrics:
    if not hasattr(returned, "items"):
        raise Failure(f"Inference's metrics must return a dict of numbers, not a {type(returned).__name__}.")
    metrics: Metrics = {}
    for name, value in returned.items():
        number = np.asarray(value).item() if np.size(value) == 1 else None
        if not isinstance(number, int | float):
            raise Failure(f"the metric {name} must be one number for the whole set, such as a mean.")
        metrics[str(name)] = number
    return metrics
