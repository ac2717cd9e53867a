"""Replaces this process with a shell script or another command, which so keeps its exit status and gets its signals."""

import os
import re
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .._tf import patches
from ..errors import Failure

_SUFFIXES = (".sh", ".bash", ".zsh", ".slurm", ".sbatch", ".pbs")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LONGEST_FIRST_LINE = 256
_LONGEST_ARGUMENT = 100_000  # Linux allows 128 KiB


def is_shell_script(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES or (path.suffix != ".py" and bool(_named_shell(path)))


def run_script(path: Path, arguments: Sequence[str]) -> NoReturn:
    """In the shell that its first line names, or else in bash. It need not be executable."""
    shell = _named_shell(path) or ["bash" if shutil.which("bash") else "sh"]
    name = os.path.join(".", path) if str(path).startswith("-") else str(path)

    saved = path.read_bytes()
    if saved.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Failure(f"{path} is UTF-16, which a shell cannot read. Save it as UTF-8.")
    text = saved.removeprefix(_BYTE_ORDER_MARK).replace(b"\r\n" if b"\n" in saved else b"\r", b"\n")
    if text == saved or b"\0" in text:
        run_command([*shell, name, *arguments])

    # A shell would take each carriage return for part of a word. Given as text, a script has `$0` but no file.
    if b"BASH_SOURCE" in text or len(text) > _LONGEST_ARGUMENT:
        raise Failure(f"{path} was saved for Windows, and a shell cannot read it. Run dos2unix on it.")
    run_command([*shell, "-c", os.fsdecode(text), name, *arguments])


def run_command(words: Sequence[str]) -> NoReturn:
    if not shutil.which(words[0]):
        raise Failure(f"{words[0]} is not installed.")
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        patches.SIGNAL_HANDLER(number, signal.SIG_DFL)
    os.execvp(words[0], list(words))


def _named_shell(path: Path) -> list[str]:
    """The shell and its options from a `#!` line. It is looked for on PATH if it is not where the line says."""
    with path.open("rb") as file:
        line = os.fsdecode(file.readline(_LONGEST_FIRST_LINE).removeprefix(_BYTE_ORDER_MARK))
    words = re.split("[#\r]", line[2:])[0].split() if line.startswith("#!") else []
    for position, word in enumerate(words):
        if os.path.basename(word) in _SHELLS:
            options = [option for option in words[position + 1 :] if option.strip("-")]
            return [shutil.which(word) or os.path.basename(word), *options]
    return []
