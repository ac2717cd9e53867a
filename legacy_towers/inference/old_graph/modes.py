"""Putting a cut graph in inference mode, whether its training mode was fed or wired in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints.read import Tensors
from ...console import counted, listing, warn
from ...errors import Failure
from ...graph import batch_norm, dropout, ops
from ...graph.branches import BranchNotTaken, conditions, without_dead_branches
from ...graph.editor import Editor
from ...graph.nodes import Nodes, node_of
from ...graph.values import Values
from ...graph.writes import variables_of
from .cutting import INPUT, Cut
from .reading import OldGraph


def mode_settings(cut: Cut, old: OldGraph) -> Tensors:
    """For each placeholder or variable that switches training on, the value that switches it off.

    Names are not consulted. The value is 0 or 1: that which leaves fewer random ops and batch statistics, with the
    same layers.
    """
    settings: Tensors = {}
    for name in _switches(cut):
        shape = old.nodes.shape(name) or ()
        dtype = tf.bool if ops.is_variable(cut.nodes.types[name]) else cut.nodes.dtype(name)
        if None in shape or dtype == tf.string:
            continue
        values = [np.full(tuple(size or 0 for size in shape), number, dtype.as_numpy_dtype) for number in (0, 1)]
        try:
            (off, off_layers), (on, on_layers) = (_training_ops(cut, settings | {name: value}) for value in values)
        except BranchNotTaken:
            continue
        if off != on and off_layers == on_layers:
            settings[name] = values[on < off]
    return settings


def in_inference_mode(cut: Cut, old: OldGraph, settings: Tensors) -> Cut:
    """`settings` are those of `mode_settings`."""
    flipped = {name: np.logical_not(value).astype(value.dtype) for name, value in settings.items()}
    result = _with_settings(cut, settings)
    result = _without_dropout(result)
    result, averages = _with_moving_statistics(result, old)

    # What the net reads only in inference mode are its moving statistics, even where the graph lacks their updates.
    stored = {name for names in batch_norm.moving_statistics(old.nodes).values() for name in names}
    in_training = _decided(cut, flipped).types if settings else cut.nodes.types
    stored |= cut.nodes.types.keys() - in_training.keys()
    read = averages | result.nodes.types.keys()
    _check_updated(old, old.nodes.in_order(stored & read & old.nodes.types.keys()))
    _warn_of_initial_statistics(result)
    return result


def check_not_random(cut: Cut) -> None:
    nodes = cut.nodes
    for name, kind in nodes.types.items():
        for each in (kind, *(node.op for node in nodes.called_nodes(name))):
            if ops.is_random(each):
                raise Failure(
                    f"the outputs would be random: {name} uses the op {each}, and not for dropout. "
                    "Name an input after it or outputs before it, or put a constant in its place with --feed."
                )


def check_no_batch_statistics(cut: Cut, old: OldGraph) -> None:
    """Running the net would miss those that cancel out, as batch renormalisation's do while it trains."""
    for name, tensor in batch_norm.variances(cut.nodes).items():
        shape = old.nodes.shape(tensor) if node_of(tensor) in old.nodes.types else None
        if shape and shape[0] == cut.shape[0] != 1 and INPUT in cut.nodes.ancestors([name]):
            raise depends_on_batch("the outputs", [name])


def depends_on_batch(outputs: str, causes: Sequence[str]) -> Failure:
    start = f"{outputs} would depend on the other inputs in the batch"
    if not causes:
        return Failure(f"{start}. The input's first axis must be the batch, and no op may mix its rows.")
    return Failure(
        f"{start}: the net takes the batch's statistics in {listing(causes, 2)}, and the graph holds no plain "
        "moving averages of them. If it was frozen in training mode, use its .meta file and checkpoint."
    )


def _switches(cut: Cut) -> list[str]:
    """The placeholders and boolean variables that decide a branch or a dropout rate without the input's help."""
    nodes = cut.nodes
    from_input = nodes.descendants([INPUT])
    deciding = [*conditions(nodes).values(), *(mask.threshold for mask in dropout.masks(nodes))]
    sources = nodes.ancestors(tensor for tensor in deciding if node_of(tensor) not in from_input)

    def is_switch(name: str) -> bool:
        if ops.is_variable(nodes.types[name]):
            return nodes.attribute(name, "dtype").type == tf.bool.as_datatype_enum
        return nodes.types[name].startswith("Placeholder")

    return nodes.in_order(filter(is_switch, sources))


def _decided(cut: Cut, settings: Mapping[str, np.ndarray]) -> Nodes:
    return without_dead_branches(cut.nodes, {**cut.weights, **settings}, cut.targets)


def _training_ops(cut: Cut, settings: Tensors) -> tuple[int, set[str]]:
    """How many ops are random or take statistics of the batch, and which matrices and kernels are used."""
    nodes = _decided(cut, settings)
    values = Values(nodes, cut.weights | settings)
    idle = {mask.random_op for mask in dropout.masks(nodes) if mask.keep_prob(values) == 1}
    called = [node for name in nodes.types for node in nodes.called_nodes(name)]

    count = sum(ops.is_random(kind) for name, kind in nodes.types.items() if name not in idle)
    count += sum(batch_norm.uses_batch_statistics(nodes, name) for name in nodes.types)
    count += sum(
        ops.is_random(node.op) or ("is_training" in node.attr and node.attr["is_training"].b) for node in called
    )
    stored = [*variables_of(nodes), *(name for name, kind in nodes.types.items() if kind == "Const")]
    arrays = {name: values(name) for name in stored if not _is_only_passed(nodes, name)}
    return count, {name for name, array in arrays.items() if _is_matrix(array)}


def _is_only_passed(nodes: Nodes, name: str) -> bool:
    """Whether a node goes only to functions that ignore it. Both branches of a v2 `cond` take what either needs."""

    def ignores(reader: str) -> bool:
        if nodes.types[reader] != "StatefulPartitionedCall":
            return nodes.types[reader] == "ReadVariableOp" and _is_only_passed(nodes, reader)
        function = nodes.functions[nodes.attribute(reader, "f").func.name]
        argument = function.signature.input_arg[nodes.producers(reader).index(name)].name
        return all(argument not in node.input for node in function.node_def)

    return all(map(ignores, nodes.consumers[name]))


def _is_matrix(array: np.ndarray | None) -> bool:
    return array is not None and array.dtype.kind == "f" and np.squeeze(array).ndim > 1


def _with_settings(cut: Cut, settings: Tensors) -> Cut:
    editor = Editor(cut.nodes)
    variables = {name: value for name, value in settings.items() if ops.is_variable(cut.nodes.types[name])}
    changes = [f"set {name} to {value.flat[0]}" for name, value in settings.items()]
    for name, kind in cut.nodes.types.items():
        dtype = cut.nodes.dtype(name) if kind.startswith("Placeholder") else None
        if name in settings and name not in variables:
            editor.add("Const", name=name, dtype=dtype, value=tf.make_tensor_proto(settings[name]))
        elif kind == "PlaceholderWithDefault" and _chooses_a_branch(cut, name, settings):
            # Its default may be training's, so it needs a value as any other placeholder does.
            editor.add("Placeholder", name=name, dtype=dtype)
        elif kind == "PlaceholderWithDefault":
            editor.add("Identity", cut.nodes.inputs[name], name=name, T=dtype)
            if (default := Values(cut.nodes, cut.weights).scalar(name)) is not None:
                changes.append(f"left {name} at its default of {default:g}")
    cut = replace(cut.edited(editor, *changes), weights=cut.weights | variables)

    try:
        return replace(cut, nodes=_decided(cut, {}))
    except BranchNotTaken as error:
        name = next(name for name, target in cut.outputs.items() if target == error.target)
        raise Failure(f"{name} lies in a branch that inference does not take. Name a tensor after it.") from None


def _chooses_a_branch(cut: Cut, name: str, settings: Tensors) -> bool:
    if not cut.nodes.dtype(name).is_bool or name not in _switches(cut):
        return False
    try:
        off, on = (_decided(cut, settings | {name: np.array(value)}) for value in (False, True))
    except BranchNotTaken:
        return False
    return off.definition != on.definition


def _without_dropout(cut: Cut) -> Cut:
    nodes = cut.nodes
    values = Values(nodes, cut.weights)
    editor = Editor(nodes)
    removed = set()
    for mask in dropout.masks(nodes):
        keeps_all = mask.keep_prob(values) == 1
        for name, original in dropout.dropouts(nodes, values, mask).items():
            editor.add("Identity", [original], name=name, T=nodes.dtype(name))
            removed |= set() if keeps_all else {name}
        if keeps_all:
            _make_constant(editor, nodes, mask.random_op)
    return cut.edited(editor, *([f"took out {counted(len(removed), 'dropout')}"] if removed else []))


def _make_constant(editor: Editor, nodes: Nodes, random_op: str) -> None:
    """For a mask that is all ones whatever is drawn, in dropout of any other form."""
    dtype = nodes.dtype(random_op)
    shape = nodes.inputs[random_op][0]
    half = editor.constant(0.5, dtype)
    editor.wait(half, [node_of(shape)])
    editor.add("Fill", [shape, half], name=random_op, T=dtype, index_type=nodes.dtype(shape))


def _with_moving_statistics(cut: Cut, old: OldGraph) -> tuple[Cut, set[str]]:
    """Also returns the variables whose values took the place of a batch's statistics."""
    nodes = cut.nodes
    found = batch_norm.moving_statistics(old.nodes, nodes.descendants([INPUT]))
    found = {tensor: names for tensor, names in found.items() if node_of(tensor) in nodes.types}
    variables = {tensor: min(names) for tensor, names in found.items()}
    values = Values(old.nodes, old.weights)
    editor = Editor(nodes)
    used = set()

    def stored(tensor: str) -> str:
        value = values(variables[tensor])
        if value is None:
            raise Failure(f"the checkpoint lacks {variables[tensor]}, which batch norm needs for inference.")
        used.add(variables[tensor])
        shape = old.nodes.shape(tensor)
        return editor.constant(value.reshape([size or -1 for size in shape or value.shape]), nodes.dtype(tensor))

    for name, kind in nodes.types.items():
        pair = [f"{name}:1", f"{name}:2"]
        if ops.is_fused_batch_norm(kind) and all(tensor in variables for tensor in pair):
            editor.node(name).input[3:5] = map(stored, pair)
            editor.node(name).attr["is_training"].b = False
        elif f"{name}:0" in variables:
            editor.redirect(f"{name}:0", stored(f"{name}:0"))

    changes = [f"made {counted((len(used) + 1) // 2, 'batch norm')} read the moving statistics"] if used else []
    result = cut.edited(editor, *changes)

    # Batch renormalisation keeps several averages of a statistic, or corrects each batch by one.
    unclear = [name for names in found.values() for name in names if len(names) > 1 or name in result.nodes.types]
    if unclear:
        raise Failure(
            f"batch norm is wired in training mode, and uses {listing(sorted(unclear))} in a way that does not show "
            "what inference computed. Batch renormalisation does that."
        )
    return result, used


def _check_updated(old: OldGraph, statistics: list[str]) -> None:
    values = Values(old.nodes, old.weights)
    stored = [name for name in statistics if old.nodes.types[name] == "Const" or name in old.weights]
    initial = [name for name in stored if _is_initial(values(name))]
    # A dead layer's mean is 0 too, but then its variance has moved from 1.
    if len(initial) > 1 and (len(initial) == len(stored) or any(np.asarray(values(name)).all() for name in initial)):
        raise Failure(
            f"batch norm's moving statistics were never updated: {listing(initial, 4)} still have their initial "
            "values. The old program trained on each batch's own statistics and did not run UPDATE_OPS, "
            "so inference would give wrong answers."
        )


def _warn_of_initial_statistics(cut: Cut) -> None:
    """A graph that was saved in inference mode does not show whether it was trained in that mode too."""
    nodes = cut.nodes
    values = Values(nodes, cut.weights)
    norms = [name for name, kind in nodes.types.items() if ops.is_fused_batch_norm(kind)]
    initial = [name for name in norms if all(_is_initial(values(tensor)) for tensor in nodes.inputs[name][3:5])]
    if initial:
        warn(
            f"{listing(initial, 2)}: batch norm has a mean of 0 and a variance of 1. "
            "That is right only if the net was also trained with them."
        )


def _is_initial(value: np.ndarray | None) -> bool:
    if value is None or value.dtype.kind != "f" or not value.ndim or not value.size:
        return False
    return bool((value == 0).all() or (value == 1).all())
