"""The face scripts' text files: labelled images, pairs and landmarks."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ...errors import Failure
from ...inputs.image_folders import ENDINGS
from ...inputs.lists import listed_path
from ...inputs.tables import cells, is_image_name, is_summary, rows, split_path, whole_number

_BOX_NUMBERS = 4
_LANDMARK_NUMBERS = 10
_NUMBER = re.compile(r"[-+]?(\d{1,9}([.,]\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
_EMPTY_CELL = re.compile(r'[,;\t] *(?:"")? *[,;]|\t *(?:"")? *\t')
_NAME_WITH_SPACES = re.compile(r'([^\t,;"\d]+)(?:[\t,;]|$)')
_SAME_PERSON = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "-1": False, "false": False}


class Entry(NamedTuple):
    path: Path
    person: str
    landmarks: np.ndarray | None = None


class Pair(NamedTuple):
    first: str
    second: str
    same: bool


def read_entries(list_file: Path, folder: Path) -> Iterator[Entry]:
    def parse(line: str) -> Entry | None:
        name, rest = split_path(line)
        path = listed_path(folder, name)
        if not is_image_name(name) and not os.path.isfile(path):
            return None

        # A spreadsheet leaves a name with spaces unquoted.
        from_spreadsheet = line.removesuffix(rest).rstrip(" ").endswith((",", ";", "\t"))
        if from_spreadsheet and (found := _NAME_WITH_SPACES.match(rest)):
            rest = f'"{found[1]}" {rest[found.end() :]}'

        person, *numbers = _values(rest)
        person = unicodedata.normalize("NFC", person)
        if not all(map(_NUMBER.fullmatch, numbers)):
            raise ValueError(line)
        if len(numbers) in (0, _BOX_NUMBERS):
            return Entry(path, person)
        if len(numbers) in (_LANDMARK_NUMBERS, _BOX_NUMBERS + _LANDMARK_NUMBERS):
            return Entry(path, person, _landmarks(numbers))
        raise ValueError(line)

    expected = "an image's path and a label, then optionally 4 box numbers and 10 landmark numbers"
    return (entry for _, entry in rows(list_file, parse, expected))


def read_pairs(path: Path) -> list[Pair]:
    expected = "`name i j`, `name i other j` or `path path 1` (0 for two people)"
    return [pair for _, pair in rows(path, _parse_pair, expected)]


def _parse_pair(line: str) -> Pair | None:
    def image(name: str, number: int) -> str:
        return f"{name}/{name}_{number:04d}.jpg"

    words = cells(line)
    if not words or is_summary(words[0]):
        return None

    numbers = [whole_number(word) for word in words]
    match numbers:
        case [_, int(i), int(j)]:
            return Pair(image(words[0], i), image(words[0], j), True)
        case [_, int(i), _, int(j)] if not is_image_name(words[0]):
            return Pair(image(words[0], i), image(words[2], j), False)

    first, rest = split_path(line, shortest=True)
    second, verdict = split_path(rest)
    if is_image_name(first):
        same = _SAME_PERSON.get(" ".join(cells(verdict)).lower())
        if same is None or not is_image_name(second):
            raise ValueError(line)
        return Pair(first, second, same)

    # A name and a number make a pair that lacks something. LFW's own heading is numbers alone.
    if len(words) <= 4 and numbers[0] is None and any(number is not None for number in numbers):
        raise ValueError(line)
    return None


def pair_image(folder: Path, name: str) -> Path:
    """A pair's image. LFW is also handed round in other formats than JPEG."""
    path = listed_path(folder, name)
    if os.path.exists(path):
        return path
    spellings = (path.with_suffix(suffix) for ending in ENDINGS for suffix in (ending, ending.upper()))
    return next(filter(os.path.exists, spellings), path)


class _LandmarkLine(NamedTuple):
    number: int
    image: PurePosixPath
    points: np.ndarray | None


class Landmarks:
    """A landmark file, whose paths may start in another folder, or end otherwise, than the images' do."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_stem: dict[str, list[_LandmarkLine]] = {}
        for number, (image, points) in rows(path, self._parse, "an image's path first, and 10 landmark numbers last"):
            self._by_stem.setdefault(image.stem, []).append(_LandmarkLine(number, image, points))

    def of(self, image: Path) -> np.ndarray | None:
        """The landmarks on the line whose path has the most folders in common with the image's."""
        lines = self._by_stem.get(image.stem, [])
        deepest = max((_shared_folders(line.image, image) for line in lines), default=0)
        best = [line for line in lines if _shared_folders(line.image, image) == deepest]

        # LFW's names are unique. One such as 1.jpg, listed in another folder, is another person's.
        if not deepest and not image.stem.startswith(f"{image.parent.name}_"):
            best = [line for line in best if not line.image.parent.name]
        if not best:
            return None

        first, *others = best
        for other in others:
            if np.asarray(first.points).tolist() != np.asarray(other.points).tolist():
                raise Failure(f"{self._path}, lines {first.number} and {other.number}: both are for {image}.")
        return first.points

    @staticmethod
    def _parse(line: str) -> tuple[PurePosixPath, np.ndarray | None] | None:
        name, rest = split_path(line)
        if not is_image_name(name):
            return None
        image = PurePosixPath(name.replace("\\", "/"))
        values = _values(rest)
        if len(values) <= 1 + _BOX_NUMBERS:
            return image, None

        # After a lost value, the last ten would start in the box.
        last_cells = _EMPTY_CELL.split(rest)[-1]
        return image, _landmarks(_values(last_cells))


def _shared_folders(listed: PurePosixPath, image: Path) -> int:
    depth = 0
    for ours, theirs in zip(reversed(listed.parent.parts), reversed(image.parent.parts)):
        if ours != theirs:
            break
        depth += 1
    return depth


def _values(text: str) -> list[str]:
    """The cells after a path, with decimal commas as points."""
    if "," not in text:
        return cells(text)
    fields = [field.strip('"') for field in re.split(r"[\s;]+", text)]
    # Between spaces, commas may also join x and y; but then fewer than ten fields hold all the landmarks.
    other_separator = ";" in text or len(fields) >= _LANDMARK_NUMBERS
    if other_separator and all(_NUMBER.fullmatch(field) for field in fields if "," in field):
        return cells(text.replace(",", "."))
    return cells(text)


def _landmarks(values: list[str]) -> np.ndarray:
    """The last ten numbers, as x and y of the eyes, the nose and the mouth's corners."""
    last = values[-_LANDMARK_NUMBERS:]
    if len(last) < _LANDMARK_NUMBERS or not all(map(_NUMBER.fullmatch, last)):
        raise ValueError(values)
    return np.array([value.replace(",", ".") for value in last], float).reshape(5, 2)
