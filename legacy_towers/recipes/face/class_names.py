"""Which person each of a net's classes stands for. Training saves the names among the run's settings."""

from pathlib import Path
from typing import Any

from ... import files
from ...console import listing, warn
from ...errors import Failure
from . import people
from .people import Names
from .settings import Settings

# The description of the run that wrote the checkpoint in question; empty if there is none.
Run = dict[str, Any]


def for_training(settings: Settings, run: Run) -> Names:
    """A resumed run keeps its classes, however the records number the same people."""
    if settings.class_names:
        return settings.class_names
    records = settings.records
    names = people.names_beside(records)
    trained = _names_of_run(run)
    if not trained:
        return names
    if not names:
        return trained if _trained_on(run, records) else ()
    if unknown := people.strangers(names, trained):
        warn(f"{records} holds people who are new to this run: {listing(unknown)}. Its labels replace the run's.")
        return names
    return trained


def for_evaluation(settings: Settings, checkpoint: Path, run: Run) -> Names:
    """The net's classes, or none if the records' labels are to be taken as they are."""
    records = settings.records
    if _trained_on(run, records) and not settings.class_names:
        return ()
    trained = settings.class_names or _names_of_run(run)
    if not trained and people.names_beside(records) and _records_replaced(run):
        raise _unknown_people(settings, checkpoint)
    if bool(trained) != bool(people.names_beside(records)) and records.is_file():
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
    names = people.names_beside(settings.records)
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


def _unknown_people(settings: Settings, checkpoint: Path) -> Failure:
    records = settings.records
    return Failure(
        f"{checkpoint} was trained on other records than {records}, which may number the people otherwise. "
        f"Give its people in label order with --class_names, or move {people.names_file(records)} away "
        "to use the labels as plain numbers."
    )


def _names_of_run(run: Run) -> Names:
    """The names that a run was trained with, or none if that cannot be known."""
    if not run:
        return ()
    if saved := run["flags"].get("class_names"):
        return tuple(saved)
    return () if _records_replaced(run) else people.names_beside(_training_records(run))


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
