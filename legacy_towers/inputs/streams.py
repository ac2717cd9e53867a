"""Inputs that have no positions: a plain Dataset, or a Python generator. Each element is one step's whole batch."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import cache
from itertools import chain, islice

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import compat
from ..console import note, progress
from ..errors import Failure, UsageError
from ..towers.review import stateful_ops_in, warn_of_stateful_ops
from .batches import Inputs, inside_tf_data
from .order import Share
from .values import Nest, Signature, tensor_type, warn_if_stacked

# A generator's shapes are judged from this many batches.
_BATCHES_INSPECTED = 8


def dataset_inputs(dataset: tf.data.Dataset) -> Inputs:
    """A resumed run reads and drops every batch that was already used."""
    variant = tf.data.experimental.to_variant(dataset)
    if tf.is_symbolic_tensor(variant):
        raise UsageError("this Dataset belongs to another graph. Pass a function of `share` that builds it.")
    with compat.eager_on_cpu():
        definition = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1).numpy()

    def inputs(share: Share) -> tf.data.Dataset:
        warn_of_stateful_ops(stateful_ops_in(tf.GraphDef.FromString(definition)))
        # As a constant it would be folded, which a Dataset cannot be, and its data would swell the graph.
        fetched = tf.numpy_function(lambda: np.array(definition, object), [], tf.string)
        copy = tf.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=fetched), dataset.element_spec)
        return _own_part(copy.repeat().skip(share.first_step), share)

    return inputs


def generator_inputs(
    make_batches: Callable[[], Iterable[Nest]], *, shapes: Nest = None, skip_on_resume: bool = True
) -> Inputs:
    """Inputs from Python. The function is called again whenever its batches run out.

    Args:
        make_batches: Yields one step's batch for all the towers of all machines: an array, or tuples and dicts of them.
        shapes: A list of sizes for each array, with None for one that varies. By default, as in the first batches.
        skip_on_resume: A resumed run reads and drops the batches already used. If False, it starts at the first.
    """
    if not callable(make_batches):
        raise UsageError("generator_inputs takes the function that makes the batches, so leave out its brackets.")

    def inputs(share: Share) -> tf.data.Dataset:
        batches = _repeated(make_batches)
        skipped = share.first_step if skip_on_resume else 0
        _say_what_resuming_does(skip_on_resume)

        # A resumed run judges the shapes from the same batches as the first launch did.
        # They are copied, since a generator may fill one buffer again and again.
        first = [deepcopy(batch) for batch in islice(batches, _BATCHES_INSPECTED)]
        warn_if_stacked(first[0], "batch 0")
        signature = Signature((f"batch {number}", batch) for number, batch in enumerate(first))
        if shapes is not None:
            signature.shapes = _flat_shapes(shapes, signature)
        _check_batch_size(first[0], signature, share)

        # Drop the batches that were already used.
        remaining = chain(first, batches)
        for _ in progress(islice(remaining, skipped), "skipping used batches", total=skipped, unit=" batches"):
            pass

        def read() -> Iterator[tuple[np.ndarray, ...]]:
            advice = "Give generator_inputs the `shapes`, with None for each size that varies."
            with inside_tf_data():
                for number, batch in enumerate(remaining, skipped):
                    yield signature.arrays(batch, f"batch {number}", advice)

        specs = tuple(map(tf.TensorSpec, signature.shapes, map(tensor_type, signature.dtypes)))
        steps = tf.data.Dataset.from_generator(read, output_signature=specs)
        return _own_part(steps.map(lambda *parts: signature.pack(parts)), share)

    return inputs


def _repeated(make_batches: Callable[[], Iterable[Nest]]) -> Iterator[Nest]:
    note_once = cache(note)
    while True:
        is_empty = True
        for batch in make_batches():
            is_empty = False
            if _is_list_of_parts(batch):
                note_once("a batch that is a list of arrays of different shapes or types is taken as a tuple of parts")
                batch = tuple(batch)
            yield batch
        if is_empty:
            raise Failure("make_batches() yielded no batch. Each call must start a new pass over the data.")


def _is_list_of_parts(batch: Nest) -> bool:
    """As in `yield [images, labels]`: arrays with the same number of rows, which would not make one array."""
    if not isinstance(batch, list) or not all(isinstance(part, np.ndarray) and part.ndim for part in batch):
        return False
    return len({len(part) for part in batch}) == 1 and len({(part.shape, part.dtype) for part in batch}) > 1


def _say_what_resuming_does(skip_on_resume: bool) -> None:
    if skip_on_resume:
        outcome = "reads and drops the batches already used, and is exact only if the generator yields the same again"
    else:
        outcome = "starts again at its first batch, and so is not exact"
    note(f"a generator cannot be resumed by position: a resumed run {outcome}")


def _flat_shapes(shapes: Nest, signature: Signature) -> list[tuple[int | None, ...]]:
    structure = signature.pack(range(len(signature.shapes)))
    try:
        flat = [tuple(shape) for shape in _parts(structure, shapes)]
    except (TypeError, KeyError):
        flat = []
    if list(map(len, flat)) != list(map(len, signature.shapes)):
        raise UsageError(f"shapes must be like those of a batch, {signature.pack(map(list, signature.shapes))}.")
    return flat


def _parts(structure: Nest, shapes: Nest) -> list[Nest]:
    """What `shapes` has at each of the structure's leaves. `tf.nest` would flatten the shapes too."""
    if isinstance(structure, dict):
        return [part for key in sorted(structure) for part in _parts(structure[key], shapes[key])]
    if isinstance(structure, tuple):
        return [part for pair in zip(structure, shapes) for part in _parts(*pair)]
    return [shapes]


def _check_batch_size(batch: Nest, signature: Signature, share: Share) -> None:
    for array in signature.arrays(batch, "batch 0", "Mend `shapes`."):
        if not array.ndim or len(array) % share.total_towers:
            raise Failure(
                f"make_batches() yielded an array of shape {array.shape}, "
                f"whose first axis {share.total_towers} towers cannot share evenly."
            )


def _own_part(steps: tf.data.Dataset, share: Share) -> tf.data.Dataset:
    """Every worker reads every batch, and keeps its own towers' rows."""

    def rows_of(batch: tf.Tensor) -> tf.Tensor:
        towers = tf.split(batch, share.total_towers)
        return tf.concat(towers[share.first_tower : share.first_tower + share.local_towers], 0)

    def own(*parts: Nest) -> Nest:
        return tf.nest.pack_sequence_as(steps.element_spec, [rows_of(part) for part in tf.nest.flatten(parts)])

    is_shared = share.local_towers < share.total_towers
    return (steps.map(own) if is_shared else steps).prefetch(1)
