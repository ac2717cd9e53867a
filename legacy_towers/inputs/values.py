"""Python values as the arrays that tf.data takes: one example of a sequence, or one batch of a generator."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import warn
from ..errors import Failure

# An array, a tensor or a Python value, or tuples and dicts of them, as `tf.nest` walks them.
Nest: TypeAlias = Any
Shape = tuple[int | None, ...]

# Copying this much takes longer than a call from Python.
_LARGE_BYTES = 64 << 10
_TENSOR_ALIGNMENT = 64
_FLOAT32 = np.finfo(np.float32)


class Signature:
    """The structure, types and shapes that some values have in common. Tuples and dicts nest; a list is an array.

    Args:
        samples: What each value is called in a message, and the value.

    Attributes:
        dtypes, shapes: Those of each array, in the order of `tf.nest.flatten`. A size that varies is None.
    """

    def __init__(self, samples: Iterable[tuple[str, Nest]]) -> None:
        rest = iter(samples)
        self._first, value = next(rest)
        self._structure = _structure_of(value)
        arrays = arrays_of(value, self._first)
        self.dtypes = [array.dtype for array in arrays]
        self.shapes: list[Shape] = [array.shape for array in arrays]
        self._first_shapes = list(self.shapes)
        self.first_varying: dict[tuple[int, int], str] = {}
        self._are_empty = [not array.size for array in arrays]
        self._said_rounded = False
        for name, value in rest:
            self._widen(name, value)

    def arrays(self, value: Nest, name: str, advice: str) -> tuple[np.ndarray, ...]:
        """The value's arrays, which must fit. `advice` is for one of another size."""
        converted = []
        for position, array in enumerate(self._checked(value, name)):
            if any(size not in (None, found) for size, found in zip(self.shapes[position], array.shape)):
                raise Failure(f"{self._disagreement(position, array, name)} {advice}")
            converted.append(self._cast(position, array, name))
        return tuple(converted)

    def pack(self, parts: Iterable[object]) -> Nest:
        return tf.nest.pack_sequence_as(self._structure, list(parts))

    def _cast(self, position: int, array: np.ndarray, name: str) -> np.ndarray:
        """A copy in the common type. The graph has that type by now, so a value that does not fit it is refused."""
        dtype = self.dtypes[position]
        if array.dtype == dtype or not array.size:
            return array.astype(dtype)

        advice = "Give them all one type, with astype."
        if dtype.kind == "O" or not np.can_cast(array.dtype, dtype, "same_kind"):
            raise Failure(f"{self._disagreement(position, array, name)} {advice}")
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
            changed = (cast != array) | (cast.astype(array.dtype) != array)
        changed &= array == array  # NaN stays NaN
        if not changed.any():
            return cast

        # float64 is NumPy's default, so it often turns up where nobody needs its digits.
        is_rounded = np.isclose(cast, array, rtol=_FLOAT32.eps, atol=_FLOAT32.tiny) & (array.dtype.kind in "fc")
        lost = array[changed & ~is_rounded]
        if lost.size:
            raise Failure(
                f"{name} has {lost[0]} as {_type_name(array.dtype)}{self._where(position)}, which does not fit "
                f"the {_type_name(dtype)} that was judged from the first ones. {advice}"
            )
        if not self._said_rounded:
            self._said_rounded = True
            warn(f"{self._disagreement(position, array, name)} Such values are rounded to {_type_name(dtype)}.")
        return cast

    def _widen(self, name: str, value: Nest) -> None:
        for position, array in enumerate(self._checked(value, name)):
            # An empty list has no type of its own.
            if array.size:
                known = array.dtype if self._are_empty[position] else self.dtypes[position]
                if (known.kind == "O") != (array.dtype.kind == "O"):
                    raise Failure(self._disagreement(position, array, name))
                self.dtypes[position] = _common_type(known, array.dtype)
                self._are_empty[position] = False

            sizes = list(self.shapes[position])
            for axis, found in enumerate(array.shape):
                if sizes[axis] not in (None, found):
                    sizes[axis] = None
                    self.first_varying[position, axis] = self._disagreement(position, array, name)
            self.shapes[position] = tuple(sizes)

    def _checked(self, value: Nest, name: str) -> list[np.ndarray]:
        if _structure_of(value) != self._structure:
            raise Failure(f"{name} is not made of the same tuples and dict keys as {self._first}.")
        arrays = arrays_of(value, name)
        for position, array in enumerate(arrays):
            if array.ndim != len(self.shapes[position]):
                raise Failure(self._disagreement(position, array, name))
        return arrays

    def _disagreement(self, position: int, array: np.ndarray, name: str) -> str:
        where = self._where(position)
        expected = f"{_type_name(self.dtypes[position])} of shape {self._first_shapes[position]}"
        return f"{name} has {_type_name(array.dtype)} of shape {array.shape}{where}, but {self._first} has {expected}."

    def _where(self, position: int) -> str:
        return f" in part {position}" if len(self.shapes) > 1 else ""


def warn_if_stacked(value: Nest, name: str) -> None:
    """A list is one array, though `[inputs, targets]` was hardly meant as one."""
    if not isinstance(value, list) or len(value) < 2:
        return
    kinds = (np.ndarray, list) if len(value) == 2 else np.ndarray
    shapes = {arrays_of(item, name)[0].shape if isinstance(item, kinds) else () for item in value}
    if len(shapes) == 1 and () not in shapes:
        warn(
            f"{name} is a list of {len(value)} arrays of one shape, so they are stacked into one array. If they are "
            "parts, such as inputs and targets, yield or return a tuple; if not, np.stack them."
        )


def copied(value: Nest) -> Nest:
    """A copy of the arrays and of the plain containers round them. Other objects are shared."""
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    if type(value) is dict:
        return {key: copied(part) for key, part in value.items()}
    if type(value) is list:
        is_flat = value and isinstance(value[0], int | float)
        return value.copy() if is_flat else list(map(copied, value))
    if type(value) is tuple:
        return tuple(map(copied, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(copied, value))
    return value


def tensor_type(dtype: np.dtype[Any]) -> tf.DType:
    return tf.string if dtype.kind in "OSU" else tf.as_dtype(dtype)


def joined_for_tensorflow(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Their concatenation, aligned as a tensor is. TensorFlow copies any other array while it holds the GIL."""
    first = arrays[0]
    if first.dtype == object:
        return np.concatenate(arrays)
    if len(arrays) == 1 and first.dtype.isnative:
        is_cheap_to_pass = first.nbytes < _LARGE_BYTES or not _misalignment(first)
        if is_cheap_to_pass:
            return np.ascontiguousarray(first)

    shape = (sum(map(len, arrays)), *first.shape[1:])
    return np.concatenate(arrays, out=aligned_empty(shape, first.dtype.newbyteorder("=")))


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """NumPy cannot be asked for an alignment, so the array starts part of the way into a larger one."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + _TENSOR_ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory.data, _misalignment(memory))


def _misalignment(array: np.ndarray) -> int:
    return -array.ctypes.data % _TENSOR_ALIGNMENT


def as_bytes(array: np.ndarray) -> np.ndarray:
    """Text and paths as UTF-8, which is all that a string tensor holds. Numbers are left as they are."""
    if array.dtype.kind not in "OSU":
        return array
    encoded = np.empty(array.size, object)
    encoded[:] = [item if isinstance(item, bytes) else _encode(item) for item in array.ravel().tolist()]
    return encoded.reshape(array.shape)


def _encode(item: object) -> bytes:
    if not isinstance(item, str | os.PathLike):
        raise Failure(f"an example may hold numbers, arrays of them and strings, not a {type(item).__name__}.")
    return os.fspath(item).encode(errors="surrogateescape")


def _structure_of(value: Nest) -> Nest:
    if isinstance(value, Mapping):
        return {key: _structure_of(part) for key, part in value.items()}
    if isinstance(value, tuple):
        parts = map(_structure_of, value)
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    return 0


def arrays_of(value: Nest, name: str) -> list[np.ndarray]:
    if isinstance(value, Mapping):
        return [array for key in sorted(value) for array in arrays_of(value[key], name)]
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_of(part, name)]
    try:
        array = np.asarray(value)
    except ValueError:
        raise Failure(
            f"{name} has a list whose items differ in shape. Use a tuple for parts of different kinds."
        ) from None
    if array.dtype.kind == "S" and not isinstance(value, np.ndarray):
        array = np.array(value, object)  # NumPy's own bytes type drops zeros at the end
    # As in TensorFlow, a float of Python's is a float32.
    if array.dtype == np.float64 and _is_plain_python(value):
        array = array.astype(np.float32)
    return [as_bytes(array)]


def _is_plain_python(value: Nest) -> bool:
    while isinstance(value, list) and value:
        value = value[0]
    return type(value) in (float, int, list)


def _common_type(first: np.dtype[Any], second: np.dtype[Any]) -> np.dtype[Any]:
    """A whole number among floats must not make them all float64."""
    floats = [dtype for dtype in (first, second) if dtype.kind == "f"]
    return np.result_type(*(floats or (first, second)))


def _type_name(dtype: np.dtype[Any]) -> str:
    return tensor_type(dtype).name
