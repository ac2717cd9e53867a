"""Runs old code as the main program, in each of the ways that `python` can."""

import code
import contextlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from ..console import note
from ..errors import Failure, UsageError
from ..tf1 import installed
from ..tf1.imports import OldLoader, old_builtins
from ..tf1.older import evidence as older
from ..tf1.python2.evidence import is_python2_error
from ..tf1.source import PASS_PYTHON2, compile_old
from . import process, runners
from .settings import RunSettings

# The frames between the user's lines, which Python would not have shown.
_HIDDEN = (
    "tf1/imports.py",
    "tf1/source.py",
    "tf1/python2/methods.py",
    "tf1/libraries/ragged.py",
    "tf1/evaluation.py",
    "launchers/",
)


def run_as_child(words: Sequence[str], settings: RunSettings) -> None:
    """Ctrl-C is left to Python, which dies of the signal. Only then does a shell script stop too."""
    try:
        process.prepare(settings, postpone_tensorflow=True)
        run_as_main(words, settings)
    except Failure as failure:
        note(f"error: {failure}")
        sys.exit(failure.exit_status)


def run_as_main(words: Sequence[str], settings: RunSettings) -> None:
    """`words` are what follows `python` and its options."""
    first, *arguments = words or [""]
    with _ending_as_python_does(settings):
        if first == "-m":
            _run_module(arguments[0], arguments[1:], settings)
        elif first == "-c":
            _begin(["-c", *arguments[1:]], "")
            _run_text(os.fsencode(arguments[0]), "<string>", settings)
        elif first in ("", "-"):
            _begin([first, *arguments], "")
            _run_input(settings)
        else:
            _run_path(first, arguments, settings)


def _begin(argv: Sequence[str], folder: str) -> None:
    sys.argv = list(argv)
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path.insert(0, folder)


def _run_path(name: str, arguments: Sequence[str], settings: RunSettings) -> None:
    path = os.path.abspath(name)
    if not os.path.exists(path):
        raise UsageError(f"{name} does not exist.")

    if importer := pkgutil.get_importer(path):  # a folder or a zip file
        sys.argv = [name, *arguments]
        sys.path.insert(0, path)
        spec = importer.find_spec("__main__")
        if spec is None:
            raise Failure(f"{name} has no __main__.py.")
        path = spec.origin or path
        source = spec.loader.get_data(path)  # type: ignore[union-attr]
        _run_text(source, path, settings, __file__=path)
        return

    _begin([name, *arguments], os.path.dirname(os.path.realpath(path)))
    loader = OldLoader("__main__", path, settings.dialect)
    loader.exec_module(_new_main(__file__=path, __loader__=loader))


def _run_module(name: str, arguments: Sequence[str], settings: RunSettings) -> None:
    _begin(["-m", *arguments], os.getcwd())
    spec = _find_main(name)
    loader: Any = spec.loader
    sys.argv[0] = spec.origin or name
    main = _new_main(__file__=spec.origin, __loader__=loader, __spec__=spec, __package__=spec.parent)
    if isinstance(loader, OldLoader):
        loader.exec_module(main)
        return

    if name in runners.PROFILERS:
        vars(main).update(runners.profilers_builtins(settings.dialect))
    exec(loader.get_code(spec.name), vars(main))


def _find_main(name: str) -> ModuleSpec:
    """Imports the packages above the module, as Python does."""
    spec = None
    try:
        if name and not name.startswith("."):
            spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise

    if spec is None:
        spelling = name.removesuffix(".py").removeprefix("./").replace("/", ".")
        advice = f"Did you mean -m {spelling}?" if spelling != name else f"It was looked for from {os.getcwd()}."
        raise Failure(f"there is no module {name}. {advice}")
    return spec if spec.submodule_search_locations is None else _find_main(f"{name}.__main__")


def _run_input(settings: RunSettings) -> None:
    if sys.stdin.isatty():
        code.interact(local=vars(_new_main(__builtins__=old_builtins(settings.dialect))), exitmsg="")
    else:
        _run_text(sys.stdin.buffer.read(), "<stdin>", settings)


def _run_text(source: bytes, path: str, settings: RunSettings, **attributes: Any) -> None:
    main = _new_main(__builtins__=old_builtins(settings.dialect), **attributes)
    exec(compile_old(source, path, settings.python2), vars(main))


def _new_main(**attributes: Any) -> ModuleType:
    main = ModuleType("__main__")
    vars(main).update(attributes, __cached__=None)
    sys.modules["__main__"] = main
    return main


@contextlib.contextmanager
def _ending_as_python_does(settings: RunSettings) -> Iterator[None]:
    """With the program's own exit status, or with its traceback and status 1."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        advice = installed.advice_on(error) or older.advice_on(error, settings.dialect.tensorflow)
        traceback = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        if advice:
            note(advice)
        elif not settings.python2 and is_python2_error(error):
            note(f"This may be Python 2. {PASS_PYTHON2}")
        sys.exit(1)


def _without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    package = Path(__file__).parent.parent
    hidden = (contextlib.__file__, "<frozen importlib", *(os.path.join(package, name) for name in _HIDDEN))

    entries = []
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith(hidden):
            entries.append(entry)
        entry = entry.tb_next

    kept = None
    for entry in reversed(entries):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept
