"""Annotation files: ICDAR's, IIIT5K's, Synth90k's, and any other list of images and their words."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ...console import note, warn
from ...errors import Failure
from ...inputs.tables import PADDING, Heading, cells, is_image_name, rows, split_path, split_row, unquoted, whole_number
from ...text import numbered_lines

_OTHER_FILE = re.compile(r"\.[A-Za-z]\w{2,3}$")
_WORD_HEADING = re.compile(
    r"^(ground_?truth|gt|(word|label|text|transcript|transcription)s?|标签|標籤|标注|文本|文字|内容)$"
)
_DELIMITERS = ",;\t"
_INDICES = re.compile(r"\[?[0-9]+([\s,;]+[0-9]+)*\]?")
_SPLIT = re.compile(r"train(ing)?|test(ing)?|val(id|idation)?|dev|true|false", re.IGNORECASE)
_FRACTION = re.compile(r"-?[0-9]*\.[0-9]+")
_SYNTH90K_NAME = re.compile(r"(?:^|/)\d+_([^_/]+)_(0|[1-9]\d{0,4})\.jpg$")
_SYNTH90K_FOLDERS = re.compile(r"(?:^|/)[1-9]\d*/[1-9]/[^/]+$")
_LINES_SAMPLED = 1000


class Annotation(NamedTuple):
    line: int
    path: str
    word: str


def read_annotations(
    file: Path, lexicon: list[str] | None, alphabet: str = "", first_index: int | None = None
) -> Iterator[Annotation]:
    """Words are unchecked.

    Args:
        lexicon: Each line gives its word as an index into this.
        first_index: Each line gives an index per character, and the alphabet's first has this one.
    """
    parser = _LineParser(file, alphabet, has_words=lexicon is None and first_index is None)
    parsed = rows(file, parser, "an image's path and its word", keep=alphabet, by_column=True)
    annotations = (Annotation(number, path, word) for number, (path, word) in parsed)
    if lexicon is not None:
        return (_looked_up(annotation, lexicon, file) for annotation in annotations)
    if first_index is not None:
        return (_spelt(annotation, alphabet, first_index, file) for annotation in annotations)

    sample = list(islice(annotations, _LINES_SAMPLED))
    _check_for_synth90k(sample, file)
    _check_for_indices(sample, alphabet, file)
    if not parser.columns:
        _check_for_columns(sample, alphabet, file)
    return chain(sample, annotations)


class _Columns(NamedTuple):
    """Where a table has the path and the word, and how many columns its heading names."""

    delimiter: str
    path: int
    word: int
    width: int

    def read(self, line: str) -> tuple[str, str] | None:
        row = split_row(line, self.delimiter)
        row += [""] * (self.width - len(row))
        if not _is_file_name(row[self.path]):
            return None
        # What spills over from the last column is part of it.
        if self.word == self.width - 1 and any(row[self.width :]):
            raise ValueError(line)
        return row[self.path], row[self.word]


class _LineParser:
    """The word is all that follows the path, unless the heading or the rows show other columns."""

    def __init__(self, file: Path, alphabet: str, *, has_words: bool) -> None:
        self._file = file
        self._alphabet = alphabet
        self._has_words = has_words
        self._headings: list[str] = []
        self._has_rows = False
        self.columns: _Columns | None = None

    def __call__(self, line: str) -> tuple[str, str] | None:
        if not self._has_rows:
            self.columns = next(filter(None, (self._columns_in(line, mark) for mark in _DELIMITERS)), None)
        row = self.columns.read(line) if self.columns else _path_and_rest(line)
        if not row:
            self._headings.insert(0, line)
            return None
        self._has_rows = True
        path, word = row
        return path.replace("\\", "/"), word

    def _columns_in(self, first_row: str, delimiter: str) -> _Columns | None:
        row = split_row(first_row, delimiter)
        paths = _where(is_image_name, row) or (_where(_is_file_name, row) if self._headings else [])
        if len(row) < 2 or not paths:
            return None
        path = paths[0]

        for line in self._headings:
            titles = split_row(line, delimiter)
            titled = _where(bool, titles)
            words = [column for column in Heading(titles, delimiter).columns_like(_WORD_HEADING) if column != path]
            if words and titled == [path, words[0]] and not any(row[:path]):
                return None
            if words and path < len(titles):
                note(f"{self._file}: the words are read from the column {titles[words[0]]!r}")
                return _Columns(delimiter, path, words[0], max(titled[-1], path) + 1)
            if len(titled) > 2 and is_image_name(row[path]) and titled == _where(bool, row):
                if columns := self._columns_by_content(delimiter, path):
                    return columns
                raise Failure(f"{self._file}: no column of {line[:80]!r} is known as the words'. Call it `word`.")

        *before, last = _where(bool, row)
        if len(before) == 1 and last == path and is_image_name(row[path]):
            note(f"{self._file}: the words are read from the column before the paths")
            return _Columns(delimiter, path, before[0], path + 1)

        may_be_one_word = path == 0 and delimiter in self._alphabet
        if len(before) > 1 and not may_be_one_word and not self._headings:
            return self._columns_by_content(delimiter, path)
        return None

    def _columns_by_content(self, delimiter: str, path: int) -> _Columns | None:
        """For a table of three columns or more, whose heading does not say."""
        if not self._has_words:
            return None
        lines = islice(numbered_lines(self._file, strip=False), _LINES_SAMPLED)
        table = [split_row(line, delimiter) for _, line in lines]
        table = [row for row in table if _where(is_image_name, row)]
        if len(set(map(len, table))) != 1 or any(_where(is_image_name, row) != [path] for row in table):
            return None

        word = _column_of_words(list(zip(*table)), path, self._alphabet)
        if word is None:
            return None
        warn(
            f"{self._file}: the words are read from column {word + 1}, which starts with {table[0][word][:40]!r}. "
            "If another holds them, add a heading that calls it `word`."
        )
        return _Columns(delimiter, path, word, len(table[0]))


def _column_of_words(columns: list[tuple[str, ...]], path: int, alphabet: str) -> int | None:
    """The one column that can hold the words, or else the one with letters if it is beside the paths."""
    if path == 0 and all(cell.isdigit() for column in columns[1:] for cell in column if cell):
        return None  # these may be an index per character

    def is_other(number: int, column: tuple[str, ...]) -> bool:
        counts_rows = number < path and column in (_counting(0, len(column)), _counting(1, len(column)))
        has_scores = "." not in alphabet and all(map(_FRACTION.fullmatch, column))
        return number == path or not any(column) or counts_rows or has_scores or all(map(_SPLIT.fullmatch, column))

    possible = [number for number, column in enumerate(columns) if not is_other(number, column)]
    if len(possible) > 1:
        possible = [number for number in possible if any(map(str.isalpha, "".join(columns[number])))]
        if possible not in ([path - 1], [path + 1]):
            return None
    is_one_row = len(columns[path]) == 1
    return next((number for number in possible if is_one_row or len(set(columns[number])) > 1), None)


def _counting(first: int, count: int) -> tuple[str, ...]:
    return tuple(map(str, range(first, first + count)))


def _where(holds: Callable[[str], object], row: list[str]) -> list[int]:
    return [column for column, cell in enumerate(row) if holds(cell)]


def _is_file_name(cell: str) -> bool:
    return is_image_name(cell) or bool(_OTHER_FILE.search(cell))


def _path_and_rest(line: str) -> tuple[str, str] | None:
    line = line.lstrip().lstrip(PADDING)
    path, rest = split_path(line)
    if not _is_file_name(path):
        return None

    # A word may end in a comma, unless commas part the cells: then it is an empty cell's.
    separator = line.removesuffix(rest).rstrip(" ")[-1:]
    rest = rest.rstrip(f"{separator} ") if separator in (",", ";") else rest
    if not rest:
        raise ValueError(line)
    # A spreadsheet keeps ICDAR's own quotes, and adds a second pair.
    return path, unquoted(unquoted(rest))


def _spelt(annotation: Annotation, alphabet: str, first_index: int, file: Path) -> Annotation:
    word = ""
    for cell in cells(annotation.word.strip("[]")):
        index = whole_number(cell)
        if index is None or not 0 <= index - first_index < len(alphabet):
            raise Failure(
                f"{file}, line {annotation.line}: expected indices from {first_index} to "
                f"{first_index + len(alphabet) - 1}, found {cell[:40]!r}. Check --first_index and the alphabet."
            )
        word += alphabet[index - first_index]
    return annotation._replace(word=word)


def _check_for_indices(sample: list[Annotation], alphabet: str, file: Path) -> None:
    """Lines such as `a.jpg 1 2 3`: taken as words, the net would learn to spell the numbers."""
    numeric = [annotation for annotation in sample if _INDICES.fullmatch(annotation.word)]
    several = [annotation for annotation in numeric if not annotation.word.isdigit()]
    if not several or len(numeric) < 0.9 * len(sample):
        return
    first = several[0]
    message = (
        f"{file}, line {first.line}: {first.word[:40]!r} looks like one index per character. If it is, pass "
        "--first_index=0 or --first_index=1, whichever the alphabet's first character has."
    )
    if len(several) > len(sample) / 2 and not set(first.word) <= set(alphabet):
        raise Failure(message)
    warn(message)


def _check_for_columns(sample: list[Annotation], alphabet: str, file: Path) -> None:
    """A word or a path may hold a comma. If every one does, it more likely starts a further column."""
    first = sample[0]
    for delimiter in _DELIMITERS:
        in_words = all(delimiter in annotation.word for annotation in sample)
        if in_words or all(delimiter in annotation.path for annotation in sample):
            shown = first.word if in_words else first.path
            message = (
                f"{file}, line {first.line}: {shown[:80]!r} may be several columns, and no heading says which holds "
                "the words. If it is, add a heading that calls that column `word`."
            )
            if in_words and delimiter not in alphabet:
                raise Failure(message)
            warn(message)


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
