"""`legacy-towers run`: an old program as it is, on today's TensorFlow."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from ..console import note, warn
from ..errors import Failure, UsageError
from ..files import local_path
from ..launchers import children, notebook, shell, watcher
from ..launchers.settings import RunSettings
from .command_line import CommandLine
from .usage import example_of

_USAGE = """legacy-towers run [FLAGS] SCRIPT [ARGS]
       legacy-towers run [FLAGS] -m MODULE [ARGS]

Runs a TensorFlow 1 program unedited, tf.contrib included, and so does every Python process that it starts.
SCRIPT is a Python file, a shell script, a notebook or a command such as make. What follows it is its own.
If the program deletes a folder, the files that were there before the launch are set aside."""

_OLDER_NAMES = {"--nocpu_forms": "--nocpu_kernels"}
# Those of our flags that a script is unlikely to have too.
_UNUSUAL_FLAGS = ("--verify", "--python2", "--tensorflow", "--old_packages", "--nocpu_kernels")


def run(arguments: Sequence[str]) -> None:
    flags, words = _split(arguments)
    line = CommandLine(flags, RunSettings, usage=_USAGE, example=example_of("run"), hidden=["encoding", "scratch"])
    settings = line.settings(RunSettings)
    if not words or words == ["-m"]:
        raise UsageError(f"a script is needed.\nusage: {_USAGE}")
    if "--" not in arguments[: len(flags) + 1]:
        _check_for_misplaced_flags(words)

    children.begin_job()
    if words[0] == "-m":
        _run_python(words, settings)
        return

    script = local_path(words[0])
    if _is_command(words[0]):
        _prepare_for_command(settings)
        shell.run_command(words)
    elif not script.is_file():
        problem = "is a folder. Name the script in it" if script.is_dir() else "does not exist"
        raise Failure(f"{script} {problem}.")
    elif script.suffix.lower() == ".ipynb":
        _run_notebook(script, words[1:], settings, is_python_chosen="python2" in line.values.given)
    elif shell.is_shell_script(script):
        _prepare_for_command(settings)
        shell.run_script(script, words[1:])
    else:
        _run_python([str(script), *words[1:]], settings)


def _check_for_misplaced_flags(words: Sequence[str]) -> None:
    """`tf.flags` ignores what it does not know, so the script would train, perhaps over the run that was to be read."""
    for word, following in pairwise([*words, ""]):
        name, _, value = word.partition("=")
        if name not in _UNUSUAL_FLAGS:
            continue
        advice = (
            f"{name} comes after the script's name, so it goes to the script. "
            f"If it is meant for `run`, type `run {word} {words[0]}`. If not, type `run -- {words[0]} {word}`."
        )
        if name == "--verify" and _has_old_graph(value or following) and not _may_take_verify(Path(words[0])):
            raise UsageError(advice)
        warn(advice)


def _has_old_graph(run: str) -> bool:
    return any(Path(run).glob("*.meta")) or os.path.exists(f"{run.removesuffix('.meta')}.meta")


def _may_take_verify(script: Path) -> bool:
    """A port takes the flag, and a shell script or a module may lead to one."""
    if script.suffix != ".py" or not script.is_file():
        return True
    return bool(re.search(rb"verify|legacy_towers", script.read_bytes()))


def _is_command(word: str) -> bool:
    """A file in the working folder comes before a command of the same name."""
    if os.sep in word or os.path.isfile(word):
        return False
    return word in children.PYTHON_NAMES or bool(shutil.which(word))


def _prepare_for_command(settings: RunSettings) -> None:
    children.fix_order_of_sets(settings)
    children.pass_on(watcher.fork_if_verifying(settings))


def _prepare_for_python(settings: RunSettings) -> None:
    for name in settings.old_packages:
        if not find_spec(name.partition(".")[0]):
            raise Failure(f"--old_packages: {name} is not installed. Name each package as it is imported.")
    children.fix_order_of_sets(settings)
    settings = watcher.fork_if_verifying(settings)
    from ..launchers import process  # slow to import, so only after the restart

    process.prepare(settings, postpone_tensorflow=False)


def _run_python(words: Sequence[str], settings: RunSettings) -> None:
    _prepare_for_python(settings)
    from ..launchers import program

    program.run_as_main(words, settings)


def _run_notebook(path: Path, arguments: Sequence[str], settings: RunSettings, *, is_python_chosen: bool) -> None:
    content = notebook.read(path)
    is_implied = content.is_python2 and not is_python_chosen
    _prepare_for_python(replace(settings, python2=True) if is_implied else settings)
    if is_implied:
        note(f"{path} was saved by a Python 2 kernel, so it is read as Python 2. --nopython2 reads it as Python 3.")
    notebook.run(content, arguments)


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our flags, and the program with its own."""
    switches = {setting.name for setting in fields(RunSettings) if isinstance(setting.default, bool)}
    with_values = {setting.name for setting in fields(RunSettings)} - switches

    flags, words = [], list(arguments)
    while words and words[0].startswith("-") and words[0] != "-m":
        word = words.pop(0)
        word = _OLDER_NAMES.get(word, word)
        if word == "--":
            break
        name, equals, _ = word.lstrip("-").partition("=")
        if name not in {*with_values, "h", "help"} and not {name, name.removeprefix("no")} & switches:
            raise UsageError(f"run has no flag {word}. The script's own flags go after its name.\nusage: {_USAGE}")
        flags.append(word)
        if name in with_values and not equals and words:
            flags.append(words.pop(0))
    return flags, words
