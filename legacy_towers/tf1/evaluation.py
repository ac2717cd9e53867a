"""Python 2's `eval`, `exec` and `execfile`. They read Python 2, with the `__future__` features of their caller."""

import ast
import re
import sys
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from .python2 import semantics, syntax
from .python2.strings import as_text
from .source import HELPERS, compile_tree

# Data, such as a list on each line of a file, seldom has a division, an escape or a call, and need not be rewritten.
_MAY_DIFFER = re.compile(r"[/\\=]|\w\s*[(\[]|\bin\b")


def _eval(source: Any, globals: Any = None, locals: Any = None) -> Any:
    caller = sys._getframe(1)
    globals, locals = _scopes(caller, globals, locals)
    if isinstance(source, str | bytes):
        source = _expression(as_text(source).strip(), _futures(caller))

    if "__old_divide__" not in _builtins(globals):  # as in a calculator that allows none
        globals = {**HELPERS, **globals}
    return eval(source, globals, locals)


def _exec(source: Any, globals: Any = None, locals: Any = None) -> None:
    caller = sys._getframe(1)
    if hasattr(source, "read"):
        source = source.read()
    if isinstance(source, str | bytes):
        source = _statements(as_text(source), "<string>", _futures(caller))
    _execute(source, *_scopes(caller, globals, locals))


def _execfile(filename: Any, globals: Any = None, locals: Any = None) -> None:
    caller = sys._getframe(1)
    path = str(filename)
    code = _statements(syntax.text_of(Path(path).read_bytes(), path), path, _futures(caller))
    _execute(code, *_scopes(caller, globals, locals))


def _execute(code: CodeType, globals: dict[str, Any], locals: Any) -> None:
    if "__old_divide__" not in _builtins(globals):
        globals["__builtins__"] = {**HELPERS, **_builtins(globals)}
    exec(code, globals, locals)


def _scopes(caller: FrameType, globals: Any, locals: Any) -> tuple[dict[str, Any], Any]:
    if globals is None:
        return caller.f_globals, caller.f_locals if locals is None else locals
    globals.setdefault("__builtins__", caller.f_builtins)
    return globals, locals


def _builtins(globals: dict[str, Any]) -> dict[str, Any]:
    names = globals["__builtins__"] or {}
    return names if isinstance(names, dict) else vars(names)


def _futures(caller: FrameType) -> frozenset[str]:
    return semantics.FUTURES.get(caller.f_code.co_filename, frozenset())


@lru_cache(256)
def _expression(text: str, futures: frozenset[str]) -> CodeType:
    try:
        if not _MAY_DIFFER.search(text):
            return compile(text, "<string>", "eval", dont_inherit=True)
        tree = syntax.parse_text(text, "<string>", futures) if "\\" in text else ast.parse(text, "<string>")
    except (SyntaxError, UnicodeEncodeError):
        tree = syntax.parse_text(text, "<string>", futures)

    if len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
        raise SyntaxError(f"eval needs one expression, not {text!r}")
    (statement,) = semantics.as_python2(tree, "<string>", futures).body
    return compile_tree(ast.Expression(statement.value), "<string>", python2=True)  # type: ignore[attr-defined]


@lru_cache(256)
def _statements(text: str, path: str, futures: frozenset[str]) -> CodeType:
    tree = semantics.as_python2(syntax.parse_text(text, path, futures), path, futures)
    return compile_tree(tree, path, python2=True)


NAMES = {"eval": _eval, "exec": _exec, "execfile": _execfile}
