"""Writes a model's drop-in scripts into a folder, such as a clone of the original."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..console import listing, note, say
from ..errors import Failure, UsageError
from ..files import local_path, write_text
from ..recipes import spec_of
from .command_line import CommandLine
from .usage import example_of, take_model

_SOURCE = '''"""{summary} See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("{model}", "{name}")
'''


def sources(model: str) -> dict[str, str]:
    scripts = spec_of(model).drop_ins
    return {name: _SOURCE.format(summary=script.summary, model=model, name=name) for name, script in scripts.items()}


def run(arguments: Sequence[str]) -> None:
    spec, arguments = take_model("scripts", arguments)
    if not spec.drop_ins:
        raise UsageError(f"{spec.name} replaces no legacy script, so it has no drop-ins.")
    usage = (
        f"legacy-towers scripts {spec.name} FOLDER\n"
        "Writes the drop-in scripts there, overwriting nothing: beside another NAME.py, it writes NAME_towers.py."
    )
    line = CommandLine(arguments, usage=usage, example=example_of("scripts", spec), words=(1, 1))
    folder = local_path(line.words[0], "FOLDER")

    # Every name is chosen before anything is written.
    chosen = {}
    kept = []
    for name, source in sources(spec.name).items():
        path = folder / name
        if _is_taken(path, source):
            kept.append(name)
            path = path.with_stem(f"{path.stem}_towers")
        chosen[path] = source
    taken = [path for path, source in chosen.items() if _is_taken(path, source)]
    if taken:
        raise Failure(f"nothing was written, so as not to overwrite {listing(taken)}. Move those away first.")

    for path, source in chosen.items():
        if not path.exists():
            write_text(path, source)
        say(str(path))
    if kept:
        note(f"left as they were: {listing(kept)}. Run NAME_towers.py in place of NAME.py, with the same flags.")


def _is_taken(path: Path, source: str) -> bool:
    is_ours = path.is_file() and path.read_bytes() == source.encode()
    return os.path.lexists(path) and not is_ours
