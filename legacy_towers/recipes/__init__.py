"""The models. Each is a package that offers a `RECIPE` and its drop-in `SCRIPTS`."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .base import Recipe
    from .scripts import Script

MODELS = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)


def recipe_of(model: str) -> "type[Recipe[Any]]":
    return import_module(f"{__name__}.{model}").RECIPE


def scripts_of(model: str) -> "dict[str, Script]":
    return import_module(f"{__name__}.{model}").SCRIPTS
