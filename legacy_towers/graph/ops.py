"""What kind of op is this? Each question has one function, of the op's type, for built and saved graphs alike."""

import re
from functools import cache

from .._tf.op_registry import op_definition

_WRITERS = re.compile(
    r"Assign(Add|Sub)?(VariableOp)?$|(Resource)?(Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)|StridedSliceAssign)$"
    r"|(Resource)?CountUpTo$|(Resource)?(Sparse)?Apply"
)
_QUEUE_OPS = ("QueueDequeue", "QueueEnqueue", "ReaderRead", "Unstage", "MapUnstage", "OrderedMapUnstage", "BarrierTake")


def without_ref(op_type: str) -> str:
    """A reference variable passes through ops of their own, such as RefSwitch for Switch."""
    return op_type.removeprefix("Ref")


def is_variable(op_type: str) -> bool:
    return op_type in ("Variable", "VariableV2", "VarHandleOp")


def writes_variable(op_type: str) -> bool:
    """Whether it changes the variable that is its first input. An optimizer's op also changes its slots."""
    return bool(_WRITERS.match(op_type))


def forwards_input(op_type: str) -> bool:
    """Whether it only passes on its first input, as into a branch or a loop."""
    return without_ref(op_type) in ("Identity", "Switch", "Enter")


def waits_for_queue(op_type: str) -> bool:
    """Whether it blocks until another thread fills or empties a queue."""
    return op_type.startswith(_QUEUE_OPS)


def is_stateful_random(op_type: str) -> bool:
    """Whether it draws from a generator of its own, and so gives other numbers at each run."""
    return "seed2" in _attribute_types(op_type) and op_type != "ComputeAccidentalHits"  # it ignores its seeds


def is_random(op_type: str) -> bool:
    """Whether it draws random numbers, from a generator of its own or from a seed among its inputs."""
    is_stateless = op_type.startswith("Stateless") and not calls_function(op_type)  # StatelessIf is a branch
    return is_stateless or is_stateful_random(op_type)


def is_fused_batch_norm(op_type: str) -> bool:
    return op_type in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")


def reads_only_shape(op_type: str) -> bool:
    return op_type in ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")


def calls_python(op_type: str) -> bool:
    return "PyFunc" in op_type


def keeps_values(op_type: str) -> bool:
    """Whether its output is its first input's values, in another shape or type at most."""
    return op_type in ("Identity", "Reshape", "Squeeze", "ExpandDims", "Cast", "EnsureShape")


def calls_function(op_type: str) -> bool:
    """Whether it runs a function of the graph's library, as a v2 branch or loop does."""
    return any("func" in kind for kind in _attribute_types(op_type).values())


@cache
def _attribute_types(op_type: str) -> dict[str, str]:
    definition = op_definition(op_type)
    return {attribute.name: attribute.type for attribute in definition.attr} if definition else {}
