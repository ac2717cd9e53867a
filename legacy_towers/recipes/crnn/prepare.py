"""Turning annotations into the CRNN's three lists."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ... import files
from ...console import progress, say, warn
from ...errors import Failure, UsageError
from ...flags import flag
from ...inputs.lists import Column
from . import ctc
from .annotations import Annotation, read_annotations
from .settings import Lists

_MOST_LINES_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Preparation(Lists):
    annotations: tuple[str, ...] = flag((), "Files whose lines are `path word`, joined in this order.", path=True)
    annotation_lexicon: str | None = flag(None, "Synth90k's lexicon.txt; the lines are then `path index`.", path=True)


def prepare(flags: Preparation) -> None:
    if not flags.annotations:
        raise UsageError("--annotations must name one or more files of `path word` or Synth90k lines.")
    outputs = [Path(path) for path in (flags.img_list_file, flags.label_list_file, flags.lexicon_file)]
    files.refuse_existing(*outputs)
    source_lexicon = None
    if flags.annotation_lexicon:
        source_lexicon = list(Column(Path(flags.annotation_lexicon)))

    # Words are numbered in order of first appearance.
    numbers: dict[str, int] = {}
    count = 0
    with ExitStack() as stack:
        temporaries = [stack.enter_context(files.atomic_write(path)) for path in outputs]
        images, labels, lexicon = [stack.enter_context(path.open("w", encoding="utf-8")) for path in temporaries]
        for file in map(Path, flags.annotations):
            for _, path, word in _usable_annotations(file, source_lexicon, flags.alphabet):
                if word not in numbers:
                    numbers[word] = len(numbers)
                    lexicon.write(f"{word}\n")
                images.write(f"{path}\n")
                labels.write(f"{numbers[word]}\n")
                count += 1
    say(f"{count} images of {len(numbers)} words in {', '.join(map(str, outputs))}")


def _usable_annotations(file: Path, lexicon: list[str] | None, alphabet: str) -> Iterator[Annotation]:
    """Leaves out the lines whose word cannot be a label, counts them, and names the first few."""
    good_words = set()
    named: list[str] = []
    left_out = 0
    total = 0
    for annotation in progress(read_annotations(file, lexicon), str(file), unit=" lines"):
        total += 1
        annotation = annotation._replace(word=ctc.in_case_of(alphabet, annotation.word))
        fault = None if annotation.word in good_words else ctc.fault_in(annotation.word, alphabet)
        if fault is None:
            good_words.add(annotation.word)
            yield annotation
            continue
        left_out += 1
        if len(named) < _MOST_LINES_NAMED:
            named.append(f"{file}, line {annotation.line}: {fault}.")

    if left_out == total:
        raise Failure(f"{named[0]} No line of this file has a word that can be used.")
    for message in named:
        warn(f"{message} Left out.")
    if left_out:
        warn(f"left out {left_out} of {total} lines of {file}, whose words cannot be labels.")
