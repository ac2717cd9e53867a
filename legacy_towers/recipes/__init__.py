"""The models. Each is a package that offers an `INTERFACE` and its drop-in `SCRIPTS` without importing TensorFlow.

Its `recipe` module has the `RECIPE`, which does the work.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .base import Recipe
    from .interface import Interface
    from .scripts import Script

MODELS = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)


def interface_of(model: str) -> "type[Interface]":
    return import_module(f"{__name__}.{model}").INTERFACE


def scripts_of(model: str) -> "dict[str, Script]":
    return import_module(f"{__name__}.{model}").SCRIPTS


def recipe_of(model: str) -> "type[Recipe[Any]]":
    return import_module(f"{__name__}.{model}.recipe").RECIPE
