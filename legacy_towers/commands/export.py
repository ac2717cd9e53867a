"""export: a checkpoint as a SavedModel, or as an ONNX or TFLite file."""

from collections.abc import Sequence
from dataclasses import dataclass

from .. import files, runtime
from ..console import say
from ..errors import UsageError
from ..flags import flag
from ..recipes.settings import Weights
from .sources import RecipeSource, Source
from .usage import take_model

_ENDINGS = ("onnx", "tflite")
_USAGE = """{command} PATH [FLAGS]
PATH is a folder, or a file that ends in .onnx or .tflite."""


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    format: str = flag("saved_model", "What to write.", choices=("saved_model", *_ENDINGS))
    model_version: int | None = flag(None, "Write into PATH/N, as TensorFlow Serving expects.", at_least=0)


def run(arguments: Sequence[str]) -> None:
    spec, arguments = take_model("export", arguments)
    run_for(RecipeSource(spec), arguments)


def run_for(source: Source, arguments: Sequence[str]) -> None:
    line = source.parse(arguments, Output, usage=_USAGE.format(command=source.command("export")), words=(1, 1))
    output = source.own_flags(line.values, Output)
    named = files.local_path(line.words[0], "PATH")
    ending = named.suffix.removeprefix(".").lower()
    if ending in _ENDINGS and ending != output.format:
        raise UsageError(f"{named} would not be what its name says. Pass --format={ending}, or name it otherwise.")

    runtime.start_tensorflow()
    from ..inference.export import destination, export

    path = destination(named, output.format, output.model_version)
    with source.load(line.values).open() as model:
        say(export(model, path, output.format))
