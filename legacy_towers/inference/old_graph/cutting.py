"""The part of an old graph that leads from one input to some outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike

from ...checkpoints.read import Tensors
from ...console import listing
from ...cpu.batch_of_one import convolve_one_image_in_3d, wants_fast_batch_of_one
from ...errors import Failure, UsageError
from ...graph import ops
from ...graph.editor import Editor, objection
from ...graph.ends import Ends, gives_data
from ...graph.nodes import Nodes, Shape, node_of, short_name
from ...graph.values import Values
from ...graph.writes import find_writers, variable_behind, variable_type, variables_of
from ..description import Outputs
from .reading import OldGraph

INPUT = "legacy_towers/input"
SCOPE = "graph"
_PER_VALUE = ("Identity", "Cast", "Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Reshape", "ExpandDims")


@dataclass(frozen=True)
class Cut:
    """A net as a graph whose one placeholder is `INPUT`.

    Attributes:
        outputs: The node of each output, by the name that the user gave.
        weights: The variables' values.
        shape: The input's, as the graph declares it, with the batch first.
        changes: What to tell the user, as parts of one sentence.
    """

    nodes: Nodes
    outputs: Mapping[str, str]
    weights: Tensors
    shape: tuple[int | None, ...]
    changes: tuple[str, ...] = ()

    @property
    def targets(self) -> list[str]:
        return list(self.outputs.values())

    def edited(self, editor: Editor, *changes: str) -> "Cut":
        return replace(self, nodes=editor.part(self.targets), changes=(*self.changes, *changes))

    def build(self, inputs: tf.Tensor) -> Outputs:
        """Adds the net to the default graph. Its variables keep their names, and start without their values."""
        is_slow = wants_fast_batch_of_one() and "Conv2D" in self.nodes.types.values()
        return (self._with_fast_convolutions(inputs) if is_slow else self)._imported(inputs)

    def _with_fast_convolutions(self, inputs: tf.Tensor) -> "Cut":
        # Which convolutions need it depends on their shapes, which only an import works out.
        with tf.Graph().as_default() as graph:
            self._imported(tf.placeholder(inputs.dtype, inputs.shape))
        convolutions = {op: [op.node_def] for op in graph.get_operations() if op.type == "Conv2D"}
        for (node,) in convolutions.values():
            node.name = node.name.removeprefix(f"{SCOPE}/")
            node.input[:] = self.nodes.by_name[node.name].input

        editor = Editor(self.nodes)
        for replacements in convolve_one_image_in_3d(convolutions).values():
            for node in replacements:
                editor.add(node.op, node.input, name=node.name, **node.attr)
        return self.edited(editor)

    def _imported(self, inputs: tf.Tensor) -> Outputs:
        editor = Editor(self.nodes)
        given = {INPUT: inputs}
        for name in variables_of(self.nodes):
            value = self.weights[name]
            variable = tf.get_variable(name, value.shape, value.dtype, tf.zeros_initializer(), use_resource=True)
            given[name] = variable.handle if self.nodes.types[name] == "VarHandleOp" else variable.read_value()
            editor.add("Placeholder", name=name, dtype=given[name].dtype)

        definition = editor.part(self.targets).definition
        input_map = {f"{name}:0": tensor for name, tensor in given.items()}
        results = tf.import_graph_def(definition, input_map, [f"{name}:0" for name in self.targets], name=SCOPE)
        return dict(zip(self.outputs, results))


def chosen_ends(old: OldGraph, input_name: str | None, output_names: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The input's tensor, and the outputs' by name. They may be left out only where the file leaves no choice."""
    if not input_name or not output_names:
        ends = Ends(old.nodes)
        inputs = [input_name] if input_name else list(old.inputs) or list(map(short_name, ends.inputs))
        if len(inputs) != 1:
            raise UsageError(f"name the net's input with --input_tensor. {_likely(inputs)}")
        input_name = inputs[0]
        output_names = output_names or list(old.outputs)
    input_tensor = old.tensor(input_name, "--input_tensor")

    if not output_names:
        output_names = list(map(short_name, ends.outputs(input_tensor)))
        if len(output_names) != 1 or old.checkpoint:
            raise UsageError(f"name the net's outputs with --output_tensors. {_likely(output_names)}")
    return input_tensor, {name: old.tensor(name, "--output_tensors") for name in output_names}


def cut_out(old: OldGraph, input_tensor: str, outputs: Mapping[str, str], input_shape: Sequence[int] = ()) -> Cut:
    nodes = old.nodes
    for tensor in (input_tensor, *outputs.values()):
        if nodes.loops_around(node_of(tensor)):
            raise UsageError(f"{short_name(tensor)} lies inside a loop. Name a tensor before or after the loop.")
    dtype = nodes.dtype(input_tensor)
    if not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
        raise Failure(
            f"{short_name(input_tensor)} holds values of type {dtype.name}. "
            "The input must hold numbers: name the tensor that the graph decodes from it."
        )

    editor = Editor(nodes)
    editor.read_references()
    editor.add("Placeholder", name=INPUT, dtype=dtype)
    editor.redirect(input_tensor, INPUT)
    ends = {
        name: editor.add("Identity", [INPUT if tensor == input_tensor else tensor], T=nodes.dtype(tensor))
        for name, tensor in outputs.items()
    }
    shape = _shape_of_input(nodes, input_tensor, input_shape)
    cut = Cut(editor.part(ends.values()), ends, old.weights, shape)

    for name, end in ends.items():
        if INPUT not in cut.nodes.ancestors([end]):
            sources = [other for other in cut.nodes.ancestors([end]) if gives_data(cut.nodes.types[other])]
            advice = f" It follows from {listing(sorted(sources))}." if sources else ""
            raise UsageError(f"{name} does not follow from {short_name(input_tensor)}.{advice}")
    return _with_whole_batch(cut, old)


def with_feeds(cut: Cut, old: OldGraph, feeds: Mapping[str, ArrayLike]) -> Cut:
    """Puts constants in place of those tensors. One number stands for a whole tensor, or for each example's row."""
    editor = Editor(cut.nodes)
    for tensor, given in feeds.items():
        name = short_name(tensor)
        if node_of(tensor) not in cut.nodes.by_name:
            continue
        dtype = old.nodes.dtype(tensor)
        value = _as_type(given, dtype, name)
        shape = declared_shape(old.nodes, tensor)
        if shape and None not in shape[1:] and value.shape in ((), shape[1:]):
            row = np.broadcast_to(value, tf.TensorShape(shape[1:]).as_list())
            constant = for_each_example(editor, row, dtype, shape[0])
        elif tf.TensorShape(shape).is_compatible_with(value.shape):
            constant = editor.constant(value, dtype)
        else:
            raise UsageError(f"--feed: {name} has the shape {shape}, which a value of shape {value.shape} cannot fill.")
        editor.redirect(tensor, constant)
    return cut.edited(editor)


def for_each_example(editor: Editor, row: np.ndarray, dtype: tf.DType, count: int | None = None) -> str:
    """A tensor of `count` such rows, or of one for each input."""
    if count is not None:
        return editor.constant(np.broadcast_to(row, (count, *row.shape)), dtype)
    multiples = with_batch_size(editor, [1] * (1 + row.ndim), axis=0)
    return editor.add("Tile", [editor.constant(row[None], dtype), multiples], T=dtype)


def with_batch_size(editor: Editor, sizes: Sequence[int], axis: int) -> str:
    """A vector of int32 sizes, of which one is multiplied by the number of inputs."""
    dtype = tf.as_dtype(editor.node(INPUT).attr["dtype"].type)
    shape = editor.add("Shape", [INPUT], T=dtype)
    bounds = [editor.constant([bound], tf.int32) for bound in (0, 1, 1)]
    count = editor.add("StridedSlice", [shape, *bounds], T=tf.int32, Index=tf.int32, shrink_axis_mask=1)
    parts = [editor.constant(size, tf.int32) for size in sizes]
    parts[axis] = count if sizes[axis] == 1 else editor.add("Mul", [count, parts[axis]], T=tf.int32)
    return editor.add("Pack", parts, T=tf.int32, N=len(parts))


def unfed(cut: Cut) -> list[str]:
    """The tensors, other than the input, that would have to come from outside."""
    nodes = cut.nodes
    sources = {name for name, kind in nodes.types.items() if gives_data(kind) and kind != "PlaceholderWithDefault"}
    return sorted(tensor for tensor in nodes.tensors_read_by(nodes.types) if node_of(tensor) in sources - {INPUT})


def check_complete(cut: Cut, old: OldGraph) -> None:
    """Refuses a net that needs more than its input, or that would do more than compute."""
    if missing := [short_name(tensor) for tensor in unfed(cut)]:
        raise UsageError(
            f"the outputs also need {listing(missing)}. Pass --feed={missing[0]}=VALUE, "
            "or name outputs that need only the input."
        )
    nodes = cut.nodes
    writers = find_writers(old.nodes)
    for name, kind in nodes.types.items():
        if reason := objection(nodes, name):
            raise Failure(f"{old.file}: {reason}. Name an input after it, or outputs before it.")
        if any(map(ops.writes_variable, [kind, *(node.op for node in nodes.called_nodes(name))])):
            raise Failure(f"{old.file}: the outputs need {name}, which changes a variable at each call.")
        # The result of assigning to a resource variable is a read that waits for the write.
        for control in old.nodes.controls.get(name, ()) if kind == "ReadVariableOp" else ():
            if variable_behind(old.nodes, name) in writers.get(control, ()):
                raise Failure(f"{old.file}: the outputs need {control}, which changes a variable at each call.")


def with_weights(cut: Cut, old: OldGraph) -> Cut:
    """Keeps the weights that the net reads. A script often left out those that nothing ever changed."""
    variables = variables_of(cut.nodes)
    missing = [name for name in variables if name not in cut.weights]
    initial = _unchanging_values(old, missing) if missing else {}
    if lacking := [name for name in missing if name not in initial]:
        place = old.checkpoint.path if old.checkpoint else f"{old.file} has no checkpoint beside it, and so"
        raise Failure(f"{place} holds no value for {listing(lacking)}.")

    weights = {name: initial[name] if name in initial else cut.weights[name] for name in variables}
    for name, value in weights.items():
        shape = old.nodes.shape(name) if old.nodes.types[name] != "VarHandleOp" else _handle_shape(old.nodes, name)
        if not tf.TensorShape(shape).is_compatible_with(value.shape):
            raise Failure(f"the checkpoint does not fit {old.file}: its {name} is {value.shape}, and not {shape}.")
    changes = [f"left {listing(missing, 2)} as initialised, since nothing saved or changed them"] if missing else []
    return replace(cut, weights=weights, changes=(*cut.changes, *changes))


def declared_shape(nodes: Nodes, tensor: str) -> Shape:
    """That which the graph recorded, or else that which a queue or an iterator promises."""
    name, _, index = tensor.partition(":")
    attributes = nodes.by_name[name].attr
    if nodes.shape(tensor) is not None or not nodes.producers(name):
        return nodes.shape(tensor)

    batch: list[int | None] = []
    shapes = attributes["output_shapes"].list.shape if "output_shapes" in attributes else []
    if nodes.types[name].startswith("QueueDequeue") and (queued := nodes.attribute(nodes.producers(name)[0], "shapes")):
        shapes = queued.list.shape
        batch = [int(nodes.constant(count) or 0) or None for count in nodes.inputs[name][1:]]
    if int(index) >= len(shapes) or shapes[int(index)].unknown_rank:
        return None
    return (*batch, *tf.TensorShape(shapes[int(index)]).as_list())


def _shape_of_input(nodes: Nodes, tensor: str, given: Sequence[int]) -> tuple[int | None, ...]:
    name = short_name(tensor)
    shape = declared_shape(nodes, tensor)
    if not shape and not given:
        raise UsageError(f"the graph does not record the shape of a batch of {name}. Give one input's: --input_shape.")
    if shape and given and not tf.TensorShape(shape[1:]).is_compatible_with(given):
        raise UsageError(f"--input_shape: one input of {name} has the shape {shape[1:]}, not {tuple(given)}.")
    return (shape[0] if shape else None, *(given or (shape or ())[1:]))


def _with_whole_batch(cut: Cut, old: OldGraph) -> Cut:
    """Where a batch was split among towers and the outputs are one tower's, that tower gets all of it."""
    nodes = cut.nodes
    name = INPUT
    while len(readers := set(nodes.consumers[name])) == 1:
        previous, (name,) = name, readers
        shares = {tensor for tensor in nodes.tensors_read_by(nodes.consumers[name]) if node_of(tensor) == name}
        if len(shares) == 1 and _takes_rows(nodes, name):
            (share,) = shares
            editor = Editor(nodes)
            editor.redirect(share, previous)
            size = (old.nodes.shape(share) or (None,))[0]
            whole = cut.edited(editor, f"gave the whole batch to the tower behind {short_name(share)}")
            return replace(whole, shape=(size, *cut.shape[1:]))
        if nodes.types[name] not in _PER_VALUE:
            break
    return cut


def _takes_rows(nodes: Nodes, name: str) -> bool:
    values = Values(nodes, {})
    kind = nodes.types[name]
    inputs = nodes.inputs[name]
    if kind in ("Split", "SplitV"):
        return values.scalar(inputs[0 if kind == "Split" else 2]) == 0
    if kind == "StridedSlice":
        reshapes = any(nodes.attribute(name, f"{mask}_mask").i for mask in ("shrink_axis", "new_axis", "ellipsis"))
        return values.scalar(inputs[3]) == 1 and not reshapes
    return False


def _unchanging_values(old: OldGraph, variables: Sequence[str]) -> Tensors:
    """Of variables that are not trained, and that only a constant initialiser writes."""
    writers = find_writers(old.nodes)
    values = Values(old.nodes, {})
    found = {}
    for name in variables:
        own = [writer for writer, written in writers.items() if name in written]
        is_constant = name in old.untrained and own == [f"{name}/Assign"]
        value = values(old.nodes.inputs[own[0]][1]) if is_constant else None
        if value is not None:
            found[name] = value.astype(variable_type(old.nodes, name).as_numpy_dtype)
    return found


def _handle_shape(nodes: Nodes, name: str) -> tf.TensorShape:
    return tf.TensorShape(nodes.attribute(name, "shape").shape)


def _as_type(given: ArrayLike, dtype: tf.DType, name: str) -> np.ndarray:
    try:
        value = np.asarray(given).astype(dtype.as_numpy_dtype)
        if np.asarray(given).dtype.kind in "biuf" and (dtype.is_floating or np.array_equal(value, given)):
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"--feed: {name} takes {dtype.name} values, not {given!r}.")


def _likely(names: Sequence[str]) -> str:
    return f"Likely ones are: {listing(names)}." if names else "No tensor stands out as one."
