"""predict: a model's answers for image files."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import files, runtime
from ..console import note, say
from ..errors import Failure, UsageError
from ..flags import flag
from ..inference.old_graph.settings import GRAPH
from ..inference.report import as_csv, one_line, printable
from ..recipes.settings import Weights
from . import predict_graph
from .sources import RecipeSource, Source
from .usage import example_for, take_model

_ANSWER = ("label", "confidence")

Row = dict[str, object]


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    format: str = flag("text", "How to print the answers.", choices=("text", "csv", "json"))
    outputs: tuple[str, ...] = flag((), "With --format=json, more of the model's outputs, such as scores.")
    embeddings: str | None = flag(None, "Write each image's embedding to this .npz file.", path=True)


def run(arguments: Sequence[str]) -> None:
    if list(arguments[:1]) == [GRAPH]:
        predict_graph.run(arguments[1:])
    else:
        spec, arguments = take_model("predict", arguments)
        run_for(RecipeSource(spec), arguments)


def run_for(source: Source, arguments: Sequence[str]) -> None:
    command = source.command("predict")
    usage = f"{command} FILE_OR_FOLDER... [FLAGS]\nPrints the model's answer for each image."
    line = source.parse(arguments, Output, usage=usage, example=example_for(command, "predict"), words=(1, math.inf))
    output = source.own_flags(line.values, Output)
    if output.outputs and output.format != "json":
        raise UsageError("--outputs needs --format=json.")
    if output.embeddings and not output.embeddings.endswith(".npz"):
        raise UsageError(f"--embeddings must name an .npz file, not {output.embeddings}.")

    runtime.start_tensorflow()
    from ..inference.evaluation import predict_all
    from ..inputs.image_folders import find_images

    paths = find_images(line.words)
    trained = source.load(line.values)
    images = trained.image_files(paths)
    images.sample()

    rows: list[Row] = []
    embeddings: list[np.ndarray] = []
    with trained.open(images) as model:
        printed = _outputs_to_print(model.outputs, output)
        fetched = [*printed, "embedding"] if output.embeddings else printed
        for indices, _, values in predict_all(model, images, fetched):
            for number, index in enumerate(indices):
                answer = {name: values[name][number].tolist() for name in printed}
                rows.append({"file": printable(paths[index])} | answer)
            if output.embeddings:
                embeddings.extend(values["embedding"])

    _WRITERS[output.format](rows)
    if output.embeddings:
        _write_embeddings(Path(output.embeddings), rows, embeddings)
    if len(rows) < len(paths):
        raise Failure(f"{len(paths) - len(rows)} of {len(paths)} images could not be read; they are named above.")


def _outputs_to_print(available: Sequence[str], output: Output) -> list[str]:
    """A model without labels answers with what was asked for alone."""
    names = [name for name in _ANSWER if name in available] + list(output.outputs)
    if not names and not output.embeddings:
        raise UsageError(f"this model has no labels. Pass --format=json --outputs={','.join(available)}.")
    return names


def _write_text(rows: Sequence[Row]) -> None:
    for row in rows:
        cells = [f"{value:.4f}" if isinstance(value, float) else one_line(str(value)) for value in row.values()]
        say("\t".join(cells))


def _write_csv(rows: Sequence[Row]) -> None:
    table = as_csv(list(rows[0]), (list(row.values()) for row in rows))
    say(table.removesuffix("\n"))


def _write_json(rows: Sequence[Row]) -> None:
    say(json.dumps(rows, indent=1))


def _write_embeddings(path: Path, rows: Sequence[Row], embeddings: Sequence[np.ndarray]) -> None:
    names = np.array([row["file"] for row in rows])
    with files.writing(path), files.atomic_write(path) as temporary:
        np.savez(temporary, files=names, embeddings=np.stack(embeddings))
    note(f"wrote {len(names)} embeddings to {path}")


_WRITERS = {"text": _write_text, "csv": _write_csv, "json": _write_json}
