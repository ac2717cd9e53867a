"""Which person each label in a record file stands for. `prepare` leaves the names beside the records."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from ... import files
from ...console import listing
from ...errors import Failure
from ...text import numbered_lines

Names = tuple[str, ...]


def in_label_order(people: Iterable[str], *, keep_numbers: bool) -> Names:
    """Sorted, so that the same people get the same labels. With `keep_numbers`, people called 0 to N-1 keep those."""
    distinct = set(people)
    numbers = tuple(map(str, range(len(distinct))))
    if keep_numbers and distinct == set(numbers):
        return numbers
    return tuple(sorted(distinct))


def names_file(records: Path) -> Path:
    # Without their endings, faces.train and faces.valid would share one file.
    is_usual_ending = records.suffix in (".tfrecord", ".tfrecords")
    return records.with_name(f"{records.stem if is_usual_ending else records.name}.names.txt")


def write_names(records: Path, names: Names) -> None:
    text = "".join(f"{name}\n" for name in names)
    files.write_text(names_file(records), text.encode(errors="backslashreplace").decode())


def names_beside(records: Path) -> Names:
    """The names that `prepare` left, if any. Earlier releases always dropped the records' ending."""
    for path in (names_file(records), records.with_suffix(".names.txt")):
        if path.is_file():
            return tuple(name for _, name in numbered_lines(path))
    return ()


def strangers(names: Names, known: Names) -> list[str]:
    spellings = set(map(_spelling, known))
    return [name for name in names if _spelling(name) not in spellings]


def relabelling(records: Path, classes: Names) -> Sequence[int] | None:
    """The net's class for each label in the records, or None where the labels stand as they are."""
    names = names_beside(records)
    if not names or not classes or names == classes:
        return None
    if unknown := strangers(names, classes):
        raise Failure(
            f"{names_file(records)} names people who are none of this net's classes: {listing(unknown)}. "
            "Use records of the people that it was trained on, or verify pairs with --pairs_file."
        )
    class_of = {_spelling(name): number for number, name in enumerate(classes)}
    return [class_of[_spelling(name)] for name in names]


def _spelling(name: str) -> str:
    """macOS spells an accent in a folder's name with two characters, where a typed list has one."""
    return unicodedata.normalize("NFC", name)
