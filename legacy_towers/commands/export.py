"""export: a checkpoint as a SavedModel, as an ONNX or TFLite file, or as its weights alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import files, runtime
from ..console import say
from ..errors import UsageError
from ..flags import flag
from ..inference.old_graph.settings import GRAPH, GraphFlags
from ..recipes.settings import Weights
from .command_line import CommandLine
from .sources import RecipeSource, Source, graph_place
from .usage import example_for, take_model

_ENDINGS = ("onnx", "tflite", "npz", "safetensors")
_USAGE = """{command} PATH [FLAGS]
Writes a checkpoint as a model that other programs can load.
PATH is a folder, or a file that ends in .onnx, .tflite, .npz or .safetensors."""


@dataclass(frozen=True, kw_only=True)
class Output(Weights):
    format: str = flag("saved_model", "What to write.", choices=("saved_model", *_ENDINGS))
    model_version: int | None = flag(None, "Write into PATH/N, as TensorFlow Serving expects.", at_least=0)


def run(arguments: Sequence[str]) -> None:
    if list(arguments[:1]) == [GRAPH]:
        _run_for_graph(arguments[1:])
    else:
        spec, arguments = take_model("export", arguments)
        run_for(RecipeSource(spec), arguments)


def run_for(source: Source, arguments: Sequence[str]) -> None:
    command = source.command("export")
    usage = _USAGE.format(command=command)
    line = source.parse(arguments, Output, usage=usage, example=example_for(command, "export"), words=(1, 1))
    output = source.own_flags(line.values, Output)
    path = _destination(line.words[0], output)
    from ..inference.export import export

    with source.load(line.values).open() as model:
        say(export(model, path, output.format))


def _run_for_graph(arguments: Sequence[str]) -> None:
    usage = _USAGE.format(command=f"legacy-towers export {GRAPH}")
    example = f"legacy-towers export {GRAPH} weights.npz --format=npz --checkpoint=old_run"
    line = CommandLine(arguments, Output, GraphFlags, usage=usage, example=example, words=(1, 1))
    output = line.settings(Output)
    flags = line.settings(GraphFlags)
    place = graph_place(output)
    path = _destination(line.words[0], output)
    from ..inference import weights
    from ..inference.export import export
    from ..inference.old_graph.model import open_graph, stored_weights

    if output.format in weights.FORMATS:
        say(weights.write(stored_weights(place, flags.restore_step, ema=output.ema), path, output.format))
        return
    with open_graph(place, flags, ema=output.ema) as model:
        say(export(model, path, output.format))
        if output.format in ("onnx", "tflite"):
            name = model.net.inputs.op.name
            say(f"its input is named {name}; the file does not resize or scale what you feed it")


def _destination(word: str, output: Output) -> Path:
    """This starts TensorFlow, once the name has been checked."""
    named = files.local_path(word, "PATH")
    ending = named.suffix.removeprefix(".").lower()
    if ending in _ENDINGS and ending != output.format:
        raise UsageError(
            f"{named} ends in .{ending}, but --format is {output.format}. "
            f"Pass --format={ending}, or choose another name."
        )

    runtime.start_tensorflow()
    from ..inference.export import destination

    return destination(named, output.format, output.model_version)
