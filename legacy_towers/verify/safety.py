"""Which ops of an old graph may run. It is data from elsewhere, so none may touch files, the network or Python."""

import re
from collections.abc import Iterable

from .._tf.op_registry import op_definition
from ..graph.nodes import Nodes
from ..graph.writes import VARIABLES, WRITE
from .verdict import Undecided

# An op with state may run only if it is known to keep that state inside the Session.
_HARMLESS_STATE = re.compile(
    r"(ReadVariableOp|VarIsInitializedOp|VariableShape|ResourceGather(Nd)?|TemporaryVariable|Assert|CheckNumerics"
    r"|TensorArray\w*|Stack(Push|Pop|Close)?(V2)?|If|While|Case|StatefulPartitionedCall|MutexV2|MutexLock"
    r"|ConsumeMutexLock|Random(Uniform(Int)?|StandardNormal|Shuffle|Gamma|Poisson(V2)?|Crop)|Multinomial"
    r"|(Parameterized)?TruncatedNormal|SampleDistortedBoundingBox(V2)?|(Log)?UniformCandidateSampler)$"
)
# These reach outside although TensorFlow calls them stateless.
_REACHES_OUTSIDE = re.compile(
    r"^_|PyFunc|File|Save|Restore|Checkpoint|Reader|Writer|Dataset|Iterator|Rpc|Remote|Debug|Print|Abort|Immutable"
    r"|Remap|Vocab|Collective|Nccl|Send|Recv|Xla|TPU|Proto|Table|Cache|Embedding|FixedUnigram|Summary|Infeed|Outfeed"
)


def refuse_unsafe(nodes: Nodes, names: Iterable[str]) -> None:
    for name in names:
        reason = objection(nodes, name)
        if reason:
            raise Undecided(f"The old step cannot be run: {reason}.")


def objection(nodes: Nodes, name: str) -> str | None:
    """Why the node may not run, if it may not."""
    kinds = {nodes.types[name], *(node.op for node in nodes.called_nodes(name))}
    for kind in sorted(kinds):
        # A function that takes the name of an op is judged as that op.
        definition = op_definition(kind)
        if definition is None and kind in nodes.functions:
            continue
        if definition is None:
            return f"{name} uses the custom op {kind}, which this TensorFlow does not have"
        is_harmless = kind in VARIABLES or WRITE.match(kind) or _HARMLESS_STATE.match(kind)
        if _REACHES_OUTSIDE.search(kind) or (definition.is_stateful and not is_harmless):
            return f"{name} uses the op {kind}, which may touch files, the network or Python, and so is never run"
    return None
