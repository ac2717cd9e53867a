"""What a repository's READMEs, requirements and shell scripts say. None of it is a fact about the code."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ....tf1.versions import RELEASES, Version
from .program import Program
from .repository import Repository, is_requirements
from .sources import text_of

# As in `TensorFlow r0.12`, `tensorflow-gpu==1.2` and `TensorFlow version 1.0.1`. A lower bound says too little.
_VERSION = re.compile(
    r"tensorflow(?:-gpu)?[ =:(*]+(?:version )?[rv]?([01])\.(\d{1,2})(?!\d|[.\d]* *(?:\+|or |and ))", re.I
)


@cache
def stated_versions(repository: Repository) -> dict[Version, Path]:
    """The versions of TensorFlow that the files at the top name, each with the first file that does."""
    versions: dict[Version, Path] = {}
    for file in _at_the_top(repository):
        for major, minor in _VERSION.findall(repository.text(file)):
            versions.setdefault(max((int(major), int(minor)), min(filter(None, RELEASES))), file)
    return versions


def is_in_readme(file: Path, repository: Repository) -> bool:
    return file.name in _words(repository)


def requirement_for(module: str, repository: Repository) -> str | None:
    """The package of that name in a requirements file. Without one, the name may be a stranger's on the index."""
    for file in filter(is_requirements, repository.files):
        for name in re.findall(r"^[\w.-]+", repository.text(file), re.M):
            if name.lower().replace("-", "_") == module.lower():
                return name
    return None


def flags_written_the_old_way(program: Program) -> Iterator[str]:
    """Where a README or a shell script passes `--name False`, which has meant true since TensorFlow 1.5."""
    calls = (call for scope, call, _ in program.nodes(ast.Call) if ".flags.DEFINE_bool" in scope.dotted(call.func))
    booleans = {text_of(call.args[0]) for call in calls if call.args}
    for place, flag, command in _false_flags(program.repository):
        if flag in booleans and program.entry.path.stem in command:
            yield f"{place} passes `--{flag} False`"


def _at_the_top(repository: Repository) -> list[Path]:
    files = (file for file in repository.files if file.parent == repository.root)
    return [file for file in files if file.name.lower().startswith("readme") or is_requirements(file)]


@cache
def _words(repository: Repository) -> set[str]:
    return {word for file in _at_the_top(repository) for word in re.findall(r"[\w.-]*\w", repository.text(file))}


@cache
def _false_flags(repository: Repository) -> list[tuple[Path, str, str]]:
    found = []
    for file in repository.files:
        if file.suffix in (".md", ".rst", ".sh"):
            for command in repository.text(file).splitlines():
                found += [(file, flag, command) for flag in re.findall(r"--(\w+) +[Ff]alse\b", command)]
    return found
