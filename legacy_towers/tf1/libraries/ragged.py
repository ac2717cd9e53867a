"""Until NumPy 1.24, any function made an array of objects from a list whose rows differ in length."""

from collections.abc import Callable, Iterable, Sequence
from operator import is_
from typing import Any

import numpy as np

# Their first argument holds several arrays, and could be any iterable.
_JOINING = {"concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"}


class AcceptingRagged:
    """A function of NumPy's. It passes for that function, since libraries such as pandas look for theirs in tables."""

    def __init__(self, function: Callable[..., Any]) -> None:
        vars(self).update(
            __wrapped__=function, __doc__=function.__doc__, _joins=getattr(function, "__name__", "") in _JOINING
        )

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self._joins and arguments and _is_only_iterable(arguments[0]):
            arguments = (list(arguments[0]), *arguments[1:])
        try:
            return self.__wrapped__(*arguments, **options) if options else self.__wrapped__(*arguments)
        except ValueError as error:
            if not _is_about_raggedness(error):
                raise
            given = [*arguments, *options.values()]
            arrays = [as_array_if_ragged(value) for value in given[self._joins :]]
            if self._joins:
                arrays.insert(0, [as_array_if_ragged(value) for value in given[0]])
            if all(map(is_, arrays, given)):
                raise
        return self.__wrapped__(*arrays[: len(arguments)], **dict(zip(options, arrays[len(arguments) :])))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ == other

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return AcceptingRagged, (self.__wrapped__,)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def _is_only_iterable(value: Any) -> bool:
    return not hasattr(value, "__getitem__") and isinstance(value, Iterable)


def _is_about_raggedness(error: ValueError) -> bool:
    return "inhomogeneous shape" in str(error)


def as_array_if_ragged(value: Any) -> Any:
    if isinstance(value, Sequence):
        try:
            np.shape(value)
        except ValueError as error:
            if _is_about_raggedness(error):
                return np.array(value, dtype=object)
    return value
