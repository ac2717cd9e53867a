"""legacy-towers fetch: puts TensorFlow 1.15's Python sources in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..console import say
from ..files import local_path
from ..flags import Flags, flag
from ..tf1 import wheels
from .command_line import CommandLine
from .usage import example_of

_USAGE = "\n  ".join(
    [
        f"""legacy-towers fetch [--wheels=FOLDER]
Gets the Python files of TensorFlow 1.15 and Keras 2.2.4, which old code needs for tf.contrib, tf.layers and more.
They come from pip's package index, and go to ~/.cache/legacy_towers/sources or to ${wheels.FOLDER_VARIABLE}.
For a machine without an index, run these in an empty folder elsewhere, copy the folder, and name it with --wheels:""",
        *wheels.download_commands(),
    ]
)


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    wheels: str = flag("", "A folder with copies of the wheels, to use instead of the package index.")


def run(arguments: Sequence[str]) -> None:
    settings = CommandLine(arguments, Settings, usage=_USAGE, example=example_of("fetch")).settings(Settings)
    wheels.fetch(local_path(settings.wheels, "--wheels") if settings.wheels else None)
    say(f"TensorFlow 1.15's Python sources are in {wheels.cache_folder()}")
