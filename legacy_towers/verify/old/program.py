"""An old step as a `Program`: a copy of its graph, edited so that it is fed, seeded, and free of races."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from ...checkpoints.read import Tensors
from ...errors import cause_of
from ...graph.editor import Editor, Formula, VariableAccess
from ...graph.writes import Apply
from ...towers.random_ops import loop_stride
from ..program import Feeds
from ..random_ops import SEEDED, RandomOp
from ..verdict import Undecided
from .step import OldStep
from .updates import TrainOp
from .write_order import WriteOrder

# Uniform draws are multiples of 2^-23. With this, `u < keep` exactly where `_MIRROR - u >= 1 - keep`.
_MIRROR = 1 - 2.0**-24
_DRAW_SPACING = 2.0**-23


class OldProgram(OldStep):
    """See `Program` for the methods. All but `formula` need `start` to have been called.

    Attributes:
        order: What the old graph left to chance.
    """

    side = "old"  # in messages

    def start(
        self,
        random_ops: list[tuple[RandomOp, RandomOp]],
        given_gradients: list[Apply],
        idle_at: Callable[[int], list[TrainOp]],
    ) -> tf.Session:
        """Opens the Session, which the caller closes.

        Args:
            random_ops: Each old random op, with the port's whose numbers it is to draw.
            given_gradients: The optimizer ops whose gradient is fed, under the op's name. Adam would magnify the
                rounding in a gradient near zero, so gradients and updates are compared apart.
            idle_at: Gives the train ops that a step leaves out.
        """
        editor = Editor(self.nodes)
        gradients = [apply.gradient for apply in given_gradients or self.applies if apply.gradient]
        self.order = WriteOrder(self, editor, gradients)
        self._edits = _Edits(self, editor, random_ops, given_gradients)
        self._access = VariableAccess(editor, self.nodes, self.state_names)
        self._idle_at = idle_at
        self.session = editor.session(
            [*self.writers, *self.losses, *gradients, *self._access.nodes, *self._edits.placeholders()]
        )
        return self.session

    def formula(self, tensors: Sequence[str]) -> Formula:
        return Formula(self.nodes, tensors, self.sources)

    def load(self, values: Tensors) -> None:
        self._access.load(self.session, values)

    def read(self, variables: Iterable[str]) -> Tensors:
        values = self._access.read(self.session)
        return {name: values[name] for name in variables}

    def evaluate(self, tensors: Iterable[str], number: int, feeds: Feeds) -> Tensors:
        return self._run(tensors, set(), self._edits.feeds(feeds, number, gradient_scale=1))

    def take_step(self, tensors: Iterable[str], number: int, feeds: Feeds, gradient_scale: float) -> Tensors:
        idle = self._idle_at(number)
        writers = self.beside.union(*(op.writers for op in self.train_ops if op not in idle)) & self.writers
        fed = self._edits.feeds(feeds, number, gradient_scale)
        values = self._run(tensors, writers - self.order.last, fed)
        self._run([], writers & self.order.last, fed)
        return values

    def nudged_masks(self) -> Feeds:
        """Feeds that move each mirrored draw by its smallest step, and so tip the units that rounding decides."""
        return {self._edits.mirror: _MIRROR - _DRAW_SPACING}

    def _run(self, tensors: Iterable[str], writers: set[str], fed: Feeds) -> Tensors:
        try:
            values, _ = self.session.run([{name: name for name in tensors}, list(writers)], fed)
        except tf.errors.OpError as error:
            where = f" at {error.node_def.name}" if error.node_def else ""
            raise Undecided(f"The {self.side} step failed{where}: {cause_of(error)}.") from None
        return values


class _Edits:
    """Puts placeholders where the old step is given the port's inputs, seeds and gradients."""

    def __init__(
        self, old: OldStep, editor: Editor, random_ops: list[tuple[RandomOp, RandomOp]], given_gradients: list[Apply]
    ) -> None:
        self._old = old
        self._nodes = old.nodes
        self._editor = editor
        self._step = editor.placeholder(tf.int64)
        self._scale = editor.placeholder(tf.float32)
        self.mirror = editor.placeholder(tf.float32)

        self._placeholders = self._feed_inputs()
        self._scale_backward_passes()
        for theirs, ours in random_ops:
            self._repeat_draw(theirs, ours)
        for apply in given_gradients:
            self._feed_gradient(apply)

    def placeholders(self) -> list[str]:
        return [*self._placeholders.values(), self._step, self._scale, self.mirror]

    def feeds(self, by_old_name: Feeds, number: int, gradient_scale: float) -> Feeds:
        fed = {self._placeholders.get(name, name): value for name, value in by_old_name.items()}
        return {self._step: number, self._scale: gradient_scale, self.mirror: _MIRROR, **fed}

    def _feed_inputs(self) -> dict[str, str]:
        old = self._old
        read = {tensor for entry in old.inputs for tensor in entry.tensors}
        placeholders: dict[str, str] = {}
        for source in old.needed & old.sources:
            placeholders |= self._editor.feed_in_place_of(source, read.intersection(self._nodes.outputs(source)))
        return placeholders

    def _scale_backward_passes(self) -> None:
        editor = self._editor
        for start in self._old.backward_starts():
            dtype = self._nodes.dtype(start)
            scale = editor.add("Cast", [self._scale], SrcT=tf.float32, DstT=dtype)
            editor.add("Mul", [editor.moved(start), scale], name=start, T=dtype)

    def _feed_gradient(self, apply: Apply) -> None:
        assert apply.gradient
        self._placeholders[apply.node] = self._editor.placeholder(self._nodes.dtype(apply.gradient))
        position = self._nodes.inputs[apply.node].index(apply.gradient)
        self._editor.node(apply.node).input[position] = self._placeholders[apply.node]

    def _repeat_draw(self, theirs: RandomOp, ours: RandomOp) -> None:
        nodes = self._nodes
        editor = self._editor
        name = theirs.name
        if ours.outputs:
            self._placeholders |= editor.feed_in_place_of(name, nodes.outputs(name))
            return

        # The stateless op that the port has, with its seed.
        assert ours.key is not None
        loops = nodes.loops_around(name)
        seed = editor.add("Pack", [editor.constant(ours.key, tf.int64), self._step], N=2, T=tf.int64)
        for outer in range(len(loops)):
            seed = self._seed_in_loop(seed, loops[: outer + 1], loop_stride(len(loops) - 1 - outer))

        is_multinomial = theirs.kind == "Multinomial"
        inputs = [*nodes.inputs[name], *(f"^{control}" for control in nodes.controls[name])]
        inputs.insert(2 if is_multinomial else 1, seed)
        dtype = nodes.dtype(name)
        attributes: dict[str, Any] = {"T": nodes.dtype(inputs[0]), "Tseed": tf.int64}
        attributes["output_dtype" if is_multinomial else "dtype"] = dtype

        is_mirrored = theirs.mask and ours.mask and theirs.mask.keeps_low != ours.mask.keeps_low
        if not is_mirrored:
            editor.add(SEEDED[theirs.kind], inputs, name=name, **attributes)
            return

        # One side keeps a unit where the draw is low, and the other where it is high.
        draw = editor.add(SEEDED[theirs.kind], inputs, **attributes | {"dtype": tf.float32})
        mirrored = editor.add("Sub", [self._entered(self.mirror, tf.float32, loops), draw], T=tf.float32)
        editor.add("Cast", [mirrored], name=name, SrcT=tf.float32, DstT=dtype)

    def _seed_in_loop(self, seed: str, loops: tuple[str, ...], stride: int) -> str:
        """Adds a variable to the innermost of the v1 loops, which starts at the seed and grows by the stride."""
        nodes = self._nodes
        editor = self._editor
        conditions = [name for name, kind in nodes.types.items() if kind == "LoopCond"]
        condition = next(name for name in conditions if nodes.nesting[name].loops == loops)

        # The new variable enters when the loop's others do, and so not at all in a branch that is not taken.
        first_enter = self._first_enter(loops)
        pivot = editor.add("Identity", [first_enter.input[0]], T=first_enter.attr["T"])
        start = editor.add("Identity", [seed, f"^{pivot}"], T=tf.int64)
        entered = self._enter(start, tf.int64, loops, constant=False)

        # It goes round the loop as any v1 loop variable does.
        next_iteration = editor.new_name()
        merge = editor.add("Merge", [entered, next_iteration], N=2, T=tf.int64)
        switch = editor.add("Switch", [merge, condition], T=tf.int64)
        current = editor.add("Identity", [f"{switch}:1"], T=tf.int64)
        increase = self._entered(editor.constant([stride, 0], tf.int64), tf.int64, loops)
        increased = editor.add("Add", [current, increase], T=tf.int64)
        editor.add("NextIteration", [increased], name=next_iteration, T=tf.int64)
        return current

    def _first_enter(self, loops: tuple[str, ...]) -> tf.NodeDef:
        nodes = self._nodes
        inside = [name for name, nesting in nodes.nesting.items() if nesting.loops == loops]
        enters = nodes.in_order(name for name in inside if nodes.types[name] == "Enter")
        return nodes.by_name[enters[0]]

    def _enter(self, tensor: str, dtype: tf.DType, loops: tuple[str, ...], *, constant: bool) -> str:
        model = self._first_enter(loops).attr
        attributes: dict[str, Any] = {key: model[key] for key in ("frame_name", "parallel_iterations") if key in model}
        return self._editor.add("Enter", [tensor], T=dtype, is_constant=constant, **attributes)

    def _entered(self, tensor: str, dtype: tf.DType, loops: tuple[str, ...]) -> str:
        for depth in range(len(loops)):
            tensor = self._enter(tensor, dtype, loops[: depth + 1], constant=True)
        return tensor
