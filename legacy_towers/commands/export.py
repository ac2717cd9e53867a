"""export: a checkpoint as a SavedModel, or as an ONNX or TFLite file."""

from collections.abc import Sequence
from dataclasses import dataclass

from .. import files
from ..console import say
from ..flags import flag
from ..inference.export import destination, export
from ..inference.formats import FORMATS
from ..recipes.settings import Weights
from .sources import RecipeSource, Source
from .usage import take_model

_USAGE = """{command} PATH [FLAGS]
PATH is a folder, or a file that ends in .onnx or .tflite."""


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    format: str = flag("saved_model", "What to write.", choices=("saved_model", *FORMATS))
    model_version: int | None = flag(None, "Write into PATH/N, as TensorFlow Serving expects.", at_least=0)


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("export", arguments)
    run_for(RecipeSource(kind), arguments)


def run_for(source: Source, arguments: Sequence[str]) -> None:
    line = source.parse(arguments, Output, usage=_USAGE.format(command=source.command("export")), words=(1, 1))
    output = source.own_flags(line.values, Output)
    path = destination(files.local_path(line.words[0], "PATH"), output.format, output.model_version)

    with source.load(line.values).open() as model:
        say(export(model, path, output.format))
