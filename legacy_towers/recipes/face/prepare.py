"""Building face records from a folder a person, or from the legacy list."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import files
from ...commands.command_line import CommandLine
from ...console import progress, say
from ...errors import Failure
from ...flags import Flags, flag
from ...inputs.images import find_images
from ...inputs.lists import listed_path
from ...inputs.records import write_records
from ...text import numbered_lines
from . import align, data

_BOX_AND_LANDMARKS = 14


@dataclass(frozen=True, kw_only=True)
class Preparation(Flags):
    data_dir: str = flag("dataset/casia/", "The images: a folder a person, or where the list's paths start.")
    list_file: str | None = flag(None, "Lines of path, label, box and landmarks; txt/casia.txt for make_tfrecords.py.")
    tfrecord_filename: str | None = flag(
        None, "The output; tfrecord/casia.tfrecord, or ./casia.tfrecord for that script."
    )
    seed: int = flag(0, "Fixes the records' order.", at_least=0)


class _Entry(NamedTuple):
    path: Path
    person: str
    landmarks: np.ndarray | None = None


def legacy_command(arguments: Sequence[str], usage: str) -> None:
    line = CommandLine(arguments, Preparation, usage=usage)
    prepare(line.settings(Preparation, list_file="txt/casia.txt", tfrecord_filename="./casia.tfrecord"))


def prepare(flags: Preparation) -> None:
    output, folder = Path(flags.tfrecord_filename or "tfrecord/casia.tfrecord"), Path(flags.data_dir)
    files.refuse_existing(output)
    if not folder.is_dir():
        raise Failure(f"there is no folder {folder}. Name the images' folder with --data_dir.")
    entries = list(_listed(Path(flags.list_file), folder) if flags.list_file else _by_folder(folder))
    # Folders are numbered by name, so that a held-out set of the same people gets the same labels.
    people = [] if flags.list_file else sorted({entry.person for entry in entries})
    labels = {person: label for label, person in enumerate(people)}
    random.Random(flags.seed).shuffle(entries)
    faces = align.Faces([entry.path for entry in entries], [entry.landmarks for entry in entries])
    faces.sample()

    def present() -> Iterator[int]:
        for index, entry in enumerate(progress(entries, str(output), unit=" faces")):
            if entry.path.exists():
                yield index
            else:
                say(f"File not found: {entry.path}")

    rows: Iterator[dict[str, bytes | int]] = (
        {"image_raw": image.tobytes(), "label": labels.setdefault(entries[index].person, len(labels))}
        for index, (image,) in faces.usable(present())
    )
    with files.atomic_write(output) as temporary:
        count = write_records(temporary, rows)
        names = "".join(f"{person}\n" for person in labels)
        files.write_text(data.names_file(output), names.encode(errors="backslashreplace").decode())
    say(f"{count} records in {output}; train with --num_classes={len(labels)} --num_images_per_epoch={count}")


def _by_folder(folder: Path) -> Iterator[_Entry]:
    for path in find_images([folder]):
        if path.parent == folder:
            raise Failure(f"{path} is in no person's folder. Move it into one, or pass --list_file.")
        yield _Entry(path, path.relative_to(folder).parts[0])


def _listed(list_file: Path, folder: Path) -> Iterator[_Entry]:
    for number, line in numbered_lines(list_file):
        path, words = align.split_line(line)
        if not path.strip(",;"):
            continue
        landmarks = align.landmarks_in(words[1:])
        if len(words) not in (1, 5) and (landmarks is None or len(words) not in (11, 1 + _BOX_AND_LANDMARKS)):
            raise Failure(
                f"{list_file}, line {number}: expected a path and a label, then optionally 4 box numbers "
                f"and 10 landmark numbers; found {line[:80]!r}."
            )
        yield _Entry(listed_path(folder, path), words[0], landmarks)
