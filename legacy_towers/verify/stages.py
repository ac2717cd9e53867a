"""The stages that every check goes through, whether the old graph is held against a port or against a script."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import tensorflow.compat.v1 as tf

from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..console import listing
from .counters import Counters
from .diagnosis import LayerComparison
from .old.program import OldProgram
from .old.step import OldStep
from .program import Port
from .random_ops import RandomOpPairs
from .schedules import compare_settings
from .side_by_side import SideBySide
from .steps import TestSteps
from .variables import VariablePairs
from .verdict import Findings, Undecided


@contextmanager
def blaming_the_old_graph(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise Undecided(f"The .meta file of {path} is damaged: its ops do not fit ({error!r}).") from None


def pair_variables(
    old: OldProgram, port: Port, policy: CheckpointPolicy, repaired: Mapping[str, str], findings: Findings
) -> VariablePairs:
    findings.paired.append(f"The old train op is named {listing([op.name for op in old.train_ops], 4)}.")
    return VariablePairs(old, port, policy, repaired, findings)


class Stages:
    """Pairs the random ops, and gives both programs the checkpoint's state.

    The caller then enters `started`, sets what the old inputs are given, and calls `take_steps`.

    Args:
        given: What the user says that the old loop fed.

    Attributes:
        first: The checkpoint's step.
    """

    def __init__(
        self, old: OldProgram, port: Port, pairs: VariablePairs, given: Mapping[str, str], findings: Findings
    ) -> None:
        self._findings = findings
        names_in_port = {name: pairs.places[name].variable for name in pairs.weights if name in pairs.places}
        self.random_ops = RandomOpPairs(old.random_ops, port.random_ops, names_in_port)

        state = _starting_state(old, findings)
        self.first = old.run.checkpoint.step
        if old.step in old.run.stored.keys() & state.keys():
            self.first = int(state[old.step])
        counters = Counters(old, port, pairs, state, given, self.first)
        self._both = SideBySide(old, port, pairs, self.random_ops, counters, state)
        self.layers = LayerComparison(self._both)

    @contextmanager
    def started(self) -> Iterator[SideBySide]:
        """Opens the old graph's Session, and compares the optimizers' settings over their schedules."""
        both = self._both
        findings = self._findings
        with closing(both.start()):
            racing = listing(both.old.order.read_in_a_race(), 2)
            if racing:
                doubt = f"The old step reads {racing} while it writes them, so the step's result is left to chance."
                findings.doubts.append(doubt)
            both.counters.report(findings)
            both.load_port(self.first)
            compare_settings(both, self.first, findings)
            yield both

        lone_dropout = self.random_ops.lone_dropout()
        if findings.measured and lone_dropout:
            found = findings.measured[0]
            findings.measured[0] = replace(found, detail=f"{lone_dropout} {found.detail}".strip())

    def take_steps(self) -> None:
        both = self._both
        fed = [tensor for _, candidate in both.pairing for tensor in candidate.tensors]
        self.random_ops.report(both.port.nodes.ancestors(fed), self._findings)
        try:
            with both.weights_set_to({}):  # the steps move the state
                TestSteps(both, self.layers, self._findings).run(self.first)
        except (ValueError, tf.errors.OpError) as error:
            raise Undecided(f"A later batch of the port does not fit the old graph's inputs: {error}") from None


def _starting_state(old: OldStep, findings: Findings) -> Tensors:
    run = old.run
    absent = [name for name in old.state_names if name not in run.stored]
    if absent:
        findings.paired.append(f"The checkpoint lacks {listing(absent, 2)}: both sides took the old initial values.")
    state = {name: run.stored[name] for name in old.state_names if name in run.stored}
    state |= run.initial_values(absent)

    for name, value in state.items():
        declared = tf.TensorShape(old.nodes.shape(name) or None)
        if value.ndim and not declared.is_compatible_with(value.shape):
            raise Undecided(f"The checkpoint's {name} does not have the shape that it has in the .meta file.")
    return state
