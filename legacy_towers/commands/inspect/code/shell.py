"""The Python programs that a shell script starts, as far as its text tells."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .repository import Repository, tidy

_PYTHON = re.compile(r"(.*/)?python([23](\.\d+)?)?")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.S)
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))")
_OWN_FOLDER = re.compile(r"""(?:\$\(|`) *dirname +"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"? *[)`]""")
_LONGEST_VALUE = 4096


@dataclass(frozen=True)
class Command:
    """One command that starts a Python file of the repository."""

    script: Path
    folders: tuple[Path, ...]  # on its path, by PYTHONPATH or by `-m`
    is_python2: bool  # it is started by `python2`
    is_conditional: bool  # the command is inside `if` or `case`


def read_shell_script(repository: Repository, path: Path) -> tuple[Path, list[Command]]:
    """The folder from which its commands find most of their files, and those commands."""
    readings = [(folder, list(_Shell(repository, folder).commands(path))) for folder in repository.folders_above(path)]
    return max(readings, key=lambda reading: len(reading[1]))


class _Shell:
    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._folder = folder
        self._variables: dict[str, str] = {}
        self._depth = 0
        self._seen: set[Path] = set()

    def commands(self, path: Path) -> Iterator[Command]:
        if path in self._seen:
            return
        self._seen.add(path)
        text = _OWN_FOLDER.sub(lambda _: "${OWN_FOLDER}", self._repository.text(path))
        for words in (words for line in text.splitlines() for words in _simple_commands(line)):
            self._variables |= {"OWN_FOLDER": os.path.abspath(path.parent), "PWD": os.path.abspath(self._folder)}
            yield from self._follow(words)

    def _follow(self, words: list[str]) -> Iterator[Command]:
        self._depth += (words[0] in ("if", "case")) - (words[0] in ("fi", "esac"))
        if words[0] in ("echo", "printf"):
            return
        words = [self._expanded(word) for word in words]
        for position, word in enumerate(words):
            rest = words[position + 1 :]
            if assignment := _ASSIGNMENT.fullmatch(word):
                self._variables[assignment[1]] = assignment[2]
            elif word == "cd" and rest and os.path.isdir(self._folder / rest[0]):
                self._folder = self._at(rest[0])
                return
            elif word.endswith((".sh", ".bash")) and os.path.isfile(self._at(word)):
                yield from self.commands(self._at(word))
                return
            elif _PYTHON.fullmatch(word) or (word.endswith(".py") and "/" in word and position == 0):
                yield from self._python(word, [word] if word.endswith(".py") else rest)
                return

    def _python(self, interpreter: str, arguments: list[str]) -> Iterator[Command]:
        names = self._variables.get("PYTHONPATH", "").split(":")
        folders = [self._at(name) for name in names if name and os.path.isdir(self._folder / name)]
        name = next((word for word in arguments if not word.startswith("-")), "")
        files = [self._at(name)]
        if name and "-m" in arguments[: arguments.index(name)]:
            folders.insert(0, self._folder)
            module = name.replace(".", "/")
            files = [folder / f"{module}{ending}" for folder in folders for ending in (".py", "/__main__.py")]

        for file in [file for file in files if file.suffix == ".py" and os.path.isfile(file)][:1]:
            yield Command(file, tuple(folders), "python2" in interpreter, self._depth > 0)

    def _at(self, name: str) -> Path:
        """The path, written from the same start as the repository's other paths."""
        return tidy(self._folder / (os.path.relpath(name, self._folder) if os.path.isabs(name) else name))

    def _expanded(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            return self._variables.get(found[1] or found[3]) or found[2] or ""

        return _VARIABLE.sub(value, word)[:_LONGEST_VALUE]


def _simple_commands(line: str) -> Iterator[list[str]]:
    line = re.sub(r"\$\(pwd\)|`pwd`", "${PWD}", line)
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    words: list[str] = []
    try:
        for word in (*lexer, ";"):
            if word.strip(";&|()"):
                words.append(word)
            elif words and word:
                yield words
                words = []
    except ValueError:  # a quotation that goes on in the next line
        return
