"""A TowerTrainer's step as a `Port`. No other file of the check knows how the towers are built."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import compat
from ..checkpoints import matching
from ..checkpoints.pairing import StepVariables
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Tensors
from ..errors import cause_of
from ..graph import ops
from ..graph.backward import backward_passes
from ..graph.editor import Formula
from ..graph.nodes import Nodes, node_of
from ..graph.walk import ancestors
from ..graph.writes import Apply, as_apply
from ..inputs.batches import Inputs, StepInputs, failure_inside
from ..inputs.order import Share
from ..inputs.towers import TowerInputs
from ..towers.builder import ForwardPass
from ..towers.collectives import Collectives
from ..towers.placement import place, session_config
from ..towers.random_ops import Seed
from ..towers.randomness import seed_by_name
from ..towers.review import review_step
from ..towers.step import BuiltStep, TrainingSpec, build_step
from ..towers.variables import GLOBAL_STEP
from .bridge import Bridge
from .program import Feeds, Objective, TowerTensors, is_carried
from .random_ops import SEEDED, Operands, RandomOp, find_mask, stateful_random_op, upstream_weights
from .verdict import Undecided

_STATEFUL_KINDS = {stateless: kind for kind, stateless in SEEDED.items()}


@dataclass(frozen=True)
class PortSpec:
    """What a TowerTrainer was given, as far as the check needs it."""

    step: TrainingSpec
    inputs: Inputs
    num_towers: int
    policy: CheckpointPolicy
    bridge: Bridge

    def share(self) -> Share:
        """All towers run in this process."""
        options = self.step.options
        return Share(0, 0, self.num_towers, self.num_towers, options.seed, options.shuffle)

    def batch_size(self) -> int | None:
        """Per tower; None where it may vary."""
        if isinstance(self.inputs, StepInputs):
            return self.inputs.batch_size
        with tf.Graph().as_default():
            batch = TowerInputs(self.inputs, self.share()).batches[0]
        shapes = [part.shape for part in tf.nest.flatten(batch)]
        return shapes[0].as_list()[0] if shapes[0].rank else None


@contextmanager
def started(spec: PortSpec) -> Iterator["TowerPort"]:
    """Builds the step and opens its Session, with no run folder and no hooks."""
    options = spec.step.options
    placement = place(spec.num_towers, options, task="")
    # The step is built as it would train. It runs beside the old ops, some of which determinism would refuse.
    with compat.repeatable_kernels(options.deterministic), tf.Graph().as_default() as graph, tf.device(placement.host):
        inputs = TowerInputs(spec.inputs, spec.share())
        step = build_step(spec.step, inputs.batches, placement, Collectives())
        review_step(ancestors([*tf.nest.flatten(step.fetches), inputs.initializer]))
        bridged = [_names(spec.bridge.inputs(batch)) if spec.bridge.inputs else [] for batch in inputs.batches]
        tables = tf.tables_initializer()
        seed_by_name(graph, options.seed)

    with closing(tf.Session(graph=graph, config=session_config(options))) as session:
        with _explaining_errors():
            session.run(tables)
            session.run(inputs.initializer)
        try:
            yield TowerPort(step, session, bridged)
        finally:
            session.run(inputs.destroy)


class TowerPort:
    """See `Port` for the attributes and methods. The variables start at their initial values.

    Args:
        bridged: For each tower, the tensors that the Bridge made from its batch.
    """

    def __init__(self, built: BuiltStep, session: tf.Session, bridged: list[list[str]]) -> None:
        self.built = built
        self.session = session
        self._batch: Tensors = {}
        passes = built.builder.passes

        # What the train op runs, and which variables it changes.
        self.nodes = nodes = Nodes(session.graph.as_graph_def(add_shapes=True))
        self.needed = nodes.ancestors([built.fetches["train"].name], control=True)
        self.step: str | None = GLOBAL_STEP
        self.variables = StepVariables.of_port(built, nodes)
        applies = filter(None, (as_apply(nodes, name) for name in self.variables.writers))
        self.applies = [apply for apply in applies if apply.variable in self.variables.trainable]
        self.learning_rate = built.fetches["learning_rate"].name if "learning_rate" in built.fetches else None
        self.skips_updates = any(update.definition.when for update in built.updates)

        # The losses, and the towers that compute them.
        self.objectives = []
        for update in built.updates:
            trained = frozenset(variable.op.name for _, variable in update.gradients)
            self.objectives.append(Objective(trained, [[forward.losses[update.loss].name] for forward in passes]))
        by_tower = [[forward.losses[update.loss].name for update in built.updates] for forward in passes]
        self.losses = list(chain(*by_tower))
        self.towers = [nodes.ancestors(losses) for losses in by_tower]
        self._backward_starts = [f"{found.start}:0" for found in backward_passes(nodes, self.needed)]

        # What the towers take in.
        self.tower_inputs = [_tower_tensors(forward, tensors) for forward, tensors in zip(passes, bridged)]
        seeds = [seed.tensor for forward in passes for seed in forward.random_ops.seeds]
        self.sources = {seed.op.name for seed in seeds if seed.graph is session.graph}
        self.sources |= {node_of(name) for tower in self.tower_inputs for name in (*tower.batch, *tower.state)}
        self.random_ops = list(self._find_random_ops())
        self._initialize()

    def formula(self, tensors: Sequence[str]) -> Formula:
        return Formula(self.nodes, tensors, trusted=True)

    def load(self, values: Tensors) -> None:
        matching.assign(self.session, self.built.variables, values)

    def read(self, variables: Iterable[str]) -> Tensors:
        with _explaining_errors():
            values = self.session.run({name: self.built.variables[name] for name in variables})
        return {name: np.asarray(value) for name, value in values.items()}

    def evaluate(self, tensors: Iterable[str], number: int, feeds: Feeds) -> Tensors:
        with _explaining_errors():
            return self.session.run({name: name for name in tensors}, {**self._batch, **feeds})

    def take_step(self, tensors: Iterable[str], number: int, feeds: Feeds, gradient_scale: float) -> Tensors:
        fed = {**self._batch, **self.built.feeds(number), **feeds}
        if gradient_scale != 1:
            fed |= dict.fromkeys(self._backward_starts, gradient_scale)
        with _explaining_errors():
            _, values = self.session.run([self.built.fetches["train"], {name: name for name in tensors}], fed)
        return values

    def next_batch(self, *, same_in_all_towers: bool) -> None:
        batches = [tower.batch for tower in self.tower_inputs]
        origins = batches[:1] * len(batches) if same_in_all_towers else batches
        with _explaining_errors():
            self._batch = self.session.run(dict(zip(chain(*batches), chain(*origins))))

    def due(self, number: int) -> list[int]:
        return [index for index, update in enumerate(self.built.updates) if update.is_due(number)]

    def objective_of(self, apply: Apply) -> int:
        # Each update's ops are built before its last skip gate.
        ends = [self.nodes.position[update.skip_gates[-1].op.name] for update in self.built.updates]
        return sum(end < self.nodes.position[apply.node] for end in ends)

    def use_carried_state(self, *, used: bool) -> None:
        flags = [name for name in self.variables.names if is_carried(name) and name.endswith("/is_set")]
        self.load(dict.fromkeys(flags, np.array(used)))

    def _initialize(self) -> None:
        variables = self.built.variables
        matching.initialize(self.session, variables, {})

        # Each moving average starts from its weight.
        if self.built.averages:
            weights = {name: variables[name.rpartition("/")[0]] for name in self.built.averages.names}
            self.load(self.session.run(weights))

    def _find_random_ops(self) -> Iterator[RandomOp]:
        nodes = self.nodes
        upstream = upstream_weights(nodes, self.variables.trainable)
        for tower, forward in enumerate(self.built.builder.passes):
            yield from self._stateless_random_ops(forward, tower, upstream)

            # Candidate samplers have no stateless form, so the old graph is given their results.
            for name in nodes.in_order(self.towers[tower]):
                if ops.is_stateful_random(nodes.types[name]):
                    outputs = nodes.outputs(name) if nodes.is_plain(name) else []
                    yield replace(stateful_random_op(nodes, name, tower, None), mask=None, outputs=outputs)

    def _stateless_random_ops(
        self, forward: ForwardPass, tower: int, upstream: Callable[[str], frozenset[str]]
    ) -> Iterator[RandomOp]:
        random_ops = forward.random_ops
        for seed in random_ops.seeds:
            op = _drawing_op(seed)
            if not op:
                continue
            is_outermost = op.graph is self.session.graph
            if is_outermost and op.name not in self.needed:
                continue

            # Where the old op cannot be given the seed, it is given the results.
            kind = _STATEFUL_KINDS.get(op.type.removesuffix("V2"), op.type)
            outputs = []
            for stateful, tensors in random_ops.replaced.items():
                if kind not in SEEDED and seed.tensor.name.startswith(f"{stateful.name}_stateless/"):
                    kind = stateful.type
                    outputs = [tensor.name for tensor in tensors if is_outermost and self.nodes.is_plain(tensor.name)]

            static_shape = op.outputs[0].shape
            shape = None if static_shape.rank is None else tuple(static_shape.as_list())
            mask = find_mask(op, _consumers, _operands)
            weights = upstream(op.name) if is_outermost else None
            yield RandomOp(op.name, kind, tower, seed.loops, shape, mask, weights, seed.key, outputs, stream=seed.key)


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise failure_inside(error) or Undecided(f"The port's step failed: {cause_of(error)}.") from None


def _tower_tensors(forward: ForwardPass, bridged: list[str]) -> TowerTensors:
    return TowerTensors(
        batch=_names(forward.batch),
        parts=dict(_parts(forward.batch)),
        bridged=bridged,
        state=_names(forward.carried_state.current()),
        fed={placeholder.name: value.name for placeholder, value in forward.fed.items()},
        keep_probs=[float(keep) for keep in forward.keep_probs if not tf.is_tensor(keep)],
        first_node=forward.first_op,
    )


def _names(structure: object) -> list[str]:
    return [tensor.name for tensor in tf.nest.flatten(structure, expand_composites=True)]


def _parts(batch: object, key: str = "") -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(batch, Mapping):
        for name, part in batch.items():
            yield from _parts(part, str(name))
    elif tf.nest.is_nested(batch) and isinstance(batch, Sequence):
        for name, part in zip(getattr(batch, "_fields", [""] * len(batch)), batch):
            yield from _parts(part, name)
    else:
        yield tuple(_names(batch)), key


def _drawing_op(seed: Seed) -> tf.Operation | None:
    """The op that takes the seed. It is no random op where the port changes the seed first."""
    consumers = seed.tensor.consumers()
    while consumers and consumers[0].type in ("Identity", "StatelessRandomGetKeyCounter"):
        consumers = consumers[0].outputs[0].consumers()
    return consumers[0] if consumers else None


def _consumers(op: tf.Operation) -> list[tf.Operation]:
    return op.outputs[0].consumers() if op.outputs else []


def _operands(op: tf.Operation) -> Operands[tf.Operation]:
    values = [tf.get_static_value(tensor) if tensor.shape.rank == 0 else None for tensor in op.inputs]
    return op.type, [tensor.op for tensor in op.inputs], values
