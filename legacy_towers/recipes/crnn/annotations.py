"""Annotation files: ICDAR's, IIIT5K's, Synth90k's, and any other list of images and their words."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ...console import warn
from ...errors import Failure
from ...inputs.lists import unquoted, whole_number
from ...inputs.tables import is_image_name, rows, split_path

_OTHER_FILE = re.compile(r"\.[A-Za-z]\w{2,3}$")
_WORD_HEADING = re.compile(r"ground_?truth|word|label|text|transcription", re.IGNORECASE)
_SYNTH90K_NAME = re.compile(r"(?:^|/)\d+_([^_/]+)_(0|[1-9]\d{0,4})\.jpg$")
_SYNTH90K_FOLDERS = re.compile(r"(?:^|/)[1-9]\d*/[1-9]/[^/]+$")
_LINES_SAMPLED = 1000


class Annotation(NamedTuple):
    line: int
    path: str
    word: str


def read_annotations(file: Path, lexicon: list[str] | None, alphabet: str = "") -> Iterator[Annotation]:
    """With a `lexicon`, each line gives its word as an index into it. Words are unchecked."""
    parsed = rows(file, _LineParser(), "an image's path and its word", keep=alphabet)
    annotations = (Annotation(number, path, word) for number, (path, word) in parsed)
    if lexicon is not None:
        return (_looked_up(annotation, lexicon, file) for annotation in annotations)

    sample = list(islice(annotations, _LINES_SAMPLED))
    _check_for_synth90k(sample, file)
    return chain(sample, annotations)


class _LineParser:
    """The word is all that follows the path, unless a heading names further columns, as IIIT5K's does."""

    def __init__(self) -> None:
        self._delimiter = ""
        self._word_column = 0

    def __call__(self, line: str) -> tuple[str, str] | None:
        path, rest = split_path(line)
        if not is_image_name(path) and not _OTHER_FILE.search(path):
            self._read_heading(line)
            return None

        # A word may end in a comma, unless commas part the cells: then it is an empty cell's.
        separator = line.removesuffix(rest).rstrip(" ")[-1:]
        rest = rest.rstrip(f"{separator} ") if separator in (",", ";") else rest

        # A spreadsheet keeps ICDAR's own quotes, and adds a second pair.
        word = unquoted(unquoted(rest))
        if self._delimiter:
            columns = _columns(line, self._delimiter)
            word = columns[self._word_column] if self._word_column < len(columns) else ""
        elif not rest:
            raise ValueError(line)
        return path.replace("\\", "/"), word

    def _read_heading(self, line: str) -> None:
        for delimiter in ",;\t":
            headings = _columns(line, delimiter)
            word_columns = [column for column, name in enumerate(headings) if column and _WORD_HEADING.fullmatch(name)]
            if len(headings) > 2 and word_columns:
                self._delimiter = delimiter
                self._word_column = word_columns[0]


def _columns(line: str, delimiter: str) -> list[str]:
    try:
        (columns,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        raise ValueError(line) from None
    return [column.strip() for column in columns]


def _looked_up(annotation: Annotation, lexicon: list[str], file: Path) -> Annotation:
    index = whole_number(annotation.word)
    if index is None or index >= len(lexicon):
        raise Failure(
            f"{file}, line {annotation.line}: expected an index from 0 to {len(lexicon) - 1}, "
            f"found {annotation.word[:40]!r}."
        )
    return annotation._replace(word=lexicon[index])


def _check_for_synth90k(sample: list[Annotation], file: Path) -> None:
    """Its lines are `./2425/1/115_Lube_45484.jpg 45484`: without its lexicon, the net would learn the indices."""
    alike = []
    names = set()
    for annotation in sample:
        found = _SYNTH90K_NAME.search(annotation.path)
        if found and found[2] == annotation.word:
            alike.append(annotation)
            names.add(found[1].lower())

    # There a word has one index, where 2019_meter_4711.jpg and 2019_meter_4712.jpg give `meter` two.
    indices = {annotation.word for annotation in alike}
    if len(alike) <= len(sample) / 2 or len(names) < 0.9 * len(indices):
        return

    where = f"{file}, line {alike[0].line}"
    if all(_SYNTH90K_FOLDERS.search(annotation.path) for annotation in alike):
        raise Failure(f"{where}: this is Synth90k's `path index`. Name its lexicon with --annotation_lexicon.")
    warn(f"{where}: {alike[0].word} is taken as the word. If it is a Synth90k index, pass --annotation_lexicon.")
