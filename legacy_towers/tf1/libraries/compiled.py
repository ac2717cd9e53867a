"""Tells Numba, which knows NumPy's functions by their identity, what old code's wrappers stand for."""

from typing import Any

import numpy as np
from numba.core.registry import cpu_target
from numba.extending import typeof_impl

from .ragged import AcceptingRagged

__all__: list[str] = []


@typeof_impl.register(AcceptingRagged)
def _type_of_wrapper(function: AcceptingRagged, context: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(getattr(np, function.__name__))
