"""Building the towers one after another, in the scopes that let old model code run unchanged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os.path import basename, commonprefix
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf import graphs
from ..console import listing, warn
from ..cpu.batch_of_one import fast_batch_of_one
from ..errors import Failure
from ..graph.walk import Fetch, Ops, ancestors, op_of
from .penalties import LOSS_COLLECTIONS, Penalties
from .placement import Placement
from .random_ops import RandomOps
from .randomness import seeded_python
from .tower import CarriedState, Losses, Tower, named_losses
from .variable_writes import TowerWrites, separate_writes
from .variables import all_variables, by_name, custom_getter, shared_variables

TowerLoss = Callable[[Tower, Any], Any]

_KEYS = tf.GraphKeys


@dataclass(frozen=True)
class ForwardPass:
    """What one call of `tower_loss` built.

    Attributes:
        results: What must have run before any variable changes.
        first_op: The graph's version before the call.
    """

    tower: Tower
    batch: Any
    losses: Losses
    writes: TowerWrites
    results: list[Fetch]
    first_op: int

    @property
    def random_ops(self) -> RandomOps:
        return self.tower._random_ops

    @property
    def keep_probs(self) -> list[float | tf.Tensor]:
        """What each call of `tower.dropout` was given."""
        return self.tower._keep_probs

    @property
    def fed(self) -> dict[tf.Tensor, tf.Tensor]:
        """Each tensor that `tower.feed` bound, with its value."""
        return self.tower._feeds.values

    @property
    def carried_state(self) -> CarriedState:
        return self.tower._state

    def start_after(self, start: tf.Operation) -> None:
        """Delays each of the tower's ops that reads the batch, the step or a shared variable.

        `tf.control_dependencies` around the whole tower would break the gradients of nested v1 loops.
        """
        handles = [variable.handle for variable in all_variables(start.graph).values()]
        sources = [self.tower.step, *tf.nest.flatten(self.batch, expand_composites=True), *handles]
        for source in sources:
            if self._made(source.op):
                continue
            for consumer in self.writes.forward.intersection(source.consumers()):
                if self._made(consumer):
                    graphs.add_control_inputs(consumer, [start])

    def _made(self, op: tf.Operation) -> bool:
        return graphs.creation_number(op) > self.first_op


class TowerBuilder:
    """Gives each tower the shared variables, and the collections that it would see if it were the only one.

    Attributes:
        passes: The towers so far.
        penalties: The terms on weights alone, which the first tower makes for all.
        summaries: What the first tower added to that collection.
        model_variables: The shared variables that the first tower made, by name.
        tower_variables: The names of the variables that belong to one tower alone.
    """

    def __init__(self, tower_loss: TowerLoss, tower_scope: str, placement: Placement, seed: int) -> None:
        self._tower_scope = tower_scope
        self._tower_loss = tower_loss
        self._placement = placement
        self._seed = seed
        self.penalties = Penalties()
        self.passes: list[ForwardPass] = []
        self.summaries: list[tf.Tensor] = []
        self.model_variables: dict[str, tf.Variable] = {}
        self.tower_variables: set[str] = set()

    def scope_of(self, index: int) -> str:
        return self._tower_scope.format(index) + "/"

    @contextmanager
    def scope(self, tower: Tower) -> Iterator[None]:
        """Where a tower's ops go: its forward pass, and then its gradients."""
        variable_device = tower.device if self._placement.replicated else self._placement.variables
        with (
            tf.device(tower.device),
            tf.name_scope(tower.scope),
            shared_variables(variable_device, reuse=bool(self.passes)),
            seeded_python(self._seed),
            tower._random_ops.made_stateless(),
            fast_batch_of_one(),
        ):
            yield
        summaries = _take(_KEYS.SUMMARIES)
        if len(self.passes) == 1:
            self.summaries = summaries

    def tower_loss(self, tower: Tower, batch: Any) -> Losses:
        """Calls the user's function, inside `scope`."""
        graph = tf.get_default_graph()
        first_op = graph.version
        known = all_variables(graph)
        penalties = self.penalties.lending() if self.passes else self.penalties.recording(tower.scope)
        with penalties, custom_getter(self._noting_averages_of(tower)):
            losses = named_losses(self._tower_loss(tower, batch))

        state = tower._state.tensors()
        tower._feeds.bind()
        tower.outputs.update(tf.nest.map_structure(tower._feeds.value_of, tower.outputs))

        # The next tower starts with empty collections.
        for key in LOSS_COLLECTIONS:
            graph.clear_collection(key)
        update_ops = [op_of(entry) for entry in _take(_KEYS.UPDATE_OPS)]

        self._check_new_variables(tower, known)
        if not self.passes:
            self.penalties.keep_those_on_weights(self._sources_of(tower, batch))
        if self.passes and list(losses) != list(self.passes[0].losses):
            raise Failure(f"tower {tower.index} returned {list(losses)}, and the first {list(self.passes[0].losses)}.")
        writes = separate_writes(losses, state, update_ops, first_op)
        results = [*losses.values(), *state, *_output_reads(tower, writes)]
        self.passes.append(ForwardPass(tower, batch, losses, writes, results, first_op))
        return losses

    def written_in_place(self) -> set[str]:
        """The shared variables that change on the way to a tower's loss."""
        return set().union(*(forward.writes.in_place for forward in self.passes)) - self.tower_variables

    def unchanged_variables(self) -> set[str]:
        """The model's other variables, which keep their values while the towers run."""
        return self.model_variables.keys() - self.written_in_place()

    @contextmanager
    def hook_scope(self) -> Iterator[None]:
        """Where a hook builds. Its net shares the towers' variables, and the first tower's averages of tensors."""
        scope = self.passes[0].tower.scope
        averages = [name for name in sorted(self.tower_variables) if scope in name]

        def get(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
            # TensorFlow asks for a slot as the nameless variable of a scope, so the name ends in a slash.
            shared = _average_meant_by(name.removesuffix("/"), averages, scope) if name.endswith("/") else None
            return getter(f"{shared}/" if shared else name, *args, **kwargs)

        with (
            shared_variables(self._placement.variables, reuse=True),
            custom_getter(get),
            seeded_python(self._seed),
            fast_batch_of_one(),
        ):
            yield

    def _sources_of(self, tower: Tower, batch: Any) -> Ops:
        """The ops from which a tower's values come to differ from another's."""
        variables = all_variables(tf.get_default_graph())
        handles = [variable.handle for name, variable in variables.items() if name in self.tower_variables]
        seeds = [seed.tensor for seed in tower._random_ops.seeds]
        return {tensor.op for tensor in (*tf.nest.flatten(batch, expand_composites=True), *seeds, *handles)}

    def _noting_averages_of(self, tower: Tower) -> Callable[..., Any]:
        def get(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
            # `ema.apply` names a tensor's average after the tensor, so each tower had its own in the old script too.
            if f"/{tower.scope}" in f"/{name}" and kwargs.get("trainable") is False:
                self.tower_variables.add(name.rstrip("/"))
            return getter(name, *args, **kwargs)

        return get

    def _check_new_variables(self, tower: Tower, known: dict[str, tf.Variable]) -> None:
        """Sorts them into the model's and the tower's own. A later tower may make only its own."""
        local = by_name(tf.local_variables())
        strays = []
        for name, variable in all_variables(tf.get_default_graph()).items():
            if name in known or name in self.tower_variables:
                continue
            if name.startswith(tower._state.scope) or (name in local and tower.scope in name):
                self.tower_variables.add(name)
            elif name in local:
                continue
            elif self.passes:
                strays.append(name)
            else:
                self.model_variables[name] = variable
        if strays:
            raise Failure(
                f"tower {tower.index} created {listing(strays)}, which the first tower did not. Towers share "
                "their variables: make each with get_variable, under the same name in every tower."
            )


def _average_meant_by(name: str, averages: Sequence[str], tower_scope: str) -> str | None:
    """The first tower's average of the tensor that a hook's net averages under `name`."""
    scores = {average: _likeness(name, average, tower_scope) for average in averages}
    best = [average for average, score in scores.items() if score and score == max(scores.values())]
    if len(best) > 1:
        raise Failure(
            f"a hook's net asks for the moving average {name}, which could be any of {listing(best)}. "
            "Build each layer in a variable scope of its own, or under the same name scopes as in the tower."
        )
    if not best and any(basename(average) == basename(name) for average in averages):
        warn(f"a hook's moving average {name} matches none of the first tower's, so training does not update it.")
    return best[0] if best else None


def _likeness(name: str, average: str, tower_scope: str) -> tuple[int, ...]:
    """How well two averages' names agree; empty unless they can be of one tensor, built under different name scopes.

    An average's name is a variable scope, a name scope, and an ending such as moments/Squeeze/ExponentialMovingAverage.
    """
    variable_scope, _, tensor = average.partition(tower_scope)
    parts = tensor.split("/")
    common_ending = len(commonprefix([name.split("/")[::-1], parts[::-1]]))
    required = min(len(parts), 3) if variable_scope else len(parts)
    if not name.startswith(variable_scope) or common_ending < required:
        return ()
    return name == variable_scope + tensor, len(variable_scope), common_ending


def _output_reads(tower: Tower, writes: TowerWrites) -> list[tf.Operation]:
    """The reads that only `tower.outputs` needs, which a hook could otherwise fetch after the update."""
    outputs = [output for output in tf.nest.flatten(tower.outputs) if tf.is_symbolic_tensor(output)]
    if not outputs:
        return []
    deferred = ancestors([*writes.collected, *writes.dependencies], stop=writes.forward.__contains__)
    reads = []
    for op in ancestors(outputs, stop=writes.forward.__contains__) - deferred:
        if op.type == "ReadVariableOp" and not op.control_inputs and not graphs.is_in_v1_control_flow(op):
            reads.append(op)
    return reads


def _take(collection: str) -> list[Any]:
    items = tf.get_collection(collection)
    tf.get_default_graph().clear_collection(collection)
    return items
