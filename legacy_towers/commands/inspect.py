"""Describes what lies at a path, and what is wrong with it. It never writes there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..checkpoints import find, layout, matching
from ..checkpoints.read import Checkpoint, read
from ..compare.read import read_curve
from ..console import counted, listing, progress, say
from ..errors import Failure
from ..inputs import idx, images
from ..inputs.lists import Column
from ..inputs.records import Records
from ..recipes import MODELS, recipe_of
from ..recipes.inference import Net, implied_flags
from ..runs import description as run_file
from ..towers import ema
from .command_line import CommandLine

# A description is its lines, and a Failure for each thing that is wrong.
Findings = Iterator[str | Failure]

_MOST_RECORDS_READ = 20_000
_RECORD_ENDINGS = (".tfrecord", ".tfrecords", ".record")


def run(arguments: Sequence[str]) -> None:
    usage = "legacy-towers inspect PATH\nPATH is a checkpoint, run folder or data file. Exits 1 if something is wrong."
    path = Path(CommandLine(arguments, usage=usage, words=(1, 1)).words[0])
    problems = 0
    for finding in _guarded(_describe, path):
        problems += isinstance(finding, Failure)
        say(f"PROBLEM: {finding}" if isinstance(finding, Failure) else finding)
    say(counted(problems, "problem") if problems else "nothing is wrong")
    raise SystemExit(int(problems > 0))


def _guarded(describe: Callable[[Path], Findings], path: Path) -> Findings:
    try:
        yield from describe(path)
    except Failure as failure:
        yield failure


def _describe(path: Path) -> Findings:
    if path.is_dir():
        yield from _folder(path)
    elif find.is_checkpoint(path) or not path.exists() or path.name == "checkpoint":
        yield from _checkpoint(find.candidates(path)[0])
    else:
        with path.open("rb") as file:
            head = file.read(1 << 16)
        if "tfevents" in path.name:
            yield from _curve(path)
        elif head.startswith(idx.UNSIGNED_BYTES) or "ubyte" in path.name:
            yield from _idx(path)
        elif path.suffix in _RECORD_ENDINGS or head.startswith(b"\x1f\x8b") or head[4:8] == bytes(4):
            yield from _records(path)
        elif path.suffix.lower() in images.ENDINGS:
            height, width, _ = images.ImageReader()(path).shape
            yield f"{path}: an image of {width} x {height}"
        else:
            yield from _text(path)


def _folder(folder: Path) -> Findings:
    checkpoints, described = find.in_folder(folder), run_file.read(folder)
    has_curve = any(folder.glob("metrics.jsonl")) or any(folder.glob("*tfevents*"))
    data = sorted(p for p in folder.iterdir() if p.is_file() and ("ubyte" in p.name or p.suffix in _RECORD_ENDINGS))
    if not (checkpoints or described or has_curve or data):
        inside = [p.name for p in sorted(folder.iterdir()) if p.is_dir()]
        raise Failure(
            f"{folder} holds no checkpoint, run or data file." + f" Try its folders: {listing(inside)}." * bool(inside)
        )
    if described:
        model = described.get("model") or "a user's own model"
        yield f"{folder}: a run of {model} on {described.get('towers')} towers, format {described['format_version']}"
    elif checkpoints or has_curve:
        yield f"{folder}: a legacy run folder"
    named = find.named_as_latest(folder)
    if named and named not in [path.name for path in checkpoints]:
        yield Failure(f"the `checkpoint` file names {named}, which is not here.")
    if has_curve:
        yield from _guarded(_curve, folder)
    # Every checkpoint is read through, and the newest whole one is also held against the models.
    fitted = False
    for path in checkpoints:
        findings = list(_guarded(_older_checkpoint if fitted else _checkpoint, path))
        fitted = fitted or isinstance(findings[0], str)
        yield from findings
    for path in data:
        yield from _guarded(_describe, path)


def _older_checkpoint(path: Path) -> Findings:
    yield from _contents(read(path))


def _contents(checkpoint: Checkpoint) -> Findings:
    tensors, form = checkpoint.tensors, "V1" if find.is_v1(checkpoint.path) else "V2"
    values = sum(value.size for value in tensors.values())
    yield f"{checkpoint.path}: a {form} checkpoint at step {checkpoint.step}, {len(tensors)} tensors, {values:,} values"
    if broken := [name for name, v in tensors.items() if v.dtype.kind == "f" and not np.isfinite(v).all()]:
        yield Failure(f"{checkpoint.path} has NaN or infinite values in {listing(sorted(broken))}.")


def _checkpoint(path: Path) -> Findings:
    stored = read(path)
    yield from _contents(stored)
    for kind in map(recipe_of, MODELS):
        checkpoint = replace(stored, tensors=layout.unpack(stored.tensors, kind.checkpoint_policy))
        if (shown := kind.recognise(checkpoint.tensors)) is None:
            continue
        settings = kind.settings_type(**implied_flags(kind, checkpoint))
        mismatch = Net(kind(settings)).mismatch(checkpoint)
        model = " ".join([kind.name, *(f"--{name}={value}" for name, value in shown.items())])
        if mismatch.missing or mismatch.reshaped:
            yield Failure(f"it looks like {model}, but {mismatch}.")
        else:
            yield f"  it fits {model}" + f"; {mismatch}" * bool(mismatch.unused)
        yield from (f"  {remark}" for remark in kind.remarks(checkpoint.tensors))
        break
    else:
        held = listing(sorted(matching.weights_only(stored.tensors)))
        yield f"  it fits none of {', '.join(MODELS)}; it holds {held}"
    extras = stored.tensors.keys() - matching.weights_only(stored.tensors).keys()
    averages = {name for name in extras if ema.is_average(name)}
    yield f"  optimizer slots: {'yes' if extras - averages else 'no'}; EMA weights: {'yes' if averages else 'no'}"


def _records(path: Path) -> Findings:
    raw = Records([path], cache=False)
    first = raw.features(0)
    decoders = {model: decode for model in MODELS if (decode := recipe_of(model).record_decoder(first))}
    yield f"{path}: {counted(len(raw), 'record')}, for {listing(decoders) or 'none of our models'}"
    decode = next(iter(decoders.values()), lambda _features: (np.zeros(1),))
    chosen = np.unique(np.linspace(0, len(raw) - 1, _MOST_RECORDS_READ, dtype=int))
    labels = [decode(raw.features(int(index)))[-1] for index in progress(chosen, "reading", unit=" records")]
    yield f"  every header and {len(chosen)} whole records were checked"
    if not labels[0].ndim:
        yield f"  their labels go from {min(labels)} to {max(labels)}"


def _idx(path: Path) -> Findings:
    values = idx.read_idx(path)
    what = "labels" if values.ndim == 1 else f"images of {' x '.join(map(str, values.shape[1:]))}"
    fits = values.shape[1:] == (28, 28) or (values.ndim == 1 and values.max() < 10)
    yield f"{path}: an IDX file of {len(values)} {what}, {'for' if fits else 'unfit for'} capsnet"


def _curve(path: Path) -> Findings:
    quantity, series = next(iter(read_curve(path).series.items()))
    span = f"in steps {series.steps[0]} to {series.steps[-1]}, from {series.values[0]:.4g} to {series.values[-1]:.4g}"
    yield f"{path}: {len(series.steps)} losses ({quantity}) {span}"


def _text(path: Path) -> Findings:
    column = Column(path)
    with suppress(Failure):
        yield from list(_curve(path))
        return
    if not len(column):
        raise Failure(f"{path} is empty.")
    first = column[int(column.filled.argmax())]
    kind = (
        "images"
        if first.lower().endswith(images.ENDINGS)
        else "labels"
        if first.isdigit() and column[len(column) // 2].isdigit()
        else None
    )
    yield f"{path}: {counted(int(column.filled.sum()), 'line')} of " + (
        f"{kind}, as crnn lists them" if kind else "text"
    )
    if kind == "labels":
        yield f"  it needs a lexicon of at least {column.indices(10**15, 'the lexicon').max() + 1} words"
