"""Finding the image files in folders."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..console import counted, listing, note, warn
from ..errors import Failure
from ..files import local_path

ENDINGS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif"),
    *(".webp", ".tif", ".tiff", ".pgm", ".ppm", ".pbm", ".pnm"),
)


def find_images(places: Iterable[str | Path]) -> list[Path]:
    """The files named, and the images in the folders named."""
    found = []
    for place in map(local_path, places):
        if not place.exists():
            raise Failure(f"there is no file or folder {place}.")
        inside = _images_under(place) if place.is_dir() else [place]
        if not inside:
            raise Failure(f"{place} holds no images ({', '.join(ENDINGS)}).")
        found += inside
    return found


def _images_under(folder: Path) -> list[Path]:
    """The images in a folder and below, sorted by name."""
    images = []
    skipped = []
    for path in sorted(_files_under(folder)):
        if path.suffix.lower() in ENDINGS:
            images.append(path)
        else:
            skipped.append(path)
    if skipped:
        note(f"skipped {counted(len(skipped), 'file')} in {folder} without an image's ending: {listing(skipped, 3)}")
    return images


def _files_under(top: Path) -> Iterator[Path]:
    """Follows links, and enters each folder once. Hidden files, such as macOS's `._x.jpg`, do not count."""
    # A link to a folder above would bring in all that lies beside this one.
    entered = set(top.resolve().parents)
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        if folder.resolve() in entered:
            note(f"skipped {folder}: it leads back to {folder.resolve()}")
            continue
        entered.add(folder.resolve())

        for path in _visible_entries(folder):
            if not path.is_dir():
                yield path
            elif path.is_symlink():
                # Links go last, so that a folder is listed under its real name if it has one here.
                waiting.append(path)
            else:
                waiting.appendleft(path)


def _visible_entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except PermissionError as error:
        warn(f"skipped {folder}: {error.strerror}.")
        return []
