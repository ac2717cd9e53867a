"""Imports old code so that it sees TensorFlow 1, while libraries and the caller keep today's.

An old module gets builtins of its own, whose `__import__` hands out views of TensorFlow, NumPy and a
few more. So the imports inside its functions are old ones too, whenever they run.
"""

import ast
import builtins
import importlib
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from .. import runtime
from .._tf import patches
from ..console import note, warn
from ..errors import OLD_CODE
from . import added_builtins, evaluation, installed, old_protos
from .libraries import arithmetic
from .missing import MissingModule, MissingName
from .names import views_for
from .older import evidence as older
from .python2 import builtins as python2_builtins
from .python2.strings import print_any_byte
from .source import HELPERS, compile_old
from .versions import Dialect, parse_version
from .views import View, Views, is_original

# What the old code that this thread is importing was written for. None while it imports none.
_dialect: ContextVar[Dialect | None] = ContextVar("dialect", default=None)

# What all other code was written for, in a process that `run` has started.
_process_dialect: Dialect | None = None


@contextmanager
def tf1_imports(python2: bool = False, *, tensorflow: str = "1.15", old_packages: Sequence[str] = ()) -> Iterator[None]:
    """Modules first imported inside see TensorFlow 1 as `tensorflow`, with `tf.contrib`, for the rest of their life.

    Installed libraries and the caller keep the real TensorFlow. With `python2`, the modules are read as Python 2.
    `tensorflow` is the version that they were written for, from 0.11. The installed packages that `old_packages`
    names are old code too.
    TensorFlow 1's tensor shapes (`shape[0].value`) are switched on for the whole process.
    """
    dialect = Dialect(bool(python2), parse_version(tensorflow))
    installed.mark_as_old(old_packages.split(",") if isinstance(old_packages, str) else old_packages)
    _warn_if_cell_imports_tensorflow(sys._getframe(2))
    try:
        with old_imports(dialect):
            yield
    except Exception as error:
        advice = installed.advice_on(error) or older.advice_on(error, dialect.tensorflow)
        if _process_dialect is None and advice:
            note(advice)
        raise


def _warn_if_cell_imports_tensorflow(caller: FrameType) -> None:
    """IPython compiles each of a cell's statements alone, so the caller's names are those of the `with` block."""
    is_cell = "get_ipython" in caller.f_globals and OLD_CODE not in caller.f_builtins
    if is_cell and any(re.match(r"tensorflow$|tensorflow\.contrib", name) for name in caller.f_code.co_names):
        warn(
            "`tf1_imports` gives TensorFlow 1 to the modules that a cell imports, but the cell itself keeps today's. "
            "For cells of old code, run `legacy-towers kernel` and choose the kernel that it installs."
        )


@contextmanager
def old_imports(dialect: Dialect) -> Iterator[None]:
    adapt_tensorflow(dialect)
    _adapt_python(dialect)
    with _finding_old_code(dialect):
        yield


def adapt_tensorflow(dialect: Dialect) -> None:
    """The only part that imports TensorFlow, so that a process which does not use it need not wait for it."""
    runtime.check_numpy()
    from .._tf import v1_behaviour
    from .older.process import prepare_for
    from .python2 import process

    v1_behaviour.for_old_modules()
    prepare_for(dialect.tensorflow)
    if dialect.python2:
        process.accept_any_byte()


def _adapt_python(dialect: Dialect) -> None:
    # Python 3.12 would complain of each `"\d"` that it compiles.
    patches.WARNING_FILTER("ignore", message="invalid escape sequence")
    if dialect.python2:
        print_any_byte()


def make_process_old(dialect: Dialect) -> None:
    """From now on the user's modules are old code, whichever thread or library imports them."""
    global _process_dialect
    _process_dialect = dialect
    _adapt_python(dialect)
    _finder.count_user(+1)


def loader_for(name: str, path: str, dialect: Dialect) -> "OldLoader | None":
    """None for a library that keeps today's TensorFlow."""
    if not installed.is_library(name, path) or installed.is_marked(name):
        return OldLoader(name, path, dialect)
    return OldLoader(name, path, dialect._replace(python2=False)) if installed.needs_tf1(name, path) else None


def load_file(path: str | Path, name: str | None = None, *, python2: bool = False) -> ModuleType:
    """Runs one file of old code as a module, named after the file unless `name` is given.

    The module is put in `sys.modules`, so that the files loaded after it can import it by that name.
    """
    path = Path(path)
    return _load(path, name or path.stem, Dialect(python2))


def _load(path: Path, name: str, dialect: Dialect) -> ModuleType:
    path = path.absolute()
    spec = importlib.util.spec_from_file_location(name, path, loader=OldLoader(name, str(path), dialect))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)

    shadowed = sys.modules.get(name)
    sys.modules[name] = module
    try:
        with old_imports(dialect):
            spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        if shadowed:
            sys.modules[name] = shadowed
        raise
    return module


class OldLoader(SourceFileLoader):
    """It neither reads nor writes a `.pyc` file: its code is kept in our own cache."""

    def __init__(self, name: str, path: str, dialect: Dialect) -> None:
        super().__init__(name, path)
        self.dialect = dialect

    def get_code(self, fullname: str) -> CodeType:
        return compile_old(self.get_data(self.path), self.path, self.dialect.python2)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = old_builtins(self.dialect)
        with _finding_old_code(self.dialect):
            try:
                exec(self.get_code(self.name), vars(module))
            except TypeError as error:
                if not old_protos.is_refusal(error, module):
                    raise
                old_protos.build_messages(module, ast.parse(self.get_data(self.path)))


class _OldFinder:
    """Gives the user's source files our loader. It is on `sys.meta_path` only while old code is being imported."""

    def __init__(self) -> None:
        self._users = 0
        self._lock = threading.RLock()

    def count_user(self, change: int) -> None:
        with self._lock:
            self._users += change
            # A new list, because another thread may be walking the present one.
            others = [finder for finder in sys.meta_path if finder is not self]
            sys.meta_path = [self, *others] if self._users else others

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        dialect = _dialect.get() or _process_dialect
        if dialect is None:
            return None

        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in finders)
        spec = next(filter(None, specs), None)
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return spec

        spec.loader = loader_for(name, spec.origin, dialect) or spec.loader
        return spec


_finder = _OldFinder()


@contextmanager
def _finding_old_code(dialect: Dialect) -> Iterator[None]:
    token = _dialect.set(dialect)
    _finder.count_user(+1)
    added_builtins.share()
    try:
        yield
    finally:
        added_builtins.share()
        _finder.count_user(-1)
        _dialect.reset(token)


class Importer:
    """The ways in which old code imports, for one version of Python and of TensorFlow."""

    def __init__(self, views: Views, dialect: Dialect) -> None:
        self.dialect = dialect
        self.views = views
        # For each import of a library so far: its result, and what `sys.modules` then had under its name.
        self._results: dict[tuple[Any, ...], tuple[ModuleType, ModuleType | None]] = {}

        # These import on behalf of old code, so what they load is old code too.
        vars(self.views.view("importlib"))["import_module"] = self.import_module
        vars(self.views.view("importlib.util"))["spec_from_file_location"] = self.spec_from_file_location
        vars(self.views.view("imp"))["load_source"] = self.load_source

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        # An import inside a function may run for every example.
        importer = globals or {}
        request = (name, level, importer.get("__package__"), "absolute_import" in importer, *(fromlist or ()))
        known = self._results.get(request)
        if known and known[1] is sys.modules.get(name):
            return known[0]

        level = max(level, 0)  # Python 2's default was -1
        if level == 0:
            name = re.sub(r"^tensorflow_core\b", "tensorflow", name)  # where 1.15 kept its code
        top = name.partition(".")[0]
        if self.dialect.python2 and level == 0 and _is_sibling(top, importer):
            level = 1

        if top == "numpy" and not level and self.views is views_for(*self.dialect):
            arithmetic.check_rules()

        with _finding_old_code(self.dialect):
            if level or not self._has_view(top):
                module = builtins.__import__(name, globals, locals, fromlist, level)
            else:
                module = self._import_from_views(name, fromlist)
        if not level and _is_loaded_library(top):
            self._results[request] = module, sys.modules.get(name)
        return module

    def _import_from_views(self, name: str, fromlist: Sequence[str] | None) -> ModuleType:
        module = self._import_viewed(name)
        if not fromlist:
            return self.views.view(name.partition(".")[0])
        if isinstance(module, View) or is_original(module.__name__):
            self._check_names(name, module, fromlist)
        return builtins.__import__(module.__name__, fromlist=fromlist) if _is_package(module) else module

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        with _finding_old_code(self.dialect):
            if self._has_view(name.partition(".")[0]):
                return self._import_viewed(name)
            return importlib.import_module(name, package)

    def spec_from_file_location(self, name: str, location: Any = None, **options: Any) -> ModuleSpec | None:
        spec = importlib.util.spec_from_file_location(name, location, **options)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = OldLoader(name, os.fspath(location), self.dialect)
        return spec

    def load_source(self, name: str, pathname: str, file: object = None) -> ModuleType:
        return _load(Path(pathname), name, self.dialect)

    def _has_view(self, top: str) -> bool:
        if top not in self.views.table:
            return False
        if top.startswith("tensorflow") or (_is_loaded_library(top) and top in self.views.table[top].sources):
            return True
        # The user may have a module of their own under such a name.
        spec = PathFinder.find_spec(top)
        return not (spec and spec.origin) or installed.is_library(top, spec.origin)

    def _import_viewed(self, name: str) -> ModuleType:
        module = self.views.module(name)

        # As Python does, make a submodule an attribute of its package.
        parent_name, _, last = name.rpartition(".")
        if parent_name:
            parent = self._import_viewed(parent_name)
            if isinstance(parent, View) and not hasattr(parent, last):
                vars(parent)[last] = module
        return module

    def _check_names(self, path: str, module: ModuleType, names: Sequence[str]) -> None:
        """Python would replace our message for a missing name with its own."""
        for name in names:
            try:
                getattr(module, "__all__" if name == "*" else name)
            except MissingName as error:
                try:
                    self._import_viewed(f"{path}.{name}")
                except MissingModule:
                    raise MissingModule(str(error)) from None
            except AttributeError:
                # One of 1.15's modules may have no `__all__`, or be only half loaded.
                if isinstance(module, View):
                    raise


def _is_loaded_library(name: str) -> bool:
    return not isinstance(getattr(sys.modules.get(name), "__loader__", None), OldLoader | None)


def _is_package(module: ModuleType) -> bool:
    return sys.modules.get(module.__name__) is module and hasattr(module, "__path__")


def _is_sibling(name: str, importer: Mapping[str, Any]) -> bool:
    """Python 2 looked in the importing module's own package first."""
    package = sys.modules.get(importer.get("__package__") or "")
    if package is None or "absolute_import" in importer:
        return False
    spec = PathFinder.find_spec(name, list(package.__path__))
    return spec is not None and spec.origin is not None


@cache
def old_builtins(dialect: Dialect) -> dict[str, Any]:
    names = dict(vars(builtins))
    names.update(HELPERS)
    if dialect.python2:
        names.update(python2_builtins.NAMES | evaluation.NAMES)
    names["__import__"] = Importer(views_for(*dialect), dialect)
    names[OLD_CODE] = dialect
    added_builtins.follow(names)
    return names
