"""predict graph: an old graph's outputs for arrays or image files."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import files, runtime
from ..console import counted, note, say
from ..errors import Failure, UsageError
from ..flags import flag
from ..inference.old_graph.settings import GRAPH, GraphFlags
from ..inference.report import as_csv, one_line, printable
from ..recipes.settings import Weights
from .command_line import CommandLine
from .sources import graph_place

if TYPE_CHECKING:
    from ..inference.model import InferenceModel

_EXAMPLE = "legacy-towers predict graph cat.jpg --checkpoint=frozen.pb --input_tensor=input --output_tensors=scores"
_USAGE = f"""legacy-towers predict {GRAPH} FILE_OR_FOLDER... --checkpoint=PATH [FLAGS]
A file is an image, or a .npy or .npz file with a batch of inputs as the net takes them."""
_ARRAY_ENDINGS = (".npy", ".npz")


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    format: str = flag("text", "How to print the outputs.", choices=("text", "csv", "json"))
    save: str | None = flag(None, "Write the outputs to this .npz file, and do not print them.", path=True)


class _Answer(NamedTuple):
    """For one input: an image, or a row of an array file."""

    file: str
    row: int
    outputs: dict[str, np.ndarray]


def run(arguments: Sequence[str]) -> None:
    line = CommandLine(arguments, Output, GraphFlags, usage=_USAGE, example=_EXAMPLE, words=(1, math.inf))
    output = line.settings(Output)
    flags = line.settings(GraphFlags)
    place = graph_place(output)
    if output.save and not output.save.endswith(".npz"):
        raise UsageError(f"--save must name an .npz file, not {output.save}.")
    if output.save:
        files.refuse_existing(Path(output.save))

    runtime.start_tensorflow()
    from ..inference.old_graph.model import open_graph
    from ..inputs.image_folders import find_images

    paths = find_images(line.words)
    arrays = [path for path in paths if path.suffix.lower() in _ARRAY_ENDINGS]
    images = [path for path in paths if path.suffix.lower() not in _ARRAY_ENDINGS]
    if arrays and not images and flags.describes_images:
        raise UsageError("--resize, --pixel_mean, --pixel_std and --bgr are for image files. Arrays go in as they are.")

    with open_graph(place, flags, ema=output.ema, takes_images=bool(images)) as model:
        answers = [answer for path in arrays for answer in _for_array(model, path, flags.input_tensor)]
        for_images = list(_for_images(model, images)) if images else []

    if output.save:
        _save(answers + for_images, Path(output.save))
    else:
        _WRITERS[output.format](answers + for_images)
    if len(for_images) < len(images):
        unread = len(images) - len(for_images)
        raise Failure(f"{unread} of {len(images)} images could not be read; they are named above.")


def _for_array(model: "InferenceModel", path: Path, input_name: str | None) -> Iterator[_Answer]:
    from ..inference.old_graph.arrays import read_batch

    batch = read_batch(path, model.net.inputs.shape, input_name)
    try:
        outputs = model.predict(batch, preprocessed=True)
    except Failure as failure:
        raise Failure(f"{path}: {failure}") from None
    for row in range(len(batch)):
        yield _Answer(printable(path), row, {name: values[row] for name, values in outputs.items()})


def _for_images(model: "InferenceModel", paths: Sequence[Path]) -> Iterator[_Answer]:
    from ..inference.evaluation import predict_all
    from ..inputs.images import ImageFiles

    assert model.inference.preprocess
    images = ImageFiles(paths, model.inference.preprocess)
    images.sample()
    for indices, _, outputs in predict_all(model, images, model.outputs):
        for number, index in enumerate(indices):
            yield _Answer(printable(paths[index]), 0, {name: values[number] for name, values in outputs.items()})


def _write_text(answers: Sequence[_Answer]) -> None:
    for file, row, outputs in answers:
        cells = [f"{name}={','.join(map(str, np.ravel(values)))}" for name, values in outputs.items()]
        say("\t".join(map(one_line, [file, str(row), *cells])))


def _write_csv(answers: Sequence[_Answer]) -> None:
    _refuse_unequal_shapes(answers)
    columns = []
    for name, values in answers[0].outputs.items():
        columns += [f"{name}{list(index) or ''}" for index in np.ndindex(values.shape)]
    rows = [
        [file, row, *(x for values in outputs.values() for x in np.ravel(values).tolist())]
        for file, row, outputs in answers
    ]
    say(as_csv(["file", "row", *columns], rows).removesuffix("\n"))


def _write_json(answers: Sequence[_Answer]) -> None:
    rows = []
    for file, row, outputs in answers:
        rows.append(
            json.dumps({"file": file, "row": row} | {name: values.tolist() for name, values in outputs.items()})
        )
    say("[" + ",\n ".join(rows) + "]")


def _save(answers: Sequence[_Answer], path: Path) -> None:
    from ..inference.weights import write_npz

    _refuse_unequal_shapes(answers)
    arrays = {"file": np.array([answer.file for answer in answers])}
    arrays |= {name: np.stack([answer.outputs[name] for answer in answers]) for name in answers[0].outputs}
    with files.writing(path), files.atomic_write(path) as temporary:
        write_npz(temporary, arrays)
    note(f"wrote the outputs for {counted(len(answers), 'input')} to {path}")


def _refuse_unequal_shapes(answers: Sequence[_Answer]) -> None:
    if len({tuple(map(np.shape, answer.outputs.values())) for answer in answers}) > 1:
        raise Failure("the outputs differ in shape from one input to another. Print them with --format=json.")


_WRITERS = {"text": _write_text, "csv": _write_csv, "json": _write_json}
