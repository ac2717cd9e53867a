"""Describing old code without running it. Each entry point is judged by the files that it imports.

`repository` finds the files and `sources` reads them. `program` follows an entry point's imports and calls, and
`verdicts` asks `dialects`, `older`, `obstacles` and `towers` about the result.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ....console import counted, listing
from ....errors import Failure
from ..findings import Caveat, Findings, next_step
from .ordering import lines_that_number_by_order
from .originals import describe_originals
from .readmes import is_in_readme, stated_versions
from .repository import KINDS, Repository, TooLarge, imported_names, is_for_pytest, is_test, tidy, works_when_started
from .search_path import is_package
from .sources import Reach, Source
from .verdicts import Verdict, judge_python, judge_shell_script

_MOST_FILES = 1000
_MOST_JUDGED = 100
_MOST_LINES = 5
_KIND_NAMES = {".sh": "shell script", ".bash": "shell script", ".ipynb": "notebook"}


def describe_code(folder: Path) -> Findings:
    repository = Repository(folder)
    files = [file for file in repository.files if file.suffix in KINDS]
    yield f"{folder}: {_spell_counts(files)}, read without running them"
    if len(files) > _MOST_FILES:
        files = sorted(files, key=lambda file: len(file.parts))[:_MOST_FILES]
        yield Caveat(f"  only the {_MOST_FILES} nearest the top were read; inspect a subfolder for the others")
    yield from _describe(repository, files, is_chosen=False)


def describe_entry_point(file: Path) -> Findings:
    """A file that is asked about is an entry point, whatever it holds."""
    yield from _describe(Repository(_root_around(file)), [tidy(file)], is_chosen=True)


def _root_around(file: Path) -> Path:
    """The working folder if the file is under it, or else the folder that holds the file's top package."""
    if not file.is_absolute() and os.pardir not in file.parts:
        return Path()
    root = file.parent
    while is_package(root) and root.resolve().name:
        root = tidy(root / os.pardir)
    return root


def _describe(repository: Repository, files: list[Path], is_chosen: bool) -> Findings:
    readings = {file: repository.read(file) for file in files if file.suffix in (".py", ".ipynb")}
    sources = [source for source in readings.values() if isinstance(source, Source)]
    unread = [failure for failure in readings.values() if isinstance(failure, Failure)]
    if unread and not sources and not isinstance(unread[0], TooLarge):
        raise unread[0]
    yield from (Caveat(f"  {failure}") for failure in unread)

    entries = sources if is_chosen else _entry_points(sources)
    if not entries and sources:
        yield "  none is a script, so each file that no other file imports is judged as a script"
        entries = _never_imported(sources) or sources
    entries = [source for source in entries if "legacy_towers" not in imported_names(source)]  # ports need no `run`
    entries.sort(key=lambda source: (is_test(source), _rank_by_name(source.path, repository)))

    verdicts = [judge_python(repository, source) for source in entries[:_MOST_JUDGED]]
    scripts = [file for file in files if file not in readings][:_MOST_JUDGED]
    verdicts += filter(None, (judge_shell_script(repository, script) for script in scripts))
    verdicts.sort(key=lambda verdict: _rank(verdict, repository))
    if is_chosen and scripts and not verdicts:
        yield Caveat(f"{scripts[0]}: a shell script whose text names no Python file that is here")
        yield next_step("run it as it is", "run", scripts[0])

    yield from _describe_python(sources, verdicts)
    yield from _describe_stated_version(repository, verdicts)
    yield from _describe_numbering(dict.fromkeys([*sources, *(one for verdict in verdicts for one in verdict.sources)]))
    yield from _describe_unchecked(verdicts)
    python_files = [source.path for source in sources if source.path.suffix == ".py"]
    yield from describe_originals(files[0].parent if is_chosen else repository.root, python_files)
    for verdict in verdicts:
        yield from _describe_verdict(verdict, None if is_chosen else _MOST_LINES)

    blocked = [verdict for verdict in verdicts if verdict.obstacles_at(Reach.CERTAIN)]
    others = [source.path for source in entries[_MOST_JUDGED:]]
    if others:
        yield Caveat(f"not judged (run `inspect FILE` on each): {listing(others)}")
    if blocked and len(blocked) == len(verdicts) and not others:
        yield Failure("no entry point can run until its blockers are removed.")
    elif blocked:
        names = listing([verdict.path for verdict in blocked])
        yield Caveat(f"blocked, of {counted(len(verdicts), 'entry point')}: {names}")


def _spell_counts(files: list[Path]) -> str:
    kinds = [_KIND_NAMES.get(file.suffix, "Python file") for file in files]
    return ", ".join(counted(kinds.count(kind), kind) for kind in sorted(set(kinds)))


def _entry_points(sources: list[Source]) -> list[Source]:
    """Notebooks, files with a main block, and files that do some work and that nothing imports."""
    unused = _never_imported(sources)
    return [
        source
        for source in sources
        if source.path.name not in ("setup.py", "conftest.py")
        and (
            source.path.suffix == ".ipynb"
            or source.path.name == "__main__.py"
            or source.main.nodes
            or is_for_pytest(source)
            or (source in unused and works_when_started(source))
        )
    ]


def _never_imported(sources: list[Source]) -> list[Source]:
    imported = {name for source in sources for name in imported_names(source) - {source.path.stem}}
    imported |= {"__init__", "setup"}
    return [source for source in sources if source.path.stem not in imported]


def _rank(verdict: Verdict, repository: Repository) -> tuple[object, ...]:
    """The script that the user came for is likely to be first."""
    return verdict.is_test, not verdict.towers, not verdict.uses_tensorflow, _rank_by_name(verdict.path, repository)


def _rank_by_name(path: Path, repository: Repository) -> tuple[object, ...]:
    return path.suffix != ".py", not is_in_readme(path, repository), "train" not in path.name, len(path.parts), path


def _describe_python(sources: list[Source], verdicts: list[Verdict]) -> Findings:
    """Python 3 would run many a Python 2 file without complaint, and give other numbers."""
    if all(verdict.python2 for verdict in verdicts):
        return
    signs = [source.place(source.python2.line) for source in sources if source.python2 and source.python2.certain]
    if signs:
        yield f"  Python 2 shows in {counted(len(signs), 'file')}, for example at {signs[0]}"
    yield "  if this code was written for Python 2, where 7 / 2 was 3, put --python2 after `run` in the commands below"


def _describe_stated_version(repository: Repository, verdicts: list[Verdict]) -> Findings:
    """Since 1.5, nothing has changed that --tensorflow would undo."""
    stated = stated_versions(repository)
    if (
        len(stated) == 1
        and min(stated) < (1, 5)
        and any(one.uses_tensorflow and not one.tensorflow for one in verdicts)
    ):
        ((version, file),) = stated.items()
        flag = "--tensorflow={}.{}".format(*version)
        yield (
            f"  {file} names an older TensorFlow. If the old run used it, put {flag} after `run` in the commands below"
        )


def _describe_numbering(sources: Iterable[Source]) -> Findings:
    places = [source.place(line) for source in sources for line in lines_that_number_by_order(source)]
    if places:
        yield Caveat(
            "  these lines number things by the order of a dict or a set, which may differ from the old run's. "
            "An old checkpoint then needs the old vocabulary file:"
        )
        yield from (f"    {place}" for place in places)


def _describe_unchecked(verdicts: list[Verdict]) -> Findings:
    names = {name.replace("tensorflow.", "tf.", 1) for verdict in verdicts for name in verdict.unchecked}
    if names:
        longest = sorted(names - {name.rpartition(".")[0] for name in names})
        yield Caveat(f"  not checked, since TensorFlow 1.15's sources have not been fetched: {listing(longest, 3)}")
        yield next_step("get those sources, and then inspect again", "fetch")


def _describe_verdict(verdict: Verdict, most_lines: int | None) -> Findings:
    yield f"{verdict.path}: {_kind(verdict)}"
    if verdict.children:
        yield f"  it starts {listing(dict.fromkeys(verdict.children))}"
    if verdict.towers:
        yield f"  the towers are built at {verdict.towers}"
    if verdict.python2:
        yield f"  it needs --python2: {verdict.python2}"
    if verdict.tensorflow:
        yield f"  it needs --tensorflow={verdict.tensorflow[0]}: {verdict.tensorflow[1]}"
    yield from (Caveat(f"  {note}") for note in dict.fromkeys(verdict.notes))

    blockers = verdict.obstacles_at(Reach.CERTAIN)
    yield from (Caveat(f"  blocked by {blocker}") for blocker in blockers)
    for reach, lead in ((Reach.POSSIBLE, "may stop at"), (Reach.UNCALLED, "in code that seems unused,")):
        yield from _first_few([f"  {lead} {one}" for one in verdict.obstacles_at(reach)], most_lines)
    yield f"  to run it {'after that' if blockers else 'as it is'}: {verdict.command()}"


def _kind(verdict: Verdict) -> str:
    kind = _KIND_NAMES.get(verdict.path.suffix) or ("test" if verdict.is_test else "script")
    if verdict.towers:
        return f"a {kind} with towers"
    return f"a {kind} without towers" if verdict.uses_tensorflow else f"a {kind} that does not use TensorFlow"


def _first_few(lines: list[str], most: int | None) -> Iterator[Caveat]:
    shown = lines[:most]
    yield from map(Caveat, shown)
    if len(lines) > len(shown):
        yield Caveat(f"  and {len(lines) - len(shown)} more like those, which `inspect FILE` lists")
