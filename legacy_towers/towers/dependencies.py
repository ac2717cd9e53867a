"""Which variables an op touches, and making ops wait for others.

A Session runs every op as soon as its inputs are ready, so a read and a write of one variable race
unless something orders them. Model code is built as it was written, and ordered afterwards from here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..graph.ops import forwards_input, is_variable
from ..graph.walk import Fetch, Ops, ancestors, in_program_order, op_of


def variables_touched(op: tf.Operation) -> set[str]:
    """The names of the variables that the op reads or writes."""
    if forwards_input(op.type):
        return set()
    return _variables_behind(tensor for tensor in op.inputs if tensor.dtype == tf.resource)


def variables_written(*ops: tf.Operation) -> set[str]:
    written = set()
    for op in ops:
        if op.type != "VarIsInitializedOp" and variables_touched(op):
            written |= _variables_behind(graphs.written_resources(op))
    return written


def _variables_behind(handles: Iterable[tf.Tensor]) -> set[str]:
    found = set()
    for handle in handles:
        while forwards_input(handle.op.type):
            handle = handle.op.inputs[0]
        if is_variable(handle.op.type):
            found.add(handle.op.name)
    return found


def after(fetches: Iterable[Fetch]) -> tf.Tensor:
    """A tensor that becomes True once these have run. Feeding it drops them from a step."""
    with tf.control_dependencies([op_of(fetch) for fetch in fetches]):
        return tf.constant(True, name="after")


def wait_for(tensors: Iterable[tf.Tensor]) -> tf.Operation:
    """An op that waits for the tensors by value: a control input would run their ops even where they are fed."""
    return tf.group([tf.identity(tensor) for tensor in tensors])


def run_in_order(
    targets: Sequence[Fetch],
    start: tf.Operation,
    *,
    done: Callable[[tf.Operation], bool],
    skip_gates: Mapping[tf.Operation, list[tf.Tensor]] | None = None,
) -> tf.Operation:
    """Makes the targets touch no variable before `start`, and each variable in the order in which they were written.

    Args:
        targets: Ops that are already built.
        start: What they must wait for.
        done: Whether an op runs before `start`, and so is to be left alone.
        skip_gates: For a target that may be left out, tensors made by `after`. It runs unless all of them are fed.

    Returns:
        An op that runs them all.
    """
    skip_gates = skip_gates or {}
    # This comes first, because the edges added below lead back into the whole step.
    ancestry = {op_of(target): ancestors([target], stop=done) for target in targets}

    ordered: Ops = set()
    last_use: dict[str, tf.Operation] = {}
    finished = []
    for target, ops in ancestry.items():
        needed = {op for op in ops if not _is_variables_own_read(op)}
        accesses = in_program_order(needed - ordered)
        ordered.update(accesses)

        # A handle enters a v1 branch or loop through one op, which is the only one that can wait.
        for op in accesses:
            names = handles_taken(op)
            if names:
                graphs.add_control_inputs(op, [start, *(last_use[name] for name in names if name in last_use)])
        _order_accesses([op for op in accesses if not graphs.is_in_v1_control_flow(op)])

        # Later targets wait for the earlier ones too, in case this one is left out.
        touched = handles_taken(*needed)
        earlier = {last_use[name] for name in touched if name in last_use}
        ran = wait_for(skip_gates[target]) if target in skip_gates else target
        finished.append(tf.group(ran, *in_program_order(earlier)))
        last_use.update(dict.fromkeys(touched, finished[-1]))
    return tf.group(start, *finished)


def handles_taken(*ops: tf.Operation) -> list[str]:
    """The variables whose handles are direct inputs of the ops, which includes passing one into a v1 branch or loop."""
    return [tensor.op.name for op in ops for tensor in op.inputs if is_variable(tensor.op.type)]


def _order_accesses(ops: Sequence[tf.Operation]) -> None:
    """A read waits for the last write, and a write for that and every read since."""
    last_write: dict[str, list[tf.Operation]] = defaultdict(list)
    reads: dict[str, list[tf.Operation]] = defaultdict(list)
    for op in ops:
        written = variables_written(op)
        for name in variables_touched(op):
            graphs.add_control_inputs(op, last_write[name])
            if name in written:
                graphs.add_control_inputs(op, reads.pop(name, []))
                last_write[name] = [op]
            else:
                reads[name].append(op)


def _is_variables_own_read(op: tf.Operation) -> bool:
    """`session.run(variable)` fetches this op, which must not bring a training step with it."""
    return op.type == "ReadVariableOp" and op.name == f"{op.inputs[0].op.name}/Read/ReadVariableOp"


def only_if(condition: tf.Tensor, build: Callable[[], object]) -> tf.Tensor:
    """Builds an update that touches no variable unless the condition holds, and returns a tensor that waits for it.

    `tf.cond` would trace the update into a function, inside which an optimizer cannot create its slots.
    """
    skipped, taken = tf.raw_ops.Switch(data=condition, pred=condition)
    start = tf.identity(taken).op
    update = tf.group(build())
    first_new = graphs.creation_number(start)
    applied = run_in_order([update], start, done=lambda op: graphs.creation_number(op) <= first_new)
    with tf.control_dependencies([applied]):
        finished = tf.identity(taken)
    return tf.raw_ops.Merge(inputs=[skipped, finished]).output
