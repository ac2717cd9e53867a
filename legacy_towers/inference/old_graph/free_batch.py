"""Rewriting the constants in which a graph has its batch size.

Another size may equal the batch's by chance, so the result is only a proposal, which `batches.py` runs beside the
original.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

from ...graph.editor import Editor
from ...graph.nodes import Nodes, Shape
from ...graph.values import Values
from .cutting import INPUT, Cut, for_each_example, with_batch_size

# Which input of each op holds sizes, and the attribute that gives their type.
_SIZES = {
    "Reshape": (1, "Tshape"),
    "Fill": (0, "index_type"),
    "Tile": (1, "Tmultiples"),
    "BroadcastTo": (1, "Tidx"),
    "Slice": (2, "Index"),
    "Conv2DBackpropInput": (0, None),
    "Conv3DBackpropInputV2": (0, "Tshape"),
}
_READING_LENGTHS = ("Identity", "Cast", "ReverseSequence")
_MOST_GUESSES = 3


def likely_sizes(cut: Cut) -> list[int]:
    """The batch sizes that a graph may need, though its input leaves the size open."""
    nodes = cut.nodes
    values = Values(nodes, {})
    sizes: list[int] = []
    for name, kind in nodes.types.items():
        if (requested := _requested_sizes(nodes, values, name)) is not None:
            sizes += requested[:1]
        elif kind == "Const" and _is_same_for_each_example(nodes, values, name):
            sizes += np.asarray(values(name)).shape[:1]
        elif kind in ("Split", "Unpack"):
            sizes.append(len(nodes.outputs(name)))
    return [size for size, _ in Counter(size for size in sizes if size > 0).most_common(_MOST_GUESSES)]


def with_free_batch(cut: Cut, size: int, shape_of: Callable[[str], Shape]) -> Cut:
    """`shape_of` gives a tensor's shape in a batch of `size`."""
    nodes = cut.nodes
    values = Values(nodes, {})
    from_input = nodes.descendants([INPUT])
    editor = Editor(nodes)
    for name, kind in nodes.types.items():
        requested = _requested_sizes(nodes, values, name)
        if requested and (kind not in ("Reshape", "Slice") or name in from_input):
            _free_sizes(editor, nodes, name, requested, size)
        elif kind == "Squeeze" and name in from_input and not nodes.attribute(name, "squeeze_dims").list.i:
            # It would also take away the axis of a batch of one.
            axes = [axis for axis, length in enumerate(shape_of(nodes.inputs[name][0]) or ()) if axis and length == 1]
            editor.node(name).attr["squeeze_dims"].list.i[:] = axes
        elif "element_shape" in nodes.by_name[name].attr:
            for dim in editor.node(name).attr["element_shape"].shape.dim[:1]:
                dim.size = -1

    for name, kind in nodes.types.items():
        if kind == "Const" and _is_same_for_each_example(nodes, values, name):
            rows = np.asarray(values(name))
            if len(rows) == size:
                editor.redirect(f"{name}:0", for_each_example(editor, rows[0], nodes.dtype(name)))
    return cut.edited(editor)


def _requested_sizes(nodes: Nodes, values: Values, name: str) -> list[int] | None:
    kind = nodes.types[name]
    requested = values(nodes.inputs[name][_SIZES[kind][0]]) if kind in _SIZES else None
    return requested.tolist() if requested is not None and requested.ndim == 1 else None


def _free_sizes(editor: Editor, nodes: Nodes, name: str, sizes: list[int], size: int) -> None:
    kind = nodes.types[name]
    index, type_attribute = _SIZES[kind]
    axis = _batch_axis(sizes, size) if kind == "Reshape" else (0 if sizes[0] == size else None)
    if axis is None:
        return

    before, after = sizes[:axis], sizes[axis + 1 :]
    if kind == "Slice" or (kind == "Reshape" and -1 not in sizes):
        old = nodes.inputs[name][index]
        replacement = editor.constant([*before, -1, *after], nodes.dtype(old))
        editor.wait(replacement, [nodes.producers(name)[index]])
    elif nodes.is_plain(name):
        replacement = with_batch_size(editor, [*before, sizes[axis] // size, *after], axis)
        if type_attribute:
            editor.node(name).attr[type_attribute].type = tf.int32.as_datatype_enum
    else:
        return
    editor.node(name).input[index] = replacement


def _batch_axis(sizes: list[int], size: int) -> int | None:
    """The first axis; or the second, where time comes first."""
    if sizes[0] == -1:
        return 1 if size > 1 and sizes[1:2] == [size] and len(sizes) == 3 else None
    if size in sizes[:2]:
        return sizes.index(size)
    return 0 if sizes[0] % size == 0 else None


def _is_same_for_each_example(nodes: Nodes, values: Values, name: str) -> bool:
    """Whether a constant may be an RNN's zero state, or the lengths of its sequences."""
    value = values(name)
    if value is None or not value.size or not nodes.is_plain(name):
        return False
    if value.dtype.kind == "f" and value.ndim > 1:
        return not value.any()
    is_read_as_lengths = all(nodes.types[reader] in _READING_LENGTHS for reader in nodes.consumers[name])
    return value.ndim == 1 and is_read_as_lengths and bool((value == value[0]).all()) and value.dtype.kind in "iu"
