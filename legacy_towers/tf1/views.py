"""Modules as old code sees them: today's module, with the names that it has lost or changed laid over it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from inspect import ismodule
from operator import attrgetter
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from ..errors import install_hint
from .missing import MissingModule, MissingName, located, nearest_spelling, unavailable

OURS = __package__
ORIGINAL = f"{OURS}.original"
_EXTRA_PACKAGES = ("tf_keras", "scipy")


@dataclass(frozen=True)
class OldModule:
    """Where an old module's names are today. Each place is written `module` or `module:attribute`."""

    sources: tuple[str, ...] = ()  # searched in order; our own modules offer only their `__all__`
    names: Mapping[str, str] = field(default_factory=dict)  # single names, which come first
    same_as: str = ""  # another old module that this one is a second path to
    rest: str = ""  # searched last, and not by `import *` if there are sources: so the other names never load it
    not_starred: frozenset[str] = frozenset()  # names that `import *` leaves out
    constant: bool = False  # whether nothing ever replaces one of its names, as `sys.stdout` is replaced

    @property
    def homes(self) -> tuple[str, ...]:
        return (*self.sources, self.rest) if self.rest else self.sources


def old(*sources: str, rest: str = "", **names: str) -> OldModule:
    return OldModule(sources, names, rest=rest)


def original(place: str) -> str:
    """A place in TensorFlow 1.15's own sources, or in Keras's. Its first use fetches them."""
    return f"{ORIGINAL}.{place}"


def picked(place: str, names: str) -> dict[str, str]:
    """Some names from one place."""
    separator = "." if ":" in place else ":"
    return {name: f"{place}{separator}{name}" for name in names.split()}


def fetch(place: str) -> Any:
    try:
        return resolve_name(place) if ":" in place else import_module(place)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_PACKAGES:
            raise
        raise MissingModule(located(f"this needs {error.name}. {install_hint('tf1')}")) from None


class Views:
    """A table of old modules, by their old dotted names."""

    def __init__(
        self, table: Mapping[str, OldModule], advice: Mapping[str, str], is_served: Callable[[str], bool]
    ) -> None:
        self.table = dict(table)
        self._advice = advice
        self._is_served = is_served
        self._made: dict[str, View] = {}

        # A package on the way to a listed module is 1.15's if we load that, or else today's.
        for name in table:
            while "." in name:
                name = name.rpartition(".")[0]
                self.table.setdefault(name, old(rest=original(name)) if is_served(name) else old(name))

    def view(self, name: str) -> "View":
        name = self.table[name].same_as or name
        if name not in self._made:
            # A class of its own, for the properties that it gains.
            self._made[name] = type("View", (View,), {"__slots__": ()})(name, self)
        return self._made[name]

    def module(self, name: str) -> ModuleType:
        """What `import name` finds."""
        if name in self.table:
            view = self.view(name)
            for source in self.table[view.__name__].sources:
                fetch(source)
            return view

        parent_name, _, last = name.rpartition(".")
        parent = self.module(parent_name)
        homes = self.table[parent.__name__].homes if isinstance(parent, View) else (parent.__name__,)

        # 1.15's packages often hide a submodule behind another thing of the same name, so its files come first.
        found = _submodule(filter(is_original, homes), last) or getattr(parent, last, None)
        if not isinstance(found, ModuleType):
            found = _submodule(homes, last)
        if found is None:
            raise MissingModule(located(self.explain_missing(name)))
        return found

    def find(self, module: str, name: str) -> tuple[Any, Any]:
        """What a name stands for, and the module or object of today's that has it under that name, if any does."""
        entry = self.table[module]
        path = f"{module}.{name}"
        if name in entry.names:
            return fetch(entry.names[name]), None
        if path in self.table:
            return self.view(path), None

        is_special = name.startswith("__")
        for source in entry.sources if is_special and entry.sources else entry.homes:
            home = fetch(source)
            if source.startswith(f"{OURS}.") and not is_original(source) and name not in home.__all__:
                continue
            try:
                return getattr(home, name), home
            except AttributeError:
                continue

        if is_special:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        if found := _submodule(filter(is_original, entry.homes), name):
            return found, None
        raise MissingName(located(self.explain_missing(path)))

    def public_names(self, module: str) -> list[str]:
        entry = self.table[module]
        names = set(entry.names)
        for source in entry.sources or entry.homes:
            home = fetch(source)
            declared = getattr(home, "__all__", None)
            names.update(declared or [name for name in dir(home) if not name.startswith("_")])
        return sorted(names - entry.not_starred)

    def children(self, module: str) -> list[str]:
        paths = (path.rpartition(".") for path in self.table)
        return [last for parent, _, last in paths if parent == module]

    def explain_missing(self, path: str) -> str:
        """Says that a name is not there, and what comes nearest."""
        return f"{unavailable(path)} {self._nearest(path)}".strip()

    def _nearest(self, path: str) -> str:
        if path in self._advice:
            return self._advice[path]

        module, _, name = path.rpartition(".")
        known = [*self.public_names(module), *self.children(module)] if module in self.table else []
        if self._is_served(module):
            known += dir(self.module(module))
        spelling = nearest_spelling(name, known)

        # The advice for the innermost package that has any.
        while module and module not in self._advice:
            module = module.rpartition(".")[0]
        return spelling + self._advice.get(module, "")


def is_original(place: str) -> bool:
    return place.startswith(f"{ORIGINAL}.")


def _submodule(homes: Iterable[str], last: str) -> ModuleType | None:
    for home in filter(ismodule, map(fetch, homes)):
        submodule = f"{home.__name__}.{last}"
        try:
            return import_module(submodule)
        except ModuleNotFoundError as error:
            if error.name != submodule:
                raise
    return None


class View(ModuleType):
    """An old module. It is never in `sys.modules`, so only old code sees it.

    Old code reads `np.zeros` or `random.random` in its innermost loops. So a name is searched for once, and after
    that reading it runs no Python code.
    """

    __slots__ = ("_views",)

    def __init__(self, name: str, views: Views) -> None:
        super().__init__(name)
        super().__setattr__("_views", views)
        vars(self)["__getattr__"] = self._search  # a method of that name would slow down every name

    def _search(self, name: str) -> Any:
        if name == "__all__":
            return self._views.public_names(self.__name__)

        found, home = self._views.find(self.__name__, name)
        if home is None or self._views.table[self.__name__].constant:
            vars(self)[name] = found
        elif not name.startswith("__"):
            # Whoever replaces the name in today's module replaces it here too.
            setattr(type(self), f"_home_of_{name}", home)
            setattr(type(self), name, property(attrgetter(f"_home_of_{name}.{name}")))
        return found

    def _forget(self, name: str) -> None:
        vars(self).pop(name, None)
        if isinstance(vars(type(self)).get(name), property):
            delattr(type(self), name)

    def _is_real(self, name: str) -> bool:
        entry = self._views.table[self.__name__]
        return self.__name__ in entry.sources and name not in entry.names

    def __setattr__(self, name: str, value: object) -> None:
        # `sys.stdout = log` must reach the real module. A name that only old code sees is set for old code alone.
        if self._is_real(name):
            setattr(fetch(self.__name__), name, value)
        if not self._is_real(name) or getattr(self, name) is not value:
            self._forget(name)
            vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        if self._is_real(name) and name not in vars(self):
            delattr(fetch(self.__name__), name)
        self._forget(name)

    def __dir__(self) -> list[str]:
        return sorted({*self.__all__, *self._views.children(self.__name__)})
