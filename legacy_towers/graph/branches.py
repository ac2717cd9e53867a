"""Taking out the branches that a graph can no longer take, once their conditions are known."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import Failure
from .editor import Editor
from .nodes import Nodes, node_of
from .values import Values

# Which input of each op is its condition.
_CONDITION = {"Switch": 1, "Select": 0, "If": 0, "StatelessIf": 0}


class BranchNotTaken(Failure):
    """A tensor that is wanted lies in such a branch."""

    def __init__(self, target: str) -> None:
        super().__init__(f"{target} lies in a branch that is not taken.")
        self.target = target


def conditions(nodes: Nodes) -> dict[str, str]:
    """The tensor by which each branching node chooses."""
    return {name: nodes.inputs[name][_CONDITION[kind]] for name, kind in nodes.types.items() if kind in _CONDITION}


def without_dead_branches(nodes: Nodes, known: Mapping[str, np.ndarray], targets: Sequence[str]) -> Nodes:
    """What the targets need, given the values of some nodes. One branch's result may be another's condition."""
    while True:
        values = Values(nodes, known)
        choices = {name: values.scalar(tensor) for name, tensor in conditions(nodes).items()}
        decided = {name: bool(choice) for name, choice in choices.items() if choice is not None}
        if not decided:
            # Control inputs that marked a branch now only order ops.
            return Editor(nodes).part(targets)
        nodes = _taking(nodes, decided, targets)


def _taking(nodes: Nodes, decided: Mapping[str, bool], targets: Sequence[str]) -> Nodes:
    unused = {f"{name}:{int(not choice)}" for name, choice in decided.items() if nodes.types[name] == "Switch"}
    dead = _dead_nodes(nodes, unused)
    for target in dead.intersection(targets):
        raise BranchNotTaken(target)

    editor = Editor(nodes)
    for name, kind in nodes.types.items():
        live = [tensor for tensor in nodes.inputs[name] if tensor not in unused and node_of(tensor) not in dead]
        if kind == "Merge" and len(live) == 1:
            editor.add("Identity", live, name=name, T=nodes.dtype(name))
    for name, choice in decided.items():
        _take(editor, nodes, name, choice)
    for name in decided:
        if nodes.types[name] == "Switch":
            editor.redirect(f"{name}:1", name)
    return editor.part(targets)


def _take(editor: Editor, nodes: Nodes, name: str, choice: bool) -> None:
    inputs = nodes.inputs[name]
    if nodes.types[name] == "Switch":
        # Waiting for the condition keeps the node inside its loop.
        editor.add("Identity", [inputs[0], f"^{node_of(inputs[1])}"], name=name, T=nodes.dtype(name))
    elif nodes.types[name] == "Select":
        editor.add("Identity", [inputs[1 if choice else 2]], name=name, T=nodes.dtype(name))
    else:
        branch = nodes.attribute(name, "then_branch" if choice else "else_branch")
        types = {key: nodes.attribute(name, key) for key in ("Tin", "Tout")}
        editor.add("StatefulPartitionedCall", inputs[1:], name=name, f=branch, **types)


def _dead_nodes(nodes: Nodes, unused: set[str]) -> set[str]:
    """As TensorFlow has it: a Merge runs if any of its inputs arrives, and another op only if all do."""
    dead: set[str] = set()
    waiting = [follower for tensor in unused for follower in nodes.followers[node_of(tensor)]]
    while waiting:
        name = waiting.pop()
        inputs = [tensor for tensor in nodes.inputs[name] if nodes.types[node_of(tensor)] != "NextIteration"]
        missing = [tensor in unused or node_of(tensor) in dead for tensor in inputs]
        is_dead = all(missing) if nodes.types[name] == "Merge" else any(missing) or dead & set(nodes.controls[name])
        if is_dead and name not in dead:
            dead.add(name)
            waiting += nodes.followers[name]
    return dead
