"""Prints the digests by which a model knows the unedited code of its original repository. It runs none of that code.

python tools/print_digests.py MODEL FOLDER... > legacy_towers/recipes/MODEL/digests.txt

Each FOLDER is an unedited copy of the repository. Give several if several published versions are to count as unedited.
"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

from legacy_towers.commands.command_line import CommandLine
from legacy_towers.commands.usage import one_of
from legacy_towers.console import warn
from legacy_towers.errors import Failure, UsageError, exit_on_failure
from legacy_towers.recipes import MODELS, spec_of
from legacy_towers.recipes.user_code.original import Original
from legacy_towers.recipes.user_code.repository import UserRepository

_USAGE = "python tools/print_digests.py MODEL FOLDER..."


def digests_in(folder: Path, original: Original) -> Iterator[tuple[str, str, str]]:
    """The file, the name and the digest of each function and constant."""
    code = UserRepository(original, [folder])
    if not code:
        raise Failure(f"{folder} has none of the files of {original.repository}.")
    for source in original.sources:
        file = code.find(source)
        if not file:
            warn(f"{folder} has no {source.path} that defines {source.defines}.")
            continue
        yield from ((source.path, name, digest) for name, digest in file.parts.items())
        yield from ((source.path, name, constant.digest) for name, constant in file.outline.constants.items())


def main() -> None:
    model, *folders = CommandLine(sys.argv[1:], usage=_USAGE, words=(2, math.inf)).words
    original = spec_of(one_of(MODELS, model, "model")).original
    if not original:
        raise UsageError(f"the SPEC of {model} has no original.")
    rows = {row for folder in folders for row in digests_in(Path(folder), original)}
    for path, name, digest in sorted(rows):
        print(digest, path, name)


if __name__ == "__main__":
    with exit_on_failure():
        main()
