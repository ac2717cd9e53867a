"""Making a cut graph take any number of inputs, and showing by running it that each gets an answer of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints import matching
from ...console import listing
from ...cpu.batch_of_one import fast_batch_of_one
from ...errors import Failure, cause_of
from ...graph import batch_norm
from ...graph.nodes import Shape, node_of
from ...towers.variables import by_name
from ..description import Arrays, Outputs
from ..model import new_session
from .cutting import INPUT, SCOPE, Cut
from .free_batch import likely_sizes, with_free_batch
from .modes import depends_on_batch

_TRIAL_SIZE = 3
# For an axis of the input whose length is open, and for the number of ids that a net of integers knows.
_LENGTHS = (32, 224)
_IDS = (8, 2)
# As a share of an output's largest value. Rounding stays well below it.
_TOLERANCE = 1e-4
_SHARE_OF_TIES = 0.01
_SATURATING = ("ArgMax", "ArgMin", "TopKV2", "Softmax", "Sigmoid", "Tanh", "Greater", "Less", "Round", "Sign")
_MOST_BYTES = 16 << 30
_PATIENCE_MS = 600_000


class _DoesNotRun(Failure):
    """On a batch of this size, at least."""


@dataclass(frozen=True)
class Layout:
    """Where an output has its examples: along an axis, or folded into the first axis together with another."""

    rank: int
    axis: int
    folded: bool = False

    def rows(self, values: np.ndarray, count: int) -> np.ndarray:
        if self.folded:
            values = values.reshape(*self._unfolded(count), *values.shape[1:])
        return np.moveaxis(values, self.axis, 0)

    def tensor_rows(self, tensor: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        tensor.set_shape([None] * self.rank)
        if self.folded:
            rest = [length or tf.shape(tensor)[axis] for axis, length in enumerate(tensor.shape.as_list()) if axis]
            tensor = tf.reshape(tensor, [*self._unfolded(count), *rest])
        others = [axis for axis in range(tensor.shape.rank) if axis != self.axis]
        return tf.transpose(tensor, [self.axis, *others]) if self.axis else tensor

    def _unfolded(self, count: int | tf.Tensor) -> list[int | tf.Tensor]:
        return [-1, count] if self.axis else [count, -1]


@dataclass(frozen=True)
class Batched:
    """A net that gives a row for each input. `size` is the batch size that it needs, if it needs one."""

    cut: Cut
    layouts: Mapping[str, Layout]
    sample_shape: tuple[int, ...]
    size: int | None = None

    def __call__(self, inputs: tf.Tensor) -> Outputs:
        count = self.size or tf.shape(inputs)[0]
        return {name: self.layouts[name].tensor_rows(output, count) for name, output in self.cut.build(inputs).items()}

    @property
    def changes(self) -> list[str]:
        moved = [name for name in self.cut.outputs if self.layouts[name].axis or self.layouts[name].folded]
        return [*self.cut.changes, *([f"gave {listing(moved)} the batch as the first axis"] if moved else [])]


def batched(cut: Cut) -> Batched:
    """Tries random inputs of several kinds, since the graph may not say which it takes."""
    dtype = cut.nodes.dtype(INPUT)
    shapes = dict.fromkeys(tuple(size or length for size in cut.shape[1:]) for length in _LENGTHS)
    failures = []
    for shape, ids in product(shapes, _IDS if dtype.is_integer else _IDS[-1:]):
        try:
            return _batched(cut, _Samples(shape, dtype, ids))
        except _DoesNotRun as failure:
            failures.append(failure)
    advice = " If its inputs need a certain shape, pass --input_shape." if None in cut.shape[1:] else ""
    raise Failure(f"{failures[0]}{advice}")


@dataclass(frozen=True)
class _Samples:
    shape: tuple[int, ...]
    dtype: tf.DType
    ids: int

    def batch(self, count: int, seed: int = 0, scale: float = 1) -> np.ndarray:
        random = np.random.RandomState(seed)
        shape = (count, *self.shape)
        values = random.rand(*shape) * scale if self.dtype.is_floating else random.randint(self.ids, size=shape)
        return values.astype(self.dtype.as_numpy_dtype)


def _batched(cut: Cut, samples: _Samples) -> Batched:
    watched = _with_unsaturated_outputs(cut)
    declared = cut.shape[0]
    sizes = [declared] if declared else [*likely_sizes(cut), _TRIAL_SIZE]
    failures: list[Failure] = []

    if not declared:
        try:
            return Batched(cut, _layouts_at_any_size(watched, samples)[0], samples.shape)
        except _DoesNotRun as failure:
            failures.append(failure)
        except Failure as failure:
            failures.append(failure)
            sizes = [size for size in sizes if size > 1]  # which would hide a dependence on the batch

    for size in sizes:
        try:
            with _Trial(watched, size) as original:
                return _freed(cut, watched, original, samples, size)
        except Failure as failure:
            failures.append(failure)
    raise next((failure for failure in failures if not isinstance(failure, _DoesNotRun)), failures[0])


def _freed(cut: Cut, watched: Cut, original: "_Trial", samples: _Samples, size: int) -> Batched:
    """The net for any batch size, if that gives what the original gives at its own size. Or else the original."""
    batch = samples.batch(size)
    expected = original(batch)
    free = with_free_batch(watched, size, original.shape)
    try:
        layouts, found = _layouts_at_any_size(free, samples)
        count = min(size, _TRIAL_SIZE)
        for name, layout in layouts.items():
            rows = expected[name][None] if size == 1 else layout.rows(expected[name], size)
            if _difference(found[name][:count].ravel(), rows[:count].ravel()) > 1:
                raise _DoesNotRun
    except (Failure, ValueError):
        return Batched(cut, _layouts(original, samples, size)[0], samples.shape, size)

    changes = [f"freed the batch size, which was {size}"] if cut.shape[0] or size != _TRIAL_SIZE else []
    free = replace(free, outputs=cut.outputs, changes=(*cut.changes, *changes))
    return Batched(free, layouts, samples.shape)


def _layouts_at_any_size(cut: Cut, samples: _Samples) -> tuple[dict[str, Layout], Arrays]:
    with _Trial(cut, None) as trial:
        layouts, rows = _layouts(trial, samples, _TRIAL_SIZE)
        alone = trial(samples.batch(1))
    for name, layout in layouts.items():
        if layout not in _possible_layouts(alone[name], 1):
            raise _DoesNotRun(f"{name} has the shape {alone[name].shape} for one input.")
        if _difference(rows[name][:1], layout.rows(alone[name], 1)) > 1:
            raise _depends_on_batch(cut, name)
    return layouts, rows


def _layouts(trial: "_Trial", samples: _Samples, count: int) -> tuple[dict[str, Layout], Arrays]:
    """Each output's layout, and its rows for the first samples.

    A layout is right if the rows move with their inputs, and the first stays as it is among very different ones.
    """
    batch = samples.batch(count)
    first = trial(batch)
    again = trial(batch)
    rolled = trial(np.roll(batch, 1, axis=0))
    among_others = trial(np.concatenate([batch[:1], samples.batch(count - 1, seed=1, scale=100)]))

    def difference(name: str, layout: Layout) -> float:
        if not first[name].shape == rolled[name].shape == among_others[name].shape:
            return np.inf
        rows, moved, kept = (layout.rows(outputs[name], count) for outputs in (first, rolled, among_others))
        return max(_difference(np.roll(rows, 1, axis=0), moved), _difference(rows[:1], kept[:1]))

    layouts = {}
    for name, values in first.items():
        if values.dtype.kind == "f" and values.size and not np.isfinite(values).any():
            raise Failure(f"{name} is NaN or infinite for random inputs. `legacy-towers inspect` checks the weights.")
        if _difference(values, again[name]) > 1:
            raise Failure(f"{name} differs between two calls on the same inputs.")
        differences = {layout: difference(name, layout) for layout in _possible_layouts(values, count)}
        if not differences:
            raise Failure(f"{name} has the shape {values.shape} for {count} inputs, and so no row for each.")
        layouts[name] = min(differences, key=differences.__getitem__)
        if differences[layouts[name]] > 1:
            raise _depends_on_batch(trial.cut, name)
    return layouts, {name: layout.rows(first[name], count) for name, layout in layouts.items()}


def _possible_layouts(values: np.ndarray, count: int) -> Iterator[Layout]:
    yield from (Layout(values.ndim, axis) for axis, length in enumerate(values.shape) if length == count)
    if values.ndim and len(values) > count and len(values) % count == 0:
        yield from (Layout(values.ndim, axis, folded=True) for axis in (0, 1))


def _difference(expected: np.ndarray, found: np.ndarray) -> float:
    """In units of what rounding may cause, which includes a few near ties."""
    if expected.shape != found.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return float(np.sum(expected != found) / max(expected.size, 1) / _SHARE_OF_TIES)
    finite = np.isfinite(expected)
    gaps = np.abs(expected[finite].astype(float) - found[finite])
    tolerance = max(_TOLERANCE, 10 * np.finfo(expected.dtype).eps) * np.abs(expected[finite]).max(initial=1e-3)
    return float(np.nan_to_num(gaps, nan=np.inf).max(initial=0) / tolerance)


def _depends_on_batch(cut: Cut, output: str) -> Failure:
    nodes = cut.nodes
    between = nodes.ancestors([cut.outputs[output]]) & nodes.descendants([INPUT])
    return depends_on_batch(output, sorted(name for name in between if batch_norm.uses_batch_statistics(nodes, name)))


def _with_unsaturated_outputs(cut: Cut) -> Cut:
    """A class or a probability can hide a change in the logits, so those are watched too."""
    nodes = cut.nodes
    outputs = dict(cut.outputs)
    for name, end in cut.outputs.items():
        passing = ("Identity", "Cast", "Reshape", "Squeeze")
        tensor = nodes.behind(end, passing)
        while nodes.types[node_of(tensor)] in _SATURATING:
            logits = nodes.inputs[node_of(tensor)][0]
            tensor = nodes.behind(logits, passing)
            if logits.endswith(":0"):
                outputs[f"what {name} is computed from"] = node_of(logits)
    return replace(cut, outputs=outputs)


class _Trial:
    """The net in a Session, for batches of one size or of any."""

    def __init__(self, cut: Cut, size: int | None) -> None:
        self.cut = cut
        with tf.Graph().as_default() as self._graph, fast_batch_of_one():
            self._inputs = tf.placeholder(cut.nodes.dtype(INPUT), [size, *cut.shape[1:]])
            try:
                self._outputs = cut.build(self._inputs)
            except (ValueError, TypeError, tf.errors.OpError) as error:
                raise _DoesNotRun(f"this TensorFlow cannot load the net: {cause_of(error)}.") from None
            variables = by_name(tf.global_variables())
        self._check_size()
        self._session = new_session(self._graph)
        matching.assign(self._session, variables, cut.weights)

    def __enter__(self) -> "_Trial":
        return self

    def __exit__(self, *raised: object) -> None:
        self._session.close()

    def __call__(self, batch: np.ndarray) -> Arrays:
        options = tf.RunOptions(timeout_in_ms=_PATIENCE_MS)
        try:
            outputs = self._session.run(self._outputs, {self._inputs: batch}, options)
        except tf.errors.OpError as error:
            place = f" in {error.node_def.name.removeprefix(f'{SCOPE}/')}" if error.node_def else ""
            raise _DoesNotRun(f"the net fails on inputs of shape {batch.shape}{place}: {cause_of(error)}.") from None
        return {name: np.asarray(values) for name, values in outputs.items()}

    def shape(self, tensor: str) -> Shape:
        shape = (
            self._graph.get_tensor_by_name(f"{SCOPE}/{tensor}").shape
            if node_of(tensor) != INPUT
            else self._inputs.shape
        )
        return None if shape.rank is None else tuple(shape.as_list())

    def _check_size(self) -> None:
        for op in self._graph.get_operations():
            for tensor in op.outputs:
                lengths = [float(length or 1) for length in tensor.shape.as_list()] if tensor.shape.rank else []
                if np.prod(lengths) * 4 > _MOST_BYTES:
                    name = op.name.removeprefix(f"{SCOPE}/")
                    raise Failure(f"the net is too large: its tensor {name} has the shape {tensor.shape}.")
