"""Turning annotations into the CRNN's three lists."""

import random
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ... import files
from ...console import progress, say, warn
from ...errors import Failure
from ...inputs.image_folders import find_images
from ...inputs.lists import Column
from ...inputs.tables import unquoted
from . import ctc
from .annotations import Annotation, read_annotations
from .settings import Lists, Preparation

_MOST_LINES_NAMED = 5


def prepare(flags: Preparation) -> None:
    outputs = [Path(path) for path in (flags.img_list_file, flags.label_list_file, flags.lexicon_file)]
    files.refuse_existing(*outputs)
    source_lexicon = None
    if flags.annotation_lexicon:
        source_lexicon = list(Column(Path(flags.annotation_lexicon), keep=flags.alphabet))

    sources = {
        file: read_annotations(file, source_lexicon, flags.alphabet, flags.first_index)
        for file in map(Path, flags.annotations)
    }
    if flags.image_folder:
        sources[Path(flags.image_folder)] = _from_file_names(Path(flags.image_folder))

    # Words are numbered in order of first appearance.
    numbers: dict[str, int] = {}
    count = 0
    with ExitStack() as stack:
        temporaries = [stack.enter_context(files.atomic_write(path)) for path in outputs]
        images, labels, lexicon = [stack.enter_context(path.open("w", encoding="utf-8")) for path in temporaries]
        for source, annotations in sources.items():
            for _, path, word in _usable_annotations(source, annotations, flags):
                if word not in numbers:
                    numbers[word] = len(numbers)
                    lexicon.write(f"{_as_cell(word)}\n")
                images.write(f"{path}\n")
                labels.write(f"{numbers[word]}\n")
                count += 1
    say(f"{count} images of {len(numbers)} words in {', '.join(map(str, outputs))}")


def _from_file_names(folder: Path) -> Iterator[Annotation]:
    """Shuffled, since the split goes by the order of the list and the names sort by their words."""
    paths = find_images([folder])
    random.Random(0).shuffle(paths)
    return (Annotation(0, str(path.relative_to(folder)), path.stem.split("_")[0]) for path in paths)


def _as_cell(word: str) -> str:
    """A word that is itself in quotes needs a second pair, or it would lose them when it is read."""
    return word if unquoted(word) == word else '"' + word.replace('"', '""') + '"'


def _as_in(alphabet: str, word: str) -> str:
    """In the alphabet's case, and with its accents: macOS spells one with two characters."""
    word = ctc.in_case_of(alphabet, word)
    composed = unicodedata.normalize("NFC", word)
    return word if composed == word or set(word) <= set(alphabet) else composed


def _usable_annotations(file: Path, annotations: Iterator[Annotation], flags: Lists) -> Iterator[Annotation]:
    """Leaves out the lines whose word cannot be a label, counts them, and names the first few."""
    alphabet = flags.alphabet
    good_words = set()
    named: list[str] = []
    left_out = 0
    total = 0
    for annotation in progress(annotations, str(file), unit=" lines"):
        total += 1
        annotation = annotation._replace(word=_as_in(alphabet, annotation.word))
        fault = None if annotation.word in good_words else ctc.fault_in(annotation.word, alphabet, flags.frames)
        if fault is None:
            good_words.add(annotation.word)
            yield annotation
            continue
        left_out += 1
        if len(named) < _MOST_LINES_NAMED:
            where = f"{file}, line {annotation.line}" if annotation.line else file / annotation.path
            named.append(f"{where}: {fault}.")

    if left_out == total:
        raise Failure(f"{named[0]} No line of this file has a word that can be used.")
    for message in named:
        warn(f"{message} Left out.")
    if left_out:
        warn(f"left out {left_out} of {total} lines of {file}, whose words cannot be labels.")
