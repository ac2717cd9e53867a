"""Putting work off until a module is imported, so that a process which never imports it does not pay."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from .._tf import patches


def on_first_import(matches: Callable[[str], bool], action: Callable[[], None]) -> None:
    """Calls `action`, which may import the module itself, just before the first module that matches is imported."""
    patches.IMPORT_FINDER(0, _Trigger(matches, action))


def when_used(module: str, action: Callable[[], None]) -> None:
    """The same for one module, or at once if that has been imported."""
    if module in sys.modules:
        action()
    else:
        on_first_import(lambda name: name == module, action)


class _Trigger:
    def __init__(self, matches: Callable[[str], bool], action: Callable[[], None]) -> None:
        self._matches = matches
        self._action = action

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self._matches(name):
            return None

        # A finder before this one has had its turn, or is the one that is asking.
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.loader:
            spec.loader = _Postponing(spec.loader, self._fire)
        return spec

    def _fire(self) -> None:
        if self in sys.meta_path:
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            self._action()


class _Postponing(Loader):
    """Acts when the module is loaded, because a program may only be asking whether it is installed."""

    def __init__(self, loader: Loader, action: Callable[[], None]) -> None:
        self._loader = loader
        self._action = action

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        self._action()
        module = import_module(spec.name)
        self._real_spec = module.__spec__
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._real_spec
