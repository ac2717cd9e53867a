"""What the check needs to know of a training step. Tensors, ops and variables all go by their names.

Every comparison is written against `Program`, which both sides are. One of the two must also bring the examples and
say which updates are due: that is a `Port`, whether it is a TowerTrainer's step or an unedited script's.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import ArrayLike

from ..checkpoints.pairing import StepVariables
from ..checkpoints.read import Tensors
from ..graph.editor import Formula
from ..graph.nodes import Nodes
from ..graph.writes import Apply
from ..towers.names import CARRIED_STATE_SCOPE
from .random_ops import RandomOp

Values = Mapping[str, np.ndarray]
Feeds = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Objective:
    """Weights that follow one loss.

    Attributes:
        losses: For each tower, or once for all, the tensors that its backward pass may be the gradient of. They
            differ at most by terms without a gradient.
    """

    trained: frozenset[str]
    losses: list[list[str]]


class Program(Protocol):
    """A training step that can be looked at, set to a state, and run.

    Attributes:
        nodes: The whole graph.
        needed: The nodes that the step runs.
        sources: The nodes at which examples, settings and seeds enter. What lies behind them is not compared.
        towers: For each tower, the nodes that its losses need.
        losses: The tensors of all objectives.
        step: The variable that counts steps, if there is one.
        variables: All others that the step uses.
        applies: The optimizer ops that update weights.
    """

    nodes: Nodes
    needed: set[str]
    sources: set[str]
    towers: list[set[str]]
    objectives: list[Objective]
    losses: list[str]
    step: str | None
    variables: StepVariables
    applies: list[Apply]
    random_ops: list[RandomOp]
    session: tf.Session

    def formula(self, tensors: Sequence[str]) -> Formula:
        """The tensors as a function of the variables and sources that they read."""

    def load(self, values: Tensors) -> None:
        """Sets variables."""

    def read(self, variables: Iterable[str]) -> Tensors:
        """The variables' values."""

    def evaluate(self, tensors: Iterable[str], number: int, feeds: Feeds) -> Tensors:
        """The tensors' values at that step, without its updates. The step's variable must have been loaded."""

    def take_step(self, tensors: Iterable[str], number: int, feeds: Feeds, gradient_scale: float) -> Tensors:
        """As `evaluate`, with the updates that are due. Each backward pass starts from `gradient_scale`, not 1."""


@dataclass(frozen=True)
class TowerTensors:
    """What one of a port's towers takes in.

    Attributes:
        parts: The key, or "", of each part of the batch, by its tensors. A sparse part has three.
        bridged: What the Bridge made from the batch.
        state: What the tower carries over from the step before.
        fed: The value of each placeholder that the tower's model made.
        keep_probs: The keep rates that its dropout was given as numbers.
        first_node: The position in the graph from which the tower's own nodes start.
    """

    batch: list[str]
    parts: dict[tuple[str, ...], str]
    bridged: list[str]
    state: list[str]
    fed: dict[str, str]
    keep_probs: list[float]
    first_node: int


class Port(Program, Protocol):
    """The program that leads: the old graph is given its examples, and follows its order of updates.

    Attributes:
        tower_inputs: What the search for the old graph's feeds may choose from. A script needs no search.
        learning_rate: The tensor that it reports as its rate, if any.
        skips_updates: Whether an objective may be left out of some steps.
    """

    tower_inputs: list[TowerTensors]
    learning_rate: str | None
    skips_updates: bool

    def next_batch(self, *, same_in_all_towers: bool) -> None:
        """Takes the batch that every run will have until the next call."""

    def due(self, number: int) -> list[int]:
        """The indices of the objectives that this step trains."""

    def objective_of(self, apply: Apply) -> int:
        """The index of the objective that an optimizer op serves."""

    def use_carried_state(self, *, used: bool) -> None:
        """Says whether the towers go on from their stored state, or start from their initial one."""


def is_carried(variable: str) -> bool:
    """Whether it holds a part of a tower's carried state."""
    return variable.startswith(CARRIED_STATE_SCOPE)
