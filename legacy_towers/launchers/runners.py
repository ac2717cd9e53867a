"""runpy, the profilers, pytest and IPython compile the user's code themselves. Each is made to treat it as old code."""

import ast
import builtins
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .._tf import patches
from ..console import note, warn
from ..tf1 import added_builtins, installed
from ..tf1.imports import OldLoader, loader_for, old_builtins
from ..tf1.python2 import semantics, syntax
from ..tf1.source import compile_old, compile_tree, parse_old, with_removed_methods
from ..tf1.versions import Dialect
from .first_import import when_used

_PYTEST = "_pytest.assertion.rewrite"
_IPYTHON = "IPython.core.interactiveshell"

# Each compiles and runs the script itself, from its own main module.
PROFILERS = ("cProfile", "profile", "trace")

_Function = Callable[..., Any]


def adapt(dialect: Dialect) -> None:
    # multiprocessing runs the main script again in each worker that it spawns, through runpy.
    patches.RUNPY_READING.apply(partial(_reading_old_file, dialect))
    patches.RUNPY_RUNNING.apply(partial(_running_old_code, dialect))
    when_used(_PYTEST, partial(_adapt_pytest, dialect))
    when_used(_IPYTHON, partial(_adapt_ipython, dialect))


def _reading_old_file(dialect: Dialect, read: _Function) -> _Function:
    def read_old(*arguments: Any) -> Any:
        path = os.fsdecode(arguments[-1])
        if path.endswith(".pyc"):
            return read(*arguments)
        code = OldLoader("__main__", path, dialect).get_code("__main__")
        # Earlier Pythons pass the module's name too, and take the path back.
        return code if len(arguments) == 1 else (code, path)

    return read_old


def _running_old_code(dialect: Dialect, run: _Function) -> _Function:
    def run_old(code: CodeType, names: Any, init_globals: Any = None, *rest: Any, **options: Any) -> Any:
        spec = rest[1] if len(rest) > 1 else options.get("mod_spec")
        if spec is None or isinstance(spec.loader, OldLoader):
            old = old_builtins(spec.loader.dialect if spec else dialect)
            init_globals = {**(init_globals or {}), "__builtins__": old}
        return run(code, names, init_globals, *rest, **options)

    return run_old


def profilers_builtins(dialect: Dialect) -> dict[str, _Function]:
    """The `compile` and `exec` that a profiler's main module gets."""

    def compile_script(source: bytes, path: str, _mode: str) -> CodeType:
        return compile_old(source, path, dialect.python2)

    def run_script(code: Any, names: dict[str, Any], local_names: Any = None) -> None:
        names["__builtins__"] = old_builtins(dialect)
        exec(code, names, local_names)

    return {"compile": compile_script, "exec": run_script}


def _adapt_pytest(dialect: Dialect) -> None:
    patches.PYTEST_MODULES.apply(partial(_executing_old_tests, dialect))


def _executing_old_tests(dialect: Dialect, execute: _Function) -> _Function:
    """pytest still explains a failed `assert`. Its own cache of compiled tests is left alone."""

    def execute_old(hook: Any, module: ModuleType) -> None:
        __tracebackhide__ = True
        path = getattr(module.__spec__, "origin", "")
        loader = loader_for(module.__name__, path, dialect)
        if loader is None:
            execute(hook, module)
            return

        source = Path(path).read_bytes()
        tree, warning = parse_old(source, path, loader.dialect.python2)
        if warning:
            warn(warning)
        import_module(_PYTEST).rewrite_asserts(ast.fix_missing_locations(tree), source, path, hook.config)
        vars(module)["__builtins__"] = old_builtins(loader.dialect)
        with _advising():
            exec(compile_tree(tree, path, loader.dialect.python2), vars(module))

    return execute_old


@contextmanager
def _advising() -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except Exception as error:
        _advise(error)
        raise


def _advise(error: BaseException | None) -> None:
    if advice := installed.advice_on(error):
        note(advice)


def _adapt_ipython(dialect: Dialect) -> None:
    patches.IPYTHON_PARSING.apply(partial(_parsing_old_cells, dialect.python2))
    patches.IPYTHON_COMPILING.apply(partial(_compiling_old_files, dialect.python2))
    patches.IPYTHON_CELLS.apply(partial(_running_old_cells, dialect))
    patches.IPYTHON_FILES.apply(partial(_running_old_files, dialect))
    patches.IPYTHON_ERRORS.apply(_showing_advice)


def _parsing_old_cells(python2: bool, parse: _Function) -> _Function:
    futures: frozenset[str] = frozenset()  # a cell's `from __future__ import division` holds for those after it

    def parse_cell(compiler: Any, source: str, filename: str = "<unknown>", symbol: str = "exec") -> ast.AST:
        nonlocal futures
        if python2 and symbol == "exec":
            tree = semantics.as_python2(syntax.parse_text(source, filename, futures), filename, futures)
            futures = semantics.FUTURES[filename]
        else:
            tree = parse(compiler, source, filename, symbol)
        return with_removed_methods(tree, python2)

    return parse_cell


def _compiling_old_files(python2: bool, compile_code: _Function) -> _Function:
    """A cell comes as a tree, and the file of a `%run` as bytes."""

    def compile_any(compiler: Any, source: Any, filename: Any, *rest: Any, **options: Any) -> CodeType:
        if isinstance(source, bytes):
            return compile_old(source, os.fspath(filename), python2)
        return compile_code(compiler, source, filename, *rest, **options)

    return compile_any


def _running_old_cells(dialect: Dialect, run: _Function) -> _Function:
    @wraps(run)
    def run_old(shell: Any, *arguments: Any, **options: Any) -> Any:
        # For each statement, because `%run` and `%reset` put Python's own back.
        names = shell.user_global_ns["__builtins__"] = old_builtins(dialect)
        added_builtins.share()
        # A kernel replaces `input`, to ask in the browser.
        names["raw_input" if dialect.python2 else "input"] = builtins.input
        return run(shell, *arguments, **options)

    return run_old


def _running_old_files(dialect: Dialect, run: _Function) -> _Function:
    @wraps(run)
    def run_old(shell: Any, path: Any, names: dict[str, Any], *rest: Any, **options: Any) -> Any:
        names["__builtins__"] = old_builtins(dialect)
        # This option makes IPython compile the file with the shell's compiler.
        return run(shell, path, names, *rest, **{**options, "shell_futures": True})

    return run_old


def _showing_advice(show: _Function) -> _Function:
    @wraps(show)
    def show_with_advice(*arguments: Any, **options: Any) -> None:
        show(*arguments, **options)
        _advise(sys.exc_info()[1])

    return show_with_advice
