"""Methods that NumPy's and Pillow's objects have lost. Old code is compiled to look these names up here."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from PIL.ImageDraw import ImageDraw
from PIL.ImageFont import FreeTypeFont, ImageFont

from . import arrays
from .ragged import AcceptingRagged


def _newbyteorder(array: np.ndarray, new_order: Any = "S") -> np.ndarray:
    return array.view(array.dtype.newbyteorder(new_order))


def _itemset(array: np.ndarray, *arguments: Any) -> None:
    *index, value = arguments
    if len(index) == 1 and isinstance(index[0], tuple):
        index = list(index[0])

    if len(index) > 1:
        array[tuple(index)] = value
    elif index or array.size == 1:
        array.flat[index[0] if index else 0] = value
    else:
        raise ValueError("itemset needs an index, unless the array has one element.")


def _getsize(
    font: Any, text: Any, direction: Any = None, features: Any = None, language: Any = None, stroke_width: int = 0
) -> tuple[int, int]:
    """Measured from the origin, so the gap above the letters counts."""
    _, _, right, bottom = font.getbbox(text, direction=direction, features=features, language=language)
    return right + 2 * stroke_width, bottom + 2 * stroke_width


def _getsize_multiline(
    font: Any,
    text: Any,
    direction: Any = None,
    spacing: int = 4,
    features: Any = None,
    language: Any = None,
    stroke_width: int = 0,
) -> tuple[int, int]:
    lines = text.splitlines() if isinstance(text, bytes) else text.split("\n")
    width = max(_getsize(font, line, direction, features, language, stroke_width)[0] for line in lines)
    _, height = _getsize(font, "A", stroke_width=stroke_width)
    return width, len(lines) * (height + spacing) - spacing


def _multiline_textsize(
    draw: ImageDraw, text: Any, font: Any = None, spacing: int = 4, direction: Any = None, *more: Any, **options: Any
) -> tuple[int, int]:
    return _getsize_multiline(font or draw.getfont(), text, direction, spacing, *more, **options)


def _textsize(
    draw: ImageDraw, text: Any, font: Any = None, spacing: int = 4, *more: Any, **options: Any
) -> tuple[int, int]:
    if (b"\n" if isinstance(text, bytes) else "\n") in text:
        return _multiline_textsize(draw, text, font, spacing, *more, **options)
    return _getsize(font or draw.getfont(), text, *more, **options)


# For each name: the types that had it, and a function that takes the object first.
_LOST: dict[str, tuple[type | tuple[type, ...], Callable[..., Any]]] = {
    "tostring": ((np.ndarray, np.generic), lambda array, *order, **options: array.tobytes(*order, **options)),
    "ptp": (np.ndarray, np.ptp),
    "newbyteorder": (np.ndarray, _newbyteorder),
    "itemset": (np.ndarray, _itemset),
    "getsize": ((FreeTypeFont, ImageFont), _getsize),
    "getsize_multiline": (FreeTypeFont, _getsize_multiline),
    "getoffset": (FreeTypeFont, lambda font, text: font.getbbox(text)[:2]),
    "textsize": (ImageDraw, _textsize),
    "multiline_textsize": (ImageDraw, _multiline_textsize),
}
# `np.random` has no view, since libraries recognise it by its identity.
_DRAWS = {"choice", "permutation"}

_SORTS = {"argsort", "argpartition"}


def _finder_of_draw(name: str) -> Callable[[Any], Any]:
    def find(value: Any) -> Any:
        found = getattr(value, name)
        if value is np.random:
            return _accepting_ragged(found)
        return AcceptingRagged(found) if type(value) is np.random.RandomState else found

    return find


_accepting_ragged = lru_cache(AcceptingRagged)


def _finder_of_sort(name: str) -> Callable[[Any], Any]:
    function = getattr(arrays, name)
    return lambda value: partial(function, value) if type(value) is np.ndarray else getattr(value, name)


def _finder_of_lost(name: str) -> Callable[[Any], Any]:
    kinds, function = _LOST[name]

    def find(value: Any) -> Any:
        is_lost = isinstance(value, kinds) and not hasattr(value, name)
        return partial(function, value) if is_lost else getattr(value, name)

    return find


# For each name, a function that gives a value's attribute as old code knew it.
FINDERS = {
    **{name: _finder_of_lost(name) for name in _LOST},
    **{name: _finder_of_draw(name) for name in _DRAWS},
    **{name: _finder_of_sort(name) for name in _SORTS},
}
