"""Finding the parts of an old training step: its train ops, towers, losses, inputs and step counter."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from ...checkpoints.pairing import StepVariables
from ...console import listing
from ...graph import ops
from ...graph.backward import BackwardPass, backward_passes
from ...graph.editor import refuse_unsafe
from ...graph.nodes import Nodes, node_of, short_name
from ...graph.writes import as_apply
from ..program import Objective
from ..random_ops import RandomOp, stateful_random_op, upstream_weights
from ..verdict import Undecided
from .run import OldRun
from .updates import Updates, gradient_writers

# The ops at which examples or settings enter a step. What lies behind them is never run.
_SOURCE = re.compile(
    r"Placeholder(V2)?$|QueueDequeue|IteratorGetNext(Sync)?$|MultiDeviceIteratorGetNext|(Ordered)?(Map)?Unstage"
    r"|ReaderRead|RecordInput|TakeManySparseFromTensorsMap|Deserialize(Many)?Sparse|Parse\w*Example|Decode(Raw|CSV)"
)
_READER = re.compile(r"QueueDequeue|(MultiDevice)?IteratorGetNext")
NOISE = ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")
_TOWER_SCOPE = re.compile(r"(?:^|/)(?:tower|clone|replica|gpu)[_-]*(\d+)/", re.IGNORECASE)
_GPU = re.compile(r"gpu:(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Input:
    """One of the step's inputs: a tensor for each tower, or one that the towers share."""

    tensors: list[str]

    def __str__(self) -> str:
        return short_name(self.tensors[0])


class OldStep:
    """What one pass of the old loop ran.

    Args:
        sources: The nodes at which it may be fed.

    Attributes beyond those of a `Program`:
        writers: The step's ops that change variables; `optimizing` are those that apply a gradient to a weight.
        beside: The writers that are outside the train ops.
        passes: For each objective, its backward passes.
        state_names: All variables that the step uses, the step counter included.
        inputs: What it must be fed.
        repeats_examples: Whether all towers read the same examples.
    """

    # To wait for an update is to run it, which is right only if every step runs all the train ops.
    orders_forward_updates = False

    def __init__(self, run: OldRun, updates: Updates, sources: set[str]) -> None:
        self.run = run
        self.nodes = nodes = run.nodes
        self.findings = updates.findings
        self.sources = set(sources)

        # The train ops, and what the loop ran with them.
        self.train_ops = updates.train_ops
        self.beside = updates.beside
        self.step = updates.step
        self.writers = self.beside.union(*(op.writers for op in self.train_ops))
        self.optimizing = gradient_writers(run) & self.writers

        # All that those need, which may include more writers.
        self.needed = nodes.ancestors(self.writers, stop=self.sources, control=True)
        self.writers = self.needed & run.writers.keys()
        self._refuse_what_may_not_run()

        # From the optimizer ops back to the losses, the towers and their inputs.
        applies = [as_apply(nodes, name) for name in nodes.in_order(self.optimizing)]
        self.applies = [apply for apply in applies if apply]
        self.objectives, self.passes = self._find_objectives()
        self.losses = [loss for backward in chain(*self.passes) for loss in backward.losses]
        self.needed |= nodes.ancestors(self.losses, stop=self.sources, control=True)
        self.state_names = [name for name in run.variables if name in self.needed]
        self.variables = self._step_variables()
        self.towers = self._find_towers()
        self.sources |= self._shared_noise()
        self.repeats_examples = self._towers_compute_the_same()
        self.inputs = self._find_inputs()
        self.random_ops = list(self._find_random_ops())

    def increments(self) -> list[str]:
        """The ops that advance the step counter."""
        return [writer for writer in self.writers if self.run.writers[writer] == [self.step]]

    def passes_through_python(self, entry: Input) -> bool:
        """Whether it is what a py_func makes of other inputs."""
        name = node_of(entry.tensors[0])
        behind = self.nodes.ancestors(self.nodes.inputs[name])
        return "PyFunc" in self.nodes.types[name] and not behind.isdisjoint(self.sources)

    def backward_starts(self) -> set[str]:
        return {backward.start for backward in chain(*self.passes)}

    def batch_sizes(self) -> list[int]:
        """What the examples per tower may be, the likeliest first. It is empty where the graph takes any number."""
        # A queue or an iterator holds examples for certain. A placeholder beside it may be a time-major state.
        read = [entry for entry in self.inputs if _READER.match(self.nodes.types[node_of(entry.tensors[0])])]
        return list(dict.fromkeys([*self._batch_sizes_of(read), *self._batch_sizes_of(self.inputs)]))

    def _batch_sizes_of(self, inputs: list[Input]) -> list[int]:
        def shape_of(entry: Input) -> tuple[int | None, ...]:
            return self.nodes.shape(entry.tensors[0]) or ()

        # The inputs with the most axes are the likeliest to hold examples.
        sizes: list[int] = []
        for entry in sorted(inputs, key=lambda entry: -len(shape_of(entry))):
            shape = shape_of(entry)
            if not shape:
                continue
            rows = shape[0]
            sharing = len(self.towers) // len(entry.tensors)
            if not rows:
                if sharing > 1:
                    sizes += self._slice_lengths(entry.tensors[0])
                continue

            # A short vector by itself is more likely a sparse tensor's shape.
            if len(shape) == 1 and rows <= 3 and not sizes:
                continue
            if rows % sharing == 0:
                sizes.append(rows // sharing)

            # The first axis may be the towers'.
            if len(shape) > 1 and shape[1] and rows == sharing > 1:
                sizes.append(shape[1])
        return [size for size, _ in Counter(sizes).most_common()]

    def _slice_lengths(self, tensor: str) -> list[int]:
        """Towers may take fixed rows of an input of any length, as in `images[128:256]`."""
        nodes = self.nodes
        lengths = []
        for name in nodes.consumers[node_of(tensor)]:
            kind = nodes.types[name]
            if kind not in ("StridedSlice", "Slice") or nodes.inputs[name][0] != tensor:
                continue
            begin, size_or_end = map(nodes.constant, nodes.inputs[name][1:3])
            if begin is None or size_or_end is None:
                continue
            if kind == "Slice":
                lengths.append(int(size_or_end[0]))
            elif not nodes.attribute(name, "shrink_axis_mask").i & 1:  # `images[0]` takes one row
                lengths.append(int(size_or_end[0] - begin[0]))
        return [length for length in lengths if length > 0]

    def _refuse_what_may_not_run(self) -> None:
        """A Print is let through, since the Editor makes an Identity of it."""
        nodes = self.nodes
        computed = nodes.ancestors(self.writers, stop=self.sources) - self.sources
        refuse_unsafe(nodes, [name for name in nodes.in_order(computed) if nodes.types[name] != "Print"])

    def _step_variables(self) -> StepVariables:
        run = self.run
        names = [name for name in self.state_names if name != self.step]
        weights = [name for name in names if name in run.trainable]
        writers = {name: run.writers[name] for name in self.writers}
        return StepVariables(self.nodes, names, weights, writers, run.initializer_of)

    def _find_random_ops(self) -> Iterator[RandomOp]:
        nodes = self.nodes
        upstream = upstream_weights(nodes, self.variables.trainable)
        for name in nodes.in_order(self.needed - self.sources):
            if ops.is_stateful_random(nodes.types[name]):
                towers = [index for index, tower in enumerate(self.towers) if name in tower]
                yield stateful_random_op(nodes, name, towers[0] if len(towers) == 1 else None, upstream(name))

    def _find_objectives(self) -> tuple[list[Objective], list[list[BackwardPass]]]:
        passes = backward_passes(self.nodes, self.needed)
        lost = [found.start for found in passes if not found.losses]
        if lost:
            raise Undecided(f"The loss of the old backward pass that starts at {listing(lost, 2)} could not be found.")

        reach = {found.start: self.nodes.descendants([found.start]) for found in passes}
        trained = defaultdict(set)
        for writer in self.nodes.in_order(self.optimizing):
            starts = frozenset(start for start, reached in reach.items() if writer in reached)
            trained[starts].add(self.run.writers[writer][0])

        # A weight that only some towers reach belongs with the others.
        objectives = []
        passes_of_each = []
        for starts in trained:
            if not any(starts < other for other in trained):
                weights = frozenset().union(*(names for other, names in trained.items() if other <= starts))
                own = [found for found in passes if found.start in starts]
                objectives.append(Objective(weights, [found.losses for found in own]))
                passes_of_each.append(own)
        return objectives, passes_of_each

    def _find_towers(self) -> list[set[str]]:
        counts = {len(objective.losses) for objective in self.objectives}
        if len(counts) > 1:
            raise Undecided(
                f"The old losses have {listing(sorted(counts))} backward passes, so the towers are unclear."
            )
        (count,) = counts
        ends = [[found.losses[tower][0] for found in self.objectives] for tower in range(count)]
        if count == 1:
            ends = self._towers_of_one_loss(ends[0]) or ends
        return [self.nodes.ancestors(tensors, stop=self.sources) for tensors in ends]

    def _towers_of_one_loss(self, losses: list[str]) -> list[list[str]]:
        """Where the towers' losses were averaged before one backward pass, scopes or devices tell them apart."""
        nodes = self.nodes
        forward = nodes.ancestors(losses, stop=self.sources)
        computed = forward & nodes.descendants(self.sources) & nodes.descendants(self.run.trainable)
        scopes = {name: _TOWER_SCOPE.search(name) for name in computed}
        devices = {name: _GPU.search(nodes.by_name[name].device) for name in computed}
        for labels in (scopes, devices):
            groups = defaultdict(list)
            for name, label in labels.items():
                if label:
                    groups[int(label[1])].append(name)

            # The op that joins the towers may lie in one of them.
            towers_behind = Counter(name for names in groups.values() for name in nodes.descendants(names))
            own = [[name for name in groups[tower] if towers_behind[name] == 1] for tower in sorted(groups)]
            if len(own) > 1 and all(own):
                return own
        return []

    def _shared_noise(self) -> set[str]:
        """Noise that was drawn once and split among the towers is an input, as their examples are."""
        everywhere = set.intersection(*self.towers) if len(self.towers) > 1 else set()
        return {name for name in everywhere if self.nodes.types[name] in NOISE and self.nodes.is_plain(name)}

    def _towers_compute_the_same(self) -> bool:
        """Whether they put the same inputs through the same ops, with no split or slice to set them apart."""
        nodes = self.nodes
        arrays = {name for name in self.sources if nodes.shape(name) != () and nodes.types[name] not in NOISE}
        from_arrays = nodes.descendants(arrays)

        # Two nodes get one number if they are the same op on the same inputs.
        numbers: dict[str, int] = {}

        def number_of(tensor: str) -> tuple[int | None, str]:
            name, _, index = tensor.partition(":")
            return numbers.get(name), index

        for name in nodes.in_order(set().union(*self.towers)):
            node = nodes.by_name[name]
            value = node.attr["value"].SerializeToString() if node.op == "Const" else b""
            numbers[name] = hash(name if name in arrays else (node.op, value, *map(number_of, nodes.inputs[name])))

        computed = set()
        for tower in self.towers:
            read = nodes.tensors_read_by(tower - self.sources)
            computed.add(frozenset(number_of(t) for t in read if node_of(t) in from_arrays and nodes.shape(t) != ()))
        return len(self.towers) > 1 and len(computed) == 1 and all(computed)

    def _find_inputs(self) -> list[Input]:
        nodes = self.nodes
        read = nodes.tensors_read_by(self.needed - self.sources)
        read_by_tower = [nodes.tensors_read_by(tower - self.sources) for tower in self.towers]

        # A tensor is one tower's own, or shared.
        shared = []
        own: list[list[str]] = [[] for _ in self.towers]
        for source in nodes.in_order(self.needed & self.sources):
            for tensor in filter(read.__contains__, nodes.outputs(source)):
                users = [index for index, tensors in enumerate(read_by_tower) if tensor in tensors]
                if len(users) == 1:
                    own[users[0]].append(tensor)
                elif self.repeats_examples and nodes.types[source] not in NOISE:
                    shared.append(Input([tensor] * len(self.towers)))
                else:
                    shared.append(Input([tensor]))

        # The towers' own tensors pair up by their order.
        dtypes_by_tower = {tuple(map(nodes.dtype, tensors)) for tensors in own}
        if len(dtypes_by_tower) > 1:
            found = "; ".join(listing(map(short_name, tensors)) or "none" for tensors in own)
            raise Undecided(
                f"The old towers do not take inputs of one kind. Their inputs, tower by tower, are: {found}."
            )
        return [Input(list(tensors)) for tensors in zip(*own)] + shared


def find_sources(nodes: Nodes) -> set[str]:
    """The nodes at which examples or settings enter a graph."""
    sources = {name for name, kind in nodes.types.items() if _SOURCE.match(kind) and nodes.is_plain(name)}

    # These are part of the computation if they read a variable. So is a default that follows from another input.
    for name, kind in nodes.types.items():
        if kind == "PlaceholderWithDefault" or "PyFunc" in kind:
            behind = nodes.ancestors(nodes.inputs[name])
            reads_a_variable = any(ops.is_variable(nodes.types[other]) for other in behind)
            if not reads_a_variable and (behind.isdisjoint(sources) or ("PyFunc" in kind and nodes.is_plain(name))):
                sources.add(name)
    return sources
