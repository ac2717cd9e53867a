"""Turning annotations into the CRNN's three lists."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ... import files
from ...console import progress, say
from ...errors import Failure, UsageError
from ...flags import flag
from ...inputs.lists import Column, unquoted
from ...text import numbered_lines
from . import ctc
from .settings import Lists

# A path may hold spaces and commas, and a word may not, so the word is what follows the last of them.
_PATH_AND_WORD = re.compile(r'(.*[^\s,;])[\s,;]+("[^"]*"|[^\s,;]+)')
_SUFFIX = re.compile(r"\.\w{3,4}$")
_HEADING = re.compile(r"(image|img|file|path)[\w ]*", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Preparation(Lists):
    annotations: tuple[str, ...] = flag((), "Files whose lines are `path word`, joined in this order.")
    annotation_lexicon: str | None = flag(None, "Synth90k's lexicon.txt; the lines are then `path index`.")


def prepare(flags: Preparation) -> None:
    if not flags.annotations:
        raise UsageError("--annotations must name one or more files of `path word` or Synth90k lines.")
    outputs = [Path(path) for path in (flags.img_list_file, flags.label_list_file, flags.lexicon_file)]
    files.refuse_existing(*outputs)
    source = [word.lower() for word in Column(Path(flags.annotation_lexicon))] if flags.annotation_lexicon else None
    numbers: dict[str, int] = {}
    count = 0
    with ExitStack() as stack:
        temporaries = [stack.enter_context(files.atomic_write(path)) for path in outputs]
        images, labels, lexicon = (
            stack.enter_context(temporary.open("w", encoding="utf-8")) for temporary in temporaries
        )
        for annotations in map(Path, flags.annotations):
            for where, path, word in _entries(annotations, source):
                if word not in numbers:
                    if fault := ctc.fault_in(word):
                        raise Failure(f"{annotations}, line {where}: {fault}.")
                    numbers[word] = len(numbers)
                    lexicon.write(f"{word}\n")
                images.write(f"{path}\n")
                labels.write(f"{numbers[word]}\n")
                count += 1
        if not count:
            raise Failure(f"{flags.annotations[0]} lists no images.")
    say(f"{count} images of {len(numbers)} words in {', '.join(map(str, outputs))}")


def _entries(annotations: Path, lexicon: list[str] | None) -> Iterator[tuple[int, str, str]]:
    first = True
    for number, line in progress(numbered_lines(annotations), str(annotations), unit=" lines"):
        if not (line := line.strip(" \t,;")):
            continue
        if not (found := _PATH_AND_WORD.fullmatch(line)):
            raise Failure(f"{annotations}, line {number}: expected a path and a word, found {line[:80]!r}.")
        path, word = unquoted(found[1]).replace("\\", "/"), unquoted(found[2]).lower()
        heading, first = first and _HEADING.fullmatch(path), False
        if heading:
            continue
        if not _SUFFIX.search(path):  # a title, a further column, or a word with a space in it
            raise Failure(f"{annotations}, line {number}: expected a file's name and one word, found {line[:80]!r}.")
        if lexicon is not None:
            if not re.fullmatch("[0-9]{1,15}", word) or int(word) >= len(lexicon):
                raise Failure(
                    f"{annotations}, line {number}: expected an index from 0 to {len(lexicon) - 1}, found {word!r}."
                )
            word = lexicon[int(word)]
        elif word.isdigit() and re.search(rf"\d_[^_/]+_{word}\.jpg$", path):
            raise Failure(
                f"{annotations}, line {number}: this is Synth90k's `path index`. "
                "Name its lexicon with --annotation_lexicon."
            )
        yield number, path, word
