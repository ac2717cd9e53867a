"""The graph that TensorFlow 1's Saver wrote beside a checkpoint, in a .meta file. Nothing here runs an op."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from .._tf.op_registry import VariableDef
from ..errors import Failure
from .nodes import Nodes, node_of
from .writes import find_writers, variables_of

_KEYS = tf.GraphKeys


class MetaGraph:
    """An old program's graph, with its variables and the ops that change them.

    Attributes:
        variables: Their names, in the order of their creation.
        trainable: The trainable ones.
        global_variables: Those that a Saver keeps, unless it is told otherwise.
        writers: For each op that changes variables, those variables.

    Raises:
        Failure: If the file is damaged.
    """

    def __init__(self, file: Path) -> None:
        try:
            self._meta = tf.MetaGraphDef.FromString(file.read_bytes())
            self.nodes = Nodes(self._meta.graph_def)
            self._definitions = self._variable_definitions(_KEYS.GLOBAL_VARIABLES, _KEYS.LOCAL_VARIABLES)
            self.global_variables = set(self._variable_definitions(_KEYS.GLOBAL_VARIABLES))
            trainable = self._variable_definitions(_KEYS.TRAINABLE_VARIABLES)
        except DecodeError:
            raise Failure(f"{file} is damaged, cut short or not a graph. Copy it again.") from None
        if not trainable or self.nodes.followers.keys() - self.nodes.by_name.keys():
            raise Failure(
                f"{file} is damaged: it does not hold a whole graph with its trainable variables. Copy it again."
            )

        self.variables = variables_of(self.nodes)
        self.trainable = [name for name in self.variables if name in trainable]
        with blaming_the_file(file):
            self.writers = find_writers(self.nodes)

    def collection(self, key: str) -> list[str]:
        """The nodes in a collection of ops or tensors."""
        names = map(node_of, self._meta.collection_def[key].node_list.value)
        return [name for name in names if name in self.nodes.by_name]

    def initializer_of(self, variable: str) -> str:
        definition = self._definitions.get(variable)
        return node_of(definition.initializer_name) if definition else f"{variable}/Assign"

    def training_writers(self) -> dict[str, list[str]]:
        """The writers, less those that initialise a variable, restore it, or load a value that Python gives."""
        nodes = self.nodes
        initializers = set(map(self.initializer_of, self.variables))

        def only_loads(writer: str) -> bool:
            source = nodes.types[node_of(nodes.behind(nodes.inputs[writer][-1]))]
            is_assignment = nodes.types[writer] in ("Assign", "AssignVariableOp")
            return is_assignment and source.startswith(("Restore", "Placeholder", "Const"))

        return {op: names for op, names in self.writers.items() if op not in initializers and not only_loads(op)}

    def find_step(self, optimizing: Collection[str], writers: Collection[str]) -> str | None:
        """The variable that counts the steps made of those writers, of which `optimizing` change the weights."""
        nodes = self.nodes
        collected = [*self.collection(_KEYS.GLOBAL_STEP), *self._variable_definitions(_KEYS.GLOBAL_STEP)]
        declared = [name for name in collected if name in self.variables]
        named = [name for name in self.variables if name.split("/")[-1] == "global_step"]

        # An optimizer adds 1 to the step once it has applied the gradients.
        counted = []
        for writer in nodes.in_order(nodes.descendants(optimizing, control=True).intersection(writers)):
            amount = nodes.constant(nodes.inputs[writer][-1]) if "AssignAdd" in nodes.types[writer] else None
            variable = self.writers[writer][0]
            if amount is not None and amount.shape == () and amount == 1 and "local_step" not in variable:
                counted.append(variable)
        likeliest = [name for name in declared + named if name in counted] + counted + declared + named
        return likeliest[0] if likeliest else None

    def _variable_definitions(self, *keys: str) -> dict[str, VariableDef]:
        return variable_definitions(self._meta, *keys)


def variable_definitions(meta: tf.MetaGraphDef, *keys: str) -> dict[str, VariableDef]:
    """The variables in those collections."""
    serialized = [entry for key in keys for entry in meta.collection_def[key].bytes_list.value]
    return {node_of(definition.variable_name): definition for definition in map(VariableDef.FromString, serialized)}


@contextmanager
def blaming_the_file(file: Path) -> Iterator[None]:
    """For code that takes a saved graph's ops apart. In a whole graph, each op has the inputs that its type needs."""
    try:
        yield
    except Failure:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, DecodeError) as error:
        raise Failure(f"{file} is damaged: its ops do not fit ({error!r}).") from None
