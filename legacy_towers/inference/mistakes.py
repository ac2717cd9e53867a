"""What a model gets wrong: the examples, and the recall and precision of each class or character."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, NamedTuple

from .tables import printable

if TYPE_CHECKING:
    from .evaluation import Evaluation


class Mistake(NamedTuple):
    """`example` is its number in the data, from 0. `file` is its own file if it has one, or else the data's name."""

    file: str
    example: int
    truth: str
    answer: str
    confidence: float | None


class ClassMetrics(NamedTuple):
    """A share of nothing is None."""

    label: str
    support: int
    predicted: int
    correct: int
    recall: float | None
    precision: float | None


def find_mistakes(evaluation: "Evaluation") -> list[Mistake]:
    """The most confident come first: they are the likeliest to be wrongly labelled."""
    examples = evaluation.examples
    path_of = getattr(examples, "path_of", lambda _index: examples.name)
    confidences = evaluation.outputs.get("confidence")

    mistakes = []
    for row, index in enumerate(evaluation.indices):
        truth = evaluation.truths[row]
        answer = evaluation.labels[row]
        if answer != truth:
            confidence = None if confidences is None else float(confidences[row])
            mistakes.append(Mistake(printable(path_of(index)), index, truth, answer, confidence))
    return sorted(mistakes, key=lambda mistake: -(mistake.confidence or 0))


def per_class(truths: Sequence[str], answers: Sequence[str], *, per_character: bool) -> list[ClassMetrics]:
    support: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    correct: Counter[str] = Counter()
    for truth, answer in zip(truths, answers):
        wanted = list(truth) if per_character else [truth]
        found = list(answer) if per_character else [answer]
        support.update(wanted)
        predicted.update(found)
        correct.update(_matched(wanted, found))

    rows = []
    for label in sorted(support | predicted, key=_numbers_in_order):
        recall = correct[label] / support[label] if support[label] else None
        precision = correct[label] / predicted[label] if predicted[label] else None
        rows.append(ClassMetrics(label, support[label], predicted[label], correct[label], recall, precision))
    return rows


def _matched(wanted: list[str], found: list[str]) -> list[str]:
    """Place by place; or, if the lengths differ, aligned, so that one lost letter does not spoil the rest."""
    if len(wanted) == len(found):
        return [item for item, other in zip(wanted, found) if item == other]
    blocks = SequenceMatcher(None, wanted, found, autojunk=False).get_matching_blocks()
    return [item for start, _, size in blocks for item in wanted[start : start + size]]


def _numbers_in_order(label: str) -> tuple[bool, int, str]:
    is_number = label.isdecimal()
    return not is_number, len(label) if is_number else 0, label
