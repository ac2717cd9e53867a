"""joblib and Dask send the main script's functions to their workers by value, with cloudpickle. They stay old code."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from .._tf import patches
from ..errors import OLD_CODE
from ..tf1.imports import old_builtins
from ..tf1.versions import Dialect
from ..tf1.views import View
from .first_import import when_used

_Function = Callable[..., Any]


def adapt(dialect: Dialect) -> None:
    for patch in (patches.CLOUDPICKLE, patches.JOBLIB_CLOUDPICKLE):
        (module,) = patch.modules()
        when_used(module, partial(_adapt_pickler, patch, dialect))


def _adapt_pickler(patch: patches.Attributes, dialect: Dialect) -> None:
    with suppress(AttributeError):  # before version 3, the pickler was elsewhere
        patch.apply(partial(_reducing_old_code, dialect))


def _reducing_old_code(dialect: Dialect, reduce: _Function) -> _Function:
    def reduce_old(pickler: Any, value: Any) -> Any:
        if isinstance(value, View):
            return _import_old, (dialect, value.__name__)

        reduced = reduce(pickler, value)
        names = getattr(value, "__builtins__", {}) if type(value) is FunctionType else {}
        if reduced is NotImplemented or OLD_CODE not in names:
            return reduced
        make, *parts, fill = reduced
        return partial(_make_old, names[OLD_CODE], make), *parts, partial(_fill_old, fill)

    return reduce_old


def _import_old(dialect: Dialect, name: str) -> ModuleType:
    return old_builtins(dialect)["__import__"].import_module(name)


def _make_old(dialect: Dialect, make: _Function, *arguments: Any) -> FunctionType:
    """A function takes its builtins from its globals as it is made, so it is made twice."""
    made = make(*arguments)
    made.__globals__["__builtins__"] = old_builtins(dialect)
    return FunctionType(made.__code__, made.__globals__, made.__name__, made.__defaults__, made.__closure__)


def _fill_old(fill: _Function, function: Any, state: Any) -> None:
    fill(function, state)
    function.__globals__["__builtins__"] = function.__builtins__  # for the functions that it defines
