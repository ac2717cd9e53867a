"""Which run wrote a checkpoint, and so whose recorded settings apply to it."""

import filecmp
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..checkpoints import find
from ..errors import Failure
from ..text import numbered_lines
from . import description as descriptions
from . import metrics, names
from .checkpoint_store import Ledger
from .description import Description


class Location(NamedTuple):
    """Where a run was told to write, as it was typed then."""

    folder: Path
    prefix: Path


@dataclass(frozen=True)
class Provenance:
    """What is known of the run that wrote a checkpoint.

    Attributes:
        run: Its description. Empty for a legacy checkpoint, and wherever the run is not known.
        ignored: The description that lies beside the checkpoint, if it is another run's.
        remark: What to tell the user: that recorded settings are not used, or are used without proof.
    """

    run: Description = field(default_factory=dict)
    ignored: Description = field(default_factory=dict)
    remark: str = ""


def provenance(checkpoint: Path, locate: Callable[[Description], Location | None], run_folder: Path) -> Provenance:
    """Looks beside the checkpoint, and then in `run_folder`, since a run may save outside its folder.

    `locate` says where a described run saved, or None if it is a run of another model.
    """
    beside = descriptions.read(checkpoint.parent)
    location = locate(beside) if beside else None
    if location:
        original = _original(checkpoint, checkpoint.parent / location.prefix.name)
        if original:
            return _judge(original, checkpoint.parent, beside)

    is_elsewhere = not _is_same_folder(run_folder, checkpoint.parent)
    elsewhere = descriptions.read(run_folder) if is_elsewhere else {}
    location = locate(elsewhere) if elsewhere else None
    if location and _saves_outside_as(checkpoint, location, run_folder):
        return _judge(checkpoint, run_folder, elsewhere)

    if beside:
        return _foreign(checkpoint, checkpoint.parent, beside)
    if Ledger(checkpoint.parent).wrote(checkpoint):
        return Provenance(
            remark=f"the run that wrote {checkpoint} is in another folder, so its recorded settings are not used. "
            "Name that run folder as in training."
        )
    return Provenance()


def is_being_saved(checkpoint: Path) -> bool:
    """Its index is the last file to leave the scratch folder. A resumed run finishes a save that was cut off there."""
    scratch_folders = checkpoint.parent.glob(f"{files.SCRATCH_PREFIX}*")
    return any((scratch / f"{checkpoint.name}.index").exists() for scratch in scratch_folders)


def _original(checkpoint: Path, prefix: Path) -> Path | None:
    """The checkpoint if it is of that series, or else the one of which it is a renamed copy."""
    if find.series_name(checkpoint) == prefix.name:
        return checkpoint
    for other in find.series(prefix):
        # An index holds the checksum of every tensor.
        with suppress(FileNotFoundError):
            if filecmp.cmp(f"{other}.index", f"{checkpoint}.index", shallow=False):
                return other
    return None


def _saves_outside_as(checkpoint: Path, location: Location, run_folder: Path) -> bool:
    if _is_same_folder(location.folder, location.prefix.parent):
        return False
    # The two folders may have moved together, or be seen from another working folder.
    from_run_folder = run_folder / os.path.relpath(location.prefix.parent, location.folder)
    is_there = any(_is_same_folder(place, checkpoint.parent) for place in (location.prefix.parent, from_run_folder))
    return is_there and find.series_name(checkpoint) == location.prefix.name


def _judge(checkpoint: Path, folder: Path, run: Description) -> Provenance:
    """For a checkpoint that has the name and place of this run's."""
    ledger = Ledger(checkpoint.parent)
    # A live run may have pruned it since it was read, and a run prunes only its own.
    if ledger.wrote(checkpoint) or _is_pruned(checkpoint):
        return Provenance(run)
    if checkpoint.name in ledger:
        return _foreign(checkpoint, folder, run)

    described_in = names.description(folder)
    number = find.number_of(checkpoint) or 0
    first_step = next(_logged_steps(folder), None)
    if first_step and number < first_step:
        return Provenance(
            run,
            remark=f"{checkpoint} is older than the run in {described_in}, which went on from step {first_step}; "
            "that run's settings are assumed for it.",
        )

    # Without a ledger, the files were copied or set aside together, unless the run never got so far.
    has_ledger = names.own_checkpoints(checkpoint.parent).exists()
    if has_ledger or (names.metrics(folder).exists() and number not in _logged_steps(folder)):
        return _foreign(checkpoint, folder, run)
    return Provenance(
        run,
        remark=f"nothing shows which run wrote {checkpoint}; the settings in {described_in} are assumed for it.",
    )


def _is_pruned(checkpoint: Path) -> bool:
    return bool(find.missing_files(checkpoint)) or not find.files_of(checkpoint)


def _foreign(checkpoint: Path, folder: Path, run: Description) -> Provenance:
    remark = f"{checkpoint} was not written by the run in {names.description(folder)}, so its settings are not used."
    return Provenance(ignored=run, remark=remark)


def _logged_steps(folder: Path) -> Iterator[int]:
    path = names.metrics(folder)
    with suppress(Failure, FileNotFoundError):
        for row in metrics.read_rows(numbered_lines(path), path):
            yield row.step


def _is_same_folder(a: Path, b: Path) -> bool:
    return os.path.realpath(a) == os.path.realpath(b)
