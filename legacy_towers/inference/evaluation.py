"""One pass over held-out examples, and the metrics of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..console import progress, warn
from ..errors import Failure, UsageError
from ..inputs import examples as sources
from ..inputs.examples import Example, Examples, UnusableExample, batched
from .description import Arrays, Inference, Metrics, label_of
from .weights import DescribedModel


class Answers(NamedTuple):
    """One batch, and what the model made of it."""

    indices: Sequence[int]
    examples: Sequence[Example]
    outputs: Arrays


def held_out(inference: Inference) -> Examples:
    """The description's `validation`, in whichever form it was given."""
    given = inference.validation() if callable(inference.validation) else inference.validation
    if given is None:
        raise UsageError("this model has no held-out data. Give its Inference validation=.")

    name = "the validation data"
    if isinstance(given, Examples):
        examples = given
    elif isinstance(given, tuple) and all(isinstance(part, np.ndarray) for part in given):
        examples = sources.Arrays(given, name)
    else:
        examples = sources.Items(given, padded=False, parsed=True)
        examples.name = name

    parts = len(examples.sample())
    if parts != 2:
        raise UsageError(f"each example of {examples.name} must be a pair of an input and a target, not {parts} parts.")
    return examples


def answer_in_batches(
    model: DescribedModel, usable: Iterable[tuple[int, Example]], outputs: Sequence[str]
) -> Iterator[Answers]:
    """`usable` are numbered examples, whose first part is the input."""
    for batch in batched(usable, model.inference.batch_size):
        indices, examples = zip(*batch)
        inputs = [example[0] for example in examples]
        yield Answers(indices, examples, model.predict(inputs, outputs=outputs, preprocessed=True))


def answer_all(
    model: DescribedModel, examples: Examples, outputs: Sequence[str], most: int | None = None
) -> Iterator[Answers]:
    """One pass over the examples, or over the first `most`. Those that cannot be used are named and left out."""
    indices = progress(range(len(examples))[:most], examples.name, unit=" examples")
    return answer_in_batches(model, examples.usable(indices), outputs)


@dataclass(frozen=True)
class Evaluation:
    """A model's answers beside the targets.

    Attributes:
        indices: The numbers of the examples that could be used.
        left_out: How many could not.
    """

    inference: Inference
    examples: Examples
    indices: list[int]
    left_out: int
    outputs: Arrays
    targets: np.ndarray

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
        if self.left_out:
            metrics["left_out"] = self.left_out
        return metrics


def evaluate(
    model: DescribedModel,
    examples: Examples,
    indices: Sequence[int],
    *,
    on_unusable: Callable[[int, UnusableExample], None] = lambda _index, fault: warn(f"{fault} Left out."),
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

    used: list[int] = []
    targets = []
    batches = []
    for answers in answer_in_batches(model, usable(), names):
        used += answers.indices
        targets += [target for _, target in answers.examples]
        batches.append(answers.outputs)
        after_batch()
    if not used:
        raise Failure(f"none of the {len(indices)} examples tried in {examples.name} can be used.")
    if len({np.shape(target) for target in targets}) > 1:
        raise Failure(f"the targets of {examples.name} differ in shape. Pad them.")

    outputs = {name: np.concatenate([batch[name] for batch in batches]) for name in names}
    return Evaluation(inference, examples, used, len(indices) - len(used), outputs, np.stack(targets))


def evaluate_first(model: DescribedModel, examples: Examples, most: int | None) -> Evaluation:
    return evaluate(model, examples, range(len(examples))[:most])


def _as_numbers(returned: Any) -> Metrics:
    if not hasattr(returned, "items"):
        raise Failure(f"Inference's metrics must return a dict of numbers, not a {type(returned).__name__}.")
    metrics: Metrics = {}
    for name, value in returned.items():
        number = np.asarray(value).item() if np.size(value) == 1 else None
        if not isinstance(number, int | float):
            raise Failure(f"the metric {name} must be one number for the whole set, such as a mean.")
        metrics[str(name)] = number
    return metrics
