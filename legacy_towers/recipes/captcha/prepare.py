"""Drawing captchas, and turning folders of them into records."""

import os
import random
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ... import files
from ...console import counted, listing, note, progress, say
from ...errors import Failure, UsageError, require
from ...inputs.image_folders import find_images
from ...inputs.images import ImageFiles
from ...inputs.records import write_records
from . import data
from .settings import Folders, Format, Generation, Preparation


def prepare(flags: Preparation) -> None:
    if flags.generate:
        files.refuse_existing(*(records for _, records in _conversions(flags)))
        generate(flags)
    convert(flags)


def generate(flags: Generation) -> None:
    library = require("captcha.image", "captcha")
    drawer = library.ImageCaptcha(flags.image_width, flags.image_height, font_sizes=(40,))
    # The package had no gaps when the original was written. Its setting is the chance of having none.
    drawer.word_space_probability = 1 - flags.gap_probability
    characters = _characters_to_draw(flags)

    wanted = {flags.train_dir: flags.train_count, flags.valid_dir: flags.valid_count, flags.test_dir: flags.test_count}
    counts = {Path(folder): count for folder, count in wanted.items() if folder}
    for folder in counts:
        if folder.exists() and not folder.is_dir():
            raise Failure(f"{folder} is not a folder. Move it away, or name another output.")

    # Everything is drawn before anything is moved into place.
    texts = random.Random(flags.seed)
    with ExitStack() as stack:
        drawn = {}
        for folder, count in counts.items():
            drawn[folder] = stack.enter_context(files.scratch_folder(folder if folder.is_dir() else folder.parent))
            for number in progress(range(count), str(folder), unit=" images"):
                text = "".join(texts.sample(characters, flags.string_length))
                name = f"{text}_num{number}.png"
                with files.writing(folder / name):
                    drawer.write(text, str(drawn[folder] / name))
        for folder, scratch in drawn.items():
            _add_images(scratch, folder)
            say(f"{counts[folder]} captchas in {folder}")


def _characters_to_draw(flags: Generation) -> list[str]:
    """By default the capitals, as in the legacy generator, if the alphabet has enough of them."""
    capitals = [character for character in flags.alphabet if character.isupper()]
    characters = capitals if len(capitals) >= flags.string_length else list(flags.alphabet)
    if flags.characters:
        characters = list(flags.characters)
        unknown = sorted(set(characters) - set(flags.alphabet))
        if unknown:
            raise UsageError(f"--characters has {listing(map(repr, unknown))}, which --alphabet lacks.")
    if len(characters) < flags.string_length or set(characters) & set("_/."):
        raise UsageError("--alphabet needs --string_length characters to draw from, and none of _ / .")
    return characters


def _add_images(scratch: Path, folder: Path) -> None:
    """The original ships sample images in these folders, so what is there stays."""
    folder.mkdir(exist_ok=True)
    present = set(os.listdir(folder))
    for image in scratch.iterdir():
        if image.name not in present:
            image.rename(folder / image.name)
    kept = [name for name in present if not name.startswith(".")]
    if kept:
        note(f"{folder} already held {counted(len(kept), 'file')}; none was changed or removed")


def convert(flags: Folders) -> None:
    if not Path(flags.train_dir).is_dir():
        raise Failure(
            f"there is no folder {flags.train_dir}. Name yours with --train_dir, "
            "or pass --generate to `legacy-towers prepare captcha`."
        )
    sources = {records: _checked(find_images([folder]), flags) for folder, records in _conversions(flags)}
    files.refuse_existing(*sources)

    # Both files appear, or neither.
    with ExitStack() as outputs:
        counts = {}
        for records, paths in sources.items():
            temporary = outputs.enter_context(files.atomic_write(records))
            with files.writing(records):
                counts[records] = write_records(temporary, _rows(paths, flags))
    for records, count in counts.items():
        say(f"{count} records in {records}")


def _conversions(flags: Folders) -> list[tuple[str, Path]]:
    pairs = [(flags.train_dir, flags.train_file), (flags.valid_dir, flags.valid_file)]
    return [(folder, Path(records)) for folder, records in pairs if folder]


def _checked(paths: list[Path], form: Format) -> list[Path]:
    _refuse_several_lengths(paths)
    for path in paths:
        label = data.label_of(path)
        if len(label) != form.string_length:
            raise Failure(
                f"{path}: its label {label!r} has {len(label)} characters, and --string_length is {form.string_length}."
            )
        if unknown := sorted(set(label) - set(form.alphabet)):
            raise Failure(f"{path}: its label has {listing(map(repr, unknown))}, which --alphabet lacks.")
    return paths


def _refuse_several_lengths(paths: list[Path]) -> None:
    """One stray name is a mistake to point at. Many mean a set that only the CRNN can learn."""
    labels = [data.label_of(path) for path in paths]
    lengths = Counter(map(len, labels))
    usual, count = lengths.most_common(1)[0]
    if len(labels) - count < 2:
        return
    odd = next(path for path, label in zip(paths, labels) if len(label) != usual)
    folder = shlex.quote(os.path.commonpath([path.parent for path in paths]) or ".")
    alphabet = shlex.quote("".join(sorted(set("".join(labels)))))
    raise Failure(
        f"the labels have {min(lengths)} to {max(lengths)} characters, as in {odd}, and this net reads one length. "
        f"The CRNN reads any: run `legacy-towers prepare crnn --image_folder={folder} --alphabet={alphabet}`, "
        f"then `legacy-towers train crnn --img_path_prefix={folder} --alphabet={alphabet} --variant=paper`."
    )


def _rows(paths: list[Path], form: Format) -> Iterator[dict[str, bytes | int]]:
    one_hot = np.eye(len(form.alphabet), dtype=np.uint8)
    images = ImageFiles(paths, lambda rgb: data.preprocess(rgb, form), exif_orientation=data.EXIF_ORIENTATION)
    for (index,), (image,) in images.in_batches(1):
        classes = [form.alphabet.index(character) for character in data.label_of(paths[index])]
        yield {
            "height": form.image_height,
            "width": form.image_width,
            "image_raw": image.astype("<i2").tobytes(),
            "label_raw": one_hot[classes].tobytes(),
        }
