"""The models of the command line; docs/extending.md shows how to add one.

Each is a package that describes itself in a `SPEC`, without importing TensorFlow. The `RECIPE` in its `recipe` module
does the work.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .base import Recipe
    from .spec import ModelSpec

MODELS = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg and module.name != "user_code")


def spec_of(model: str) -> "ModelSpec":
    return import_module(f"{__name__}.{model}").SPEC


def recipe_of(model: str) -> "type[Recipe[Any]]":
    return import_module(f"{__name__}.{model}.recipe").RECIPE
