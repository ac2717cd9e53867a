"""The verdict on one entry point: the command that runs it, its towers, and what would stop it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ....errors import Failure
from ....tf1.versions import Dialect, parse_version
from . import dialects, older
from .obstacles import Obstacle, obstacles, unchecked_names
from .program import Program
from .readmes import flags_written_the_old_way
from .repository import Repository, is_test
from .shell import Command, read_shell_script
from .sources import Reach, Source
from .starts import Start, start_of
from .towers import place_of_towers

_TENSORFLOW = {"tensorflow", "keras", "tflearn", "tensorlayer", "tensorpack", "sonnet"}


@dataclass
class Verdict:
    path: Path
    is_test: bool = False
    sources: list[Source] = field(default_factory=list)  # the files that it imports, and itself
    towers: str | None = None
    uses_tensorflow: bool = False
    obstacles: list[Obstacle] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: set[str] = field(default_factory=set)
    children: list[Path] = field(default_factory=list)  # a shell script's programs

    # The command.
    python2: Obstacle | None = None  # the sign that calls for --python2
    tensorflow: tuple[str, Obstacle] | None = None  # the version, and the sign of it
    old_packages: set[str] = field(default_factory=set)
    start: Start = field(default_factory=Start)

    def obstacles_at(self, reach: Reach) -> list[Obstacle]:
        """Each at the first of its surest places."""
        surest: dict[str, Obstacle] = {}
        for obstacle in sorted(self.obstacles, key=lambda obstacle: -obstacle.reach):
            surest.setdefault(obstacle.message, obstacle)
        return [obstacle for obstacle in surest.values() if obstacle.reach == reach]

    def command(self) -> str:
        flags = ["--python2"] if self.python2 else []
        flags += [f"--tensorflow={self.tensorflow[0]}"] if self.tensorflow else []
        flags += [f"--old_packages={','.join(sorted(self.old_packages))}"] if self.old_packages else []
        return self.start.command(flags, self.path)


def judge_python(repository: Repository, source: Source, given: Sequence[Path] = (), python2: bool = False) -> Verdict:
    """`given` and `python2` are what a shell script has chosen for it."""
    verdict = Verdict(source.path, is_test(source))
    program = Program(repository, source, python2, given)
    sign = None if python2 else max(dialects.python2_signs(program), key=lambda sign: sign.reach, default=None)
    if sign and sign.reach == Reach.CERTAIN:
        verdict.python2 = sign
        program = Program(repository, source, True, given)
    elif sign and sign.reach == Reach.POSSIBLE:
        verdict.notes.append(f"{sign}, which needs --python2 if that line is reached")

    verdict.tensorflow = older.older_tensorflow(program)
    dialect = Dialect(program.python2, parse_version(verdict.tensorflow[0] if verdict.tensorflow else "1.15"))
    if not verdict.tensorflow:
        verdict.notes += _silent_changes(program)
    elif verdict.tensorflow[0] == "0.11" and older.has_averages(program):
        verdict.notes.append(
            "if the old run used 0.12, pass --tensorflow=0.12 instead: "
            "moving averages of tensors differ between 0.11 and 0.12"
        )

    verdict.old_packages = dialects.old_packages(program)
    verdict.obstacles = list(obstacles(program, dialect))
    verdict.unchecked = unchecked_names(program, dialect)
    verdict.towers = place_of_towers(program)
    verdict.uses_tensorflow = bool(program.imported_tops & _TENSORFLOW)
    verdict.sources = program.imported_sources
    verdict.start = start_of(program)
    verdict.notes += [
        f"{place} imports a module by a name that is computed, so the script may need modules that were not checked"
        for place in program.unknown_imports()[:1]
    ]
    return verdict


def _silent_changes(program: Program) -> Iterator[str]:
    """What runs on 1.15 too, with another meaning. Only the user knows which was meant."""
    for use in islice(flags_written_the_old_way(program), 1):
        yield f"{use}, which means true unless you add --tensorflow=1.4, or an earlier version"
    for place in islice(older.repeated_cells(program), 1):
        yield f"{place} repeats one RNN cell, so the layers share their weights unless you add --tensorflow=1.0"


def judge_shell_script(repository: Repository, path: Path) -> Verdict | None:
    """Its verdict is that of the programs that it starts. None if it starts none that we can find."""
    folder, commands = read_shell_script(repository, path)
    verdict = Verdict(path, start=Start(folder))
    children = {command: _judge_command(repository, path, command) for command in dict.fromkeys(commands)}

    # If every branch is blocked, it does not matter which is taken.
    has_way_out = not all(child.obstacles_at(Reach.CERTAIN) for child in children.values())
    for command, child in children.items():
        reach = Reach.POSSIBLE if command.is_conditional and has_way_out else Reach.CERTAIN
        verdict.obstacles += [Obstacle(one.place, one.message, min(one.reach, reach)) for one in child.obstacles]
        verdict.children.append(command.script)
        verdict.sources += child.sources
        verdict.towers = verdict.towers or child.towers
        verdict.uses_tensorflow |= child.uses_tensorflow
        verdict.notes += child.notes
        verdict.unchecked |= child.unchecked
        verdict.python2 = verdict.python2 or child.python2
        verdict.tensorflow = verdict.tensorflow or child.tensorflow
        verdict.old_packages |= child.old_packages
        verdict.start.python_path += [folder for folder in child.start.needed_folders if folder not in command.folders]
    return verdict if commands else None


def _judge_command(repository: Repository, shell_script: Path, command: Command) -> Verdict:
    source = repository.read(command.script)
    if isinstance(source, Failure):
        return Verdict(command.script, obstacles=[Obstacle(str(shell_script), str(source), Reach.CERTAIN)])
    return judge_python(repository, source, command.folders, command.is_python2)
