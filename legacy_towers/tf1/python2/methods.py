"""Methods that Python 2's own types have lost or changed. Old code is compiled to look these names up here."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from .builtins import sort_key
from .strings import CODEC, ByteString

# For each method's name: the types that had it, and a function of the value that gives it back.
_Methods = dict[str, tuple[type | tuple[type, ...], Callable[[Any], Any]]]


def _as_list(name: str) -> Callable[[Any], Any]:
    def bind(mapping: Mapping[Any, Any]) -> Any:
        method = getattr(mapping, name)
        # A dict whose keys are attributes may hold anything under that name, as in `config.values`.
        is_built_in = isinstance(method, BuiltinMethodType) and method.__name__ == name
        is_pythons_own = is_built_in or (isinstance(method, MethodType) and method.__module__ == "collections.abc")
        return (lambda: list(method())) if is_pythons_own else method

    return bind


def _as_iterator(name: str) -> Callable[[Any], Any]:
    return lambda mapping: lambda: iter(getattr(mapping, name)())


def _sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> None:
    list.sort(items, key=key if cmp is None else sort_key(cmp, key), reverse=reverse)


def _decode(text: str, encoding: str = "ascii", errors: str = "strict") -> str:
    """Text is decoded already, as UTF-8 with any other byte kept. Gets those bytes back first."""
    return text.encode(*CODEC).decode(encoding, errors)


def _encode(text: str, encoding: str = "utf-8", errors: str = "strict") -> ByteString:
    return ByteString(text.encode(encoding, "surrogateescape" if errors == "strict" else errors))


_CHANGED: _Methods = {
    "keys": (Mapping, _as_list("keys")),
    "values": (Mapping, _as_list("values")),
    "items": (Mapping, _as_list("items")),
    "encode": (str, partial(MethodType, _encode)),
    "sort": (list, lambda items: MethodType(_sort, items) if type(items).sort is list.sort else items.sort),
}
_REMOVED: _Methods = {
    "iterkeys": (Mapping, _as_iterator("keys")),
    "itervalues": (Mapping, _as_iterator("values")),
    "iteritems": (Mapping, _as_iterator("items")),
    "viewkeys": (Mapping, lambda mapping: mapping.keys),
    "viewvalues": (Mapping, lambda mapping: mapping.values),
    "viewitems": (Mapping, lambda mapping: mapping.items),
    "has_key": (Mapping, lambda mapping: mapping.__contains__),
    "next": (Iterator, lambda iterator: iterator.__next__),
    "xreadlines": (Iterator, lambda file: lambda: file),
    "decode": (str, partial(MethodType, _decode)),
    "message": (BaseException, lambda error: error.args[0] if len(error.args) == 1 else ""),
    "func_name": (FunctionType, lambda function: function.__name__),
    "func_code": (FunctionType, lambda function: function.__code__),
}


def _finder(name: str) -> Callable[[Any], Any]:
    """A function that gives a value's attribute as Python 2 had it."""
    kinds, bind = _CHANGED.get(name) or _REMOVED[name]
    # These need no test, and an abstract class's is slow.
    plain = {kind for kind in (dict, defaultdict, list, str) if issubclass(kind, kinds)}

    def find(value: Any) -> Any:
        if type(value) in plain:
            return bind(value)
        is_old = isinstance(value, kinds) and (name in _CHANGED or not _has_own(value, name))
        return bind(value) if is_old else getattr(value, name)

    return find


FINDERS = {name: _finder(name) for name in (*_CHANGED, *_REMOVED)}


def _has_own(value: Any, name: str) -> bool:
    # `hasattr` would run a property twice, and a dict whose keys are attributes may raise KeyError from it.
    return hasattr(type(value), name) or (not isinstance(value, dict) and hasattr(value, name))
