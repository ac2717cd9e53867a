"""The rules by which NumPy 1 mixed types, and its way of printing scalars. NumPy 2.1 keeps both for each thread."""

import os
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np

from ..._tf import patches
from ...console import warn
from ...errors import install_hint

_HAS_OLD_RULES = patches.NUMPY_RULES.exists()
_CHOICE = "NPY_PROMOTION_STATE"
_SYMPTOMS = "a sum of uint8 values wraps round, and a float32 array times np.sqrt(2) is float64"


def restore_old_rules() -> None:
    """For every thread of this process, and of those that it starts. Call it again once TensorFlow is imported."""
    if _HAS_OLD_RULES:
        patches.NUMPY_RULES_INHERITED.set("legacy")

    _set_up_thread()
    patches.NUMPY_THREADS.apply(_after_setting_up_thread)
    patches.NUMPY_RAW_THREADS.apply(_starting_set_up)
    if patches.NUMPY_PY_FUNCS.is_imported():
        patches.NUMPY_PY_FUNCS.apply(_after_setting_up_thread)
        if not _HAS_OLD_RULES:
            _warn_of_this_numpy()
    patches.WARNING_FILTER("ignore", message="Conversion of an array with ndim > 0 to a scalar")


@cache
def check_rules() -> None:
    """Old code has imported NumPy. A port's own arithmetic would change with it, so there the user chooses."""
    choice = os.environ.get(_CHOICE)
    if not _HAS_OLD_RULES:
        _warn_of_this_numpy()
    elif choice == "legacy":
        restore_old_rules()
    elif choice is None and not np.__version__.startswith("1."):
        warn(
            f"old code imports NumPy, which outside `legacy-towers run` keeps NumPy 2's arithmetic: {_SYMPTOMS}. "
            f"Set {_CHOICE}=legacy for the old rules in the whole program, or {_CHOICE}=weak to accept the new."
        )


@cache
def _warn_of_this_numpy() -> None:
    warn(
        f"NumPy {np.__version__} lacks the arithmetic that old code was written for: {_SYMPTOMS}. "
        f"NumPy 1.26 to 2.1 have it. {install_hint('tf1')}"
    )


def _set_up_thread() -> None:
    if _HAS_OLD_RULES:
        patches.NUMPY_RULES("legacy")
    if not np.get_printoptions()["legacy"]:
        patches.NUMPY_PRINTING(legacy="1.21")


def _after_setting_up_thread(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        _set_up_thread()
        return function(*arguments, **options)

    return call


def _starting_set_up(start: Callable[..., int]) -> Callable[..., int]:
    return lambda function, *rest: start(_after_setting_up_thread(function), *rest)
