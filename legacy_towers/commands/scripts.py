from collections.abc import Sequence
from pathlib import Path

from ..console import listing, say
from ..errors import Failure
from ..files import write_text
from ..recipes import scripts_of
from . import take_model
from .command_line import CommandLine

_SOURCE = '''"""{summary} See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("{model}", "{name}")
'''


def sources(model: str) -> dict[str, str]:
    return {name: _SOURCE.format(summary=s.summary, model=model, name=name) for name, s in scripts_of(model).items()}


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("scripts", arguments)
    usage = f"legacy-towers scripts {kind.name} FOLDER\nWrites the drop-in scripts there, overwriting nothing."
    folder = Path(CommandLine(arguments, usage=usage, words=(1, 1)).words[0])
    wanted = {folder / name: source for name, source in sources(kind.name).items()}
    if taken := [p for p, source in wanted.items() if p.exists() and p.read_bytes() != source.encode()]:
        raise Failure(f"nothing was written, so as not to overwrite {listing(taken)}. Move those away first.")
    for path, source in wanted.items():
        write_text(path, source)
        say(str(path))
