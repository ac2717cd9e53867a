"""Describing one file: records, IDX arrays, an image, a loss curve or a list."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from ...compare.read import NoLossTag, read_curve
from ...console import counted, listing, progress
from ...errors import Failure
from ...inputs import idx, images
from ...inputs.image_folders import ENDINGS
from ...inputs.lists import Column
from ...inputs.records import Records
from ...recipes import MODELS, recipe_of
from ...runs import names
from .findings import Findings, next_step

_MOST_RECORDS_READ = 20_000
_RECORD_ENDINGS = (".tfrecord", ".tfrecords", ".record")
_GZIP_MAGIC = b"\x1f\x8b"
_ANY_INDEX = 10**15


def is_named_like_data(path: Path) -> bool:
    return "ubyte" in path.name or path.suffix in _RECORD_ENDINGS


def describe_file(path: Path) -> Findings:
    with path.open("rb") as file:
        head = file.read(8)
    # A record starts with its length in 64 bits, of which the upper half is zero.
    starts_like_records = head.startswith(_GZIP_MAGIC) or head[4:] == bytes(4)

    if names.is_event_file(path):
        yield from describe_curve(path)
    elif head.startswith(idx.UNSIGNED_BYTES) or "ubyte" in path.name:
        yield from _idx(path)
    elif path.suffix in _RECORD_ENDINGS or starts_like_records:
        yield from _records(path)
    elif path.suffix.lower() in ENDINGS:
        height, width, _ = images.ImageReader()(path).shape
        yield f"{path}: an image of {width} x {height}"
    else:
        yield from _text(path)


def describe_curve(path: Path) -> Findings:
    try:
        curve = read_curve(path)
    except NoLossTag as no_loss:
        # Nothing is wrong with such a file: its script had other tags, or has not logged a step yet.
        yield f"{path}: TensorBoard events"
        yield f"  for `legacy-towers compare`: {no_loss}"
        return

    quantity, series = next(iter(curve.series.items()))
    steps = f"steps {series.steps[0]} to {series.steps[-1]}"
    values = f"from {series.values[0]:.4g} to {series.values[-1]:.4g}"
    yield f"{path}: {len(series.steps)} losses ({quantity}) in {steps}, {values}"
    yield next_step("compare them with another run's", "compare", path, "OTHER")


def _records(path: Path) -> Findings:
    records = Records([path], cache=False)
    first = records.features(0)
    offers = {model: recipe_of(model).record_decoder(first) for model in MODELS}
    decoders = {model: decoder for model, decoder in offers.items() if decoder}
    yield f"{path}: {counted(len(records), 'record')}, for {listing(decoders) or 'none of our models'}"

    decode = next(iter(decoders.values()), None)
    chosen = np.unique(np.linspace(0, len(records) - 1, _MOST_RECORDS_READ, dtype=int))
    labels = []
    for index in progress(chosen, "reading", unit=" records"):
        features = records.features(int(index))
        if decode:
            labels.append(decode(features)[-1])
    yield f"  every header and {len(chosen)} whole records were checked"
    if labels and not labels[0].ndim:
        yield f"  their labels go from {min(labels)} to {max(labels)}"


def _idx(path: Path) -> Findings:
    values = idx.read_idx(path)
    size = " x ".join(map(str, values.shape[1:]))
    contents = "labels" if values.ndim == 1 else f"images of {size}"

    parts = [f"{path}: an IDX file of {len(values)} {contents}"]
    for model in MODELS:
        fits = recipe_of(model).fits_idx(values)
        if fits is not None:
            parts.append(f"for {model}" if fits else f"unfit for {model}")
    yield ", ".join(parts)


def _text(path: Path) -> Findings:
    column = Column(path)
    with suppress(Failure):
        yield from list(describe_curve(path))
        return
    if not len(column):
        raise Failure(f"{path} is empty.")

    lines = counted(int(column.filled.sum()), "line")
    readers = listing(model for model in MODELS if recipe_of(model).reads_lists)
    first = column[int(column.filled.argmax())]
    middle = column[len(column) // 2]
    if first.lower().endswith(ENDINGS):
        yield f"{path}: {lines} of images, as {readers} lists them"
    elif first.isdigit() and middle.isdigit():
        yield f"{path}: {lines} of labels, as {readers} lists them"
        largest = column.indices(_ANY_INDEX, "the lexicon").max()
        yield f"  it needs a lexicon of at least {largest + 1} words"
    else:
        yield f"{path}: {lines} of text"
