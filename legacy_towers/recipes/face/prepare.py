"""Building face records from one folder per person, or from the legacy list."""

import random
from collections.abc import Iterator
from pathlib import Path

from ... import files
from ...console import note, progress, say
from ...errors import Failure
from ...inputs.image_folders import find_images
from ...inputs.records import write_records
from . import align, class_names
from .lists import Entry, read_entries
from .settings import Preparation


def prepare(flags: Preparation) -> None:
    output = Path(flags.tfrecord_filename or "tfrecord/casia.tfrecord")
    folder = Path(flags.data_dir)
    files.refuse_existing(output)
    if not folder.is_dir():
        raise Failure(f"there is no folder {folder}. Name the images' folder with --data_dir.")

    # Labels depend on who is listed, and not on the order, the seed or which images can be read.
    entries = list(read_entries(Path(flags.list_file), folder) if flags.list_file else _by_folder(folder))
    names = class_names.in_label_order((entry.person for entry in entries), keep_numbers=bool(flags.list_file))

    random.Random(flags.seed).shuffle(entries)
    faces = align.Faces([entry.path for entry in entries], [entry.landmarks for entry in entries], flags)
    faces.sample()
    labels = {name: label for label, name in enumerate(names)}
    rows: Iterator[dict[str, bytes | int]] = (
        {"image_raw": image.tobytes(), "label": labels[entries[index].person]}
        for index, (image,) in faces.usable(_present(entries, str(output)))
    )
    with files.atomic_write(output) as temporary:
        count = write_records(temporary, rows)
        class_names.write_names(output, names)
    say(f"{count} records in {output}; train with --num_classes={len(names)} --num_images_per_epoch={count}")
    note(f"the people's names are in {class_names.names_file(output)}; keep it beside the records")


def _by_folder(folder: Path) -> Iterator[Entry]:
    for path in find_images([folder]):
        if path.parent == folder:
            raise Failure(f"{path} is in no person's folder. Move it into one, or pass --list_file.")
        yield Entry(path, path.relative_to(folder).parts[0])


def _present(entries: list[Entry], label: str) -> Iterator[int]:
    for index, entry in enumerate(progress(entries, label, unit=" faces")):
        if entry.path.exists():
            yield index
        else:
            say(f"File not found: {entry.path}")
