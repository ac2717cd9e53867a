"""Which person each label in a record file, and each of a net's classes, stands for.

`prepare` leaves the names beside the records, and training saves them among the run's settings.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ... import files
from ...console import listing, warn
from ...errors import Failure
from ...text import numbered_lines
from .settings import Settings

Names = tuple[str, ...]
# The description of the run that wrote the checkpoint in question; empty if there is none.
Run = dict[str, Any]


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


def for_training(settings: Settings, run: Run) -> Names:
    """A resumed run keeps its classes, however the records number the same people."""
    if settings.class_names:
        return settings.class_names
    records = settings.records
    names = names_beside(records)
    trained = _names_of_run(run)
    if not trained:
        return names
    if not names:
        return trained if _trained_on(run, records) else ()
    if unknown := strangers(names, trained):
        warn(f"{records} holds people who are new to this run: {listing(unknown)}. Its labels replace the run's.")
        return names
    return trained


def for_evaluation(settings: Settings, checkpoint: Path, run: Run) -> Names:
    """The net's classes, or none if the records' labels are to be taken as they are."""
    records = settings.records
    if _trained_on(run, records) and not settings.class_names:
        return ()
    trained = settings.class_names or _names_of_run(run)
    if not trained and names_beside(records) and _records_replaced(run):
        raise _unknown_people(settings, checkpoint)
    if bool(trained) != bool(names_beside(records)) and records.is_file():
        warn(
            f"{records if trained else checkpoint} comes without the people's names, so nothing shows that "
            "the records and the net number them alike."
        )
    return trained


def for_prediction(settings: Settings) -> Names:
    """One for each class, or none."""
    count = settings.num_classes
    if saved := settings.class_names:
        spare_classes = map(str, range(len(saved), count))
        return (*saved, *spare_classes)[:count]
    names = names_beside(settings.records)
    return names if len(names) == count else ()


def refuse_borrowed(settings: Settings, checkpoint: Path, run: Run) -> None:
    """A run that saved no names borrows those beside the records, which must be the ones it was trained with."""
    records = settings.records
    if settings.class_names or not for_prediction(settings) or not records.is_file():
        return
    if "data" not in run or _trained_on(run, records):
        return
    if _names_of_run(run) != for_prediction(settings):
        raise _unknown_people(settings, checkpoint)


def _spelling(name: str) -> str:
    """macOS spells an accent in a folder's name with two characters, where a typed list has one."""
    return unicodedata.normalize("NFC", name)


def _unknown_people(settings: Settings, checkpoint: Path) -> Failure:
    records = settings.records
    return Failure(
        f"{checkpoint} was trained on other records than {records}, which may number the people otherwise. "
        f"Give its people in label order with --class_names, or move {names_file(records)} away "
        "to use the labels as plain numbers."
    )


def _names_of_run(run: Run) -> Names:
    """The names that a run was trained with, or none if that cannot be known."""
    if not run:
        return ()
    if saved := run["flags"].get("class_names"):
        return tuple(saved)
    return () if _records_replaced(run) else names_beside(_training_records(run))


def _records_replaced(run: Run) -> bool:
    """Whether the training records were made anew, and their names with them."""
    if not run:
        return False
    records = _training_records(run)
    return records.is_file() and not _trained_on(run, records)


def _training_records(run: Run) -> Path:
    flags = {name: value for name, value in run["flags"].items() if name in ("dataset", "tfrecord_filename")}
    return Settings(**flags).records


def _trained_on(run: Run, records: Path) -> bool:
    return records.is_file() and run.get("data", {}).get("fingerprint") == files.fingerprint(records)
