"""Reading and editing a graph that is already built, which only TensorFlow's private names can do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework import attr_value_pb2
from tensorflow.core.framework.function_pb2 import FunctionDef as FunctionDef
from tensorflow.python.framework import auto_control_deps_utils
from tensorflow.python.ops import control_flow_v2_func_graphs as function_graphs

_LOOP_GRAPHS = (function_graphs.WhileBodyFuncGraph, function_graphs.WhileCondFuncGraph)


def creation_number(op: tf.Operation) -> int:
    """What `graph.version` was just after the op was made."""
    return op._id


def is_in_v1_control_flow(op: tf.Operation) -> bool:
    return op._get_control_flow_context() is not None


def add_control_inputs(op: tf.Operation, inputs: Iterable[tf.Operation]) -> None:
    op._add_control_inputs(inputs)


def set_control_inputs(op: tf.Operation, inputs: Iterable[tf.Operation]) -> None:
    op._remove_all_control_inputs()
    op._add_control_inputs(inputs)


def replace_input(op: tf.Operation, old: tf.Tensor, new: tf.Tensor) -> None:
    for position, tensor in enumerate(list(op.inputs)):
        if tensor is old:
            op._update_input(position, new)


def move_to(op: tf.Operation, device: str) -> None:
    """Also frees the op from any `tf.colocate_with`."""
    op._clear_attr("_class")
    op._set_device(device)


def copy_ops(
    ops: Sequence[tf.Operation], inputs: Mapping[str, tf.Tensor], scope: str, device: str
) -> list[tf.Operation]:
    """Builds the ops again on another device, without their control inputs from other ops than these.

    Args:
        inputs: By name, what the copies read in place of each tensor that another op than these makes.
    """
    controls = {f"^{op.name}" for op in ops}
    definition = tf.GraphDef(versions=tf.get_default_graph().graph_def_versions)
    for op in ops:
        node = definition.node.add()
        node.CopyFrom(op.node_def)
        node.input[:] = [name for name in node.input if not name.startswith("^") or name in controls]
        node.device = device
        node.attr.pop("_class", None)
    with tf.name_scope(None):
        return tf.import_graph_def(definition, dict(inputs), [op.name for op in ops], name=scope) or []


def set_collection(graph: tf.Graph, key: str, entries: list[Any]) -> None:
    """Makes that very list the collection, so that a subclass sees what is added."""
    graph._collections[key] = entries


def set_seeds(op: tf.Operation, seed: int, seed2: int) -> None:
    op._set_attr("seed", attr_value_pb2.AttrValue(i=seed))
    op._set_attr("seed2", attr_value_pb2.AttrValue(i=seed2))


def written_resources(op: tf.Operation) -> list[tf.Tensor]:
    """The handles among the op's inputs through which it, or a function that it calls, may write."""
    _, written = auto_control_deps_utils.get_read_write_resource_inputs(op)
    return list(written)


def function_definition(graph: tf.Graph, name: str) -> FunctionDef | None:
    """The FunctionDef of that name, without serialising the whole graph to find it."""
    function = graph._get_function(name)
    return function.cached_definition if function else None


def loop_counters(root: tf.Graph) -> list[tf.Tensor] | None:
    """The iteration of each loop that encloses the op being built, from the innermost to `root`.

    It is None inside a `tf.function` or the like, whose one body may serve many calls.
    """
    counters = []
    graph = tf.get_default_graph()
    while True:
        counters += _v1_loop_counters(graph)
        if graph is root:
            return counters
        if isinstance(graph, _LOOP_GRAPHS):
            counters.append(graph.get_operations()[0].outputs[0])
        elif not isinstance(graph, function_graphs.CondBranchFuncGraph):
            return None
        graph = graph.outer_graph


def _v1_loop_counters(graph: tf.Graph) -> list[tf.Tensor]:
    """A v1 loop has no counter, so each gets the kind that its gradient would give it."""
    counters = []
    current = graph._get_control_flow_context()
    context = current
    while context is not None:
        # A loop has no pivot yet while its condition is being built.
        if context.IsWhileContext() and context.pivot is not None:
            with graph.control_dependencies(None):
                graph._set_control_flow_context(context.outer_context)
                _, next_iteration = context.AddForwardLoopCounter(None)
            counters.append(next_iteration.op.inputs[0])
        context = context.outer_context
    graph._set_control_flow_context(current)
    return counters


@dataclass(frozen=True)
class Partition:
    """The part of a partitioned variable that one variable holds."""

    name: str  # the whole variable's
    shape: tuple[int, ...]  # the whole variable's
    index: tuple[slice, ...]

    @property
    def spec(self) -> str:
        """As the SaveV2 op takes it."""
        extents = ":".join(f"{axis.start},{axis.stop - axis.start}" for axis in self.index)
        return " ".join([*map(str, self.shape), extents])


def partition_of(variable: tf.Variable) -> Partition | None:
    info = variable._get_save_slice_info()
    if info is None:
        return None
    index = tuple(slice(int(start), int(start + size)) for start, size in zip(info.var_offset, info.var_shape))
    return Partition(info.full_name, tuple(map(int, info.full_shape)), index)


def partition_like(slot: tf.Variable, primary: tf.Variable, suffix: str) -> None:
    """Makes the slot of a variable's part a part of the whole variable's slot."""
    info = primary._get_save_slice_info()
    if info is not None:
        sizes = (info.full_shape, info.var_offset, info.var_shape)
        slot._set_save_slice_info(tf.Variable.SaveSliceInfo(info.full_name + suffix, *sizes))


def forward_op(op: tf.Operation) -> tf.Operation:
    """The op for whose gradient, of any order, `tf.gradients` built this one. Any other op is its own."""
    while op._original_op is not None:
        op = op._original_op
    return op
