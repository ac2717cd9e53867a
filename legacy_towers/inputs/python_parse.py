"""The two ways to run a user's `parse`, traced or called in Python, and checking one against the other."""

import random
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import note, warn
from ..errors import Failure, UsageError
from ..graph.ops import calls_python
from ..graph.walk import ancestors
from ..towers.randomness import seeded_python
from .examples import Example, Indexable, Items, UnusableExample, checked_indices, spread, usable_among
from .images import host_session
from .values import Nest, Signature, arrays_of, copied, tensor_type

# The seed is a tensor where `parse` is traced, and an int where it is called in Python.
Parse = Callable[[Nest, Nest], Nest]

_EXAMPLES_COMPARED = 32
# Each call of a parse that builds ops adds to a graph, which is slow.
_EXAMPLES_BUILT = 8
_SHARED_DRAWS = "parse is traced once, so all examples share what it draws from `random` or NumPy. Use tf.random."


class ParsedInPython(Items):
    """A sequence's items, each passed through `parse(item, seed)` as it is read. The seed is an int."""

    def __init__(self, sequence: Indexable, parse: Parse, *, padded: bool) -> None:
        self._parsed = _Parsed(sequence, parse)
        super().__init__(self._parsed, padded=padded, parsed=False)

    def _read_for_training(self, index: int, seed: Callable[[], int]) -> Example:
        return self._arrays(self._parsed.with_seed(index, seed()), index)


class _Parsed:
    def __init__(self, sequence: Indexable, parse: Parse) -> None:
        self._sequence = sequence
        self._parse = parse

    def __len__(self) -> int:
        return len(self._sequence)

    def __getitem__(self, index: int) -> Nest:
        """For judging the shapes, any seed will do."""
        return self.with_seed(index, index)

    def with_seed(self, index: int, seed: int) -> Nest:
        # Without the copy, `image -= mean` would change the data at each reading.
        return self._parse(copied(self._sequence[index]), seed)


def is_plain_python(parse: Parse, sequence: Indexable) -> bool:
    """Whether to call `parse` in Python, for a user who has not said. Tracing wins wherever it gives the same."""
    with tf.Graph().as_default() as graph, seeded_python(0):
        before = _global_generators()
        error = _error_in_python(parse, sequence)
        builds_ops = bool(graph.get_operations())
        draws = _global_generators() != before
    is_python = not builds_ops and (error is None or isinstance(error, UnusableExample))

    if draws and is_python:
        warn("parse draws from a global generator, so runs will not repeat. Use np.random.RandomState(seed).")
        return True
    if draws:
        warn(_SHARED_DRAWS)

    with tf.Graph().as_default(), tf.device("/cpu:0"), seeded_python(0):
        try:
            trace = _Trace(parse, sequence)
        except Exception:
            if is_python:
                note("parse cannot take tensors, so it is called in Python, as with python=True")
            elif not builds_ops:
                note(f"parse is traced, since in Python it fails with {error!r}; python=True shows where")
            return is_python
        return _tracing_misleads(trace, parse, sequence, is_python=is_python)


def _error_in_python(parse: Parse, sequence: Indexable) -> Exception | None:
    """The first error, if `parse` fails on every example that is tried. It stops trying once an op is built."""
    errors = []
    for _, example in usable_among(sequence, spread(len(sequence))):
        try:
            parse(copied(example), 0)
            return None
        except Exception as error:
            errors.append(error)
        if tf.get_default_graph().get_operations():
            break
    return errors[0]


@tf.autograph.experimental.do_not_convert
def _global_generators() -> object:
    """Changes with each draw from `random` or `np.random`."""
    _, key, *position = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), position


def always_traced(parse: Callable[[tf.Tensor], Nest]) -> Parse:
    """For `record_inputs`, whose `parse` gets a tensor. It warns of any Python that tracing freezes."""
    warn_once = cache(warn)

    @tf.autograph.experimental.do_not_convert
    def review(result: Nest, generators_before: object) -> None:
        if _global_generators() != generators_before:
            warn_once(_SHARED_DRAWS)
        for number, part in enumerate(tf.nest.flatten(result)):
            if isinstance(part, int | float | str | bytes | np.generic | np.ndarray):
                warn_once(
                    f"parse is traced once, so part {number} of its result is {_shown(part)} for every record. "
                    "Compute it with TensorFlow's ops or, if that is meant, write tf.constant."
                )
                return

    def traced(example: tuple[tf.Tensor], _seed: tf.Tensor) -> Nest:
        before = _global_generators()
        result = parse(*example)
        review(result, before)
        return result

    return traced


class _Difference(NamedTuple):
    example: int
    part: int
    traced: Nest
    python: Nest

    def __str__(self) -> str:
        return (
            f"for example {self.example}, part {self.part} of parse's result is {_shown(self.python)} in Python "
            f"and {_shown(self.traced)} when it is traced"
        )


class _Trace:
    """`parse` as tf.data runs it, on a spread of the examples.

    Attributes:
        indices: Those examples' numbers.
        reading: The parts of the result that follow from the example alone.
        constant: The parts that are the same whatever the example and the seed.
    """

    def __init__(self, parse: Parse, sequence: Indexable) -> None:
        samples = dict(usable_among(sequence, spread(len(sequence), _EXAMPLES_COMPARED)))
        signature = Signature((f"example {index}", example) for index, example in samples.items())
        rows = [signature.arrays(example, f"example {index}", "") for index, example in samples.items()]
        specs = tuple(map(tf.TensorSpec, signature.shapes, map(tensor_type, signature.dtypes)))
        examples = tf.data.Dataset.from_generator(lambda: rows, output_signature=specs)
        calls = []

        def with_seed(*parts: tf.Tensor) -> tuple[Nest, tf.Tensor]:
            return signature.pack(parts), tf.zeros([2], tf.int64)

        def recorded(example: Nest, seed: tf.Tensor) -> Nest:
            result = parse(example, seed)
            calls.append((example, seed, result))
            return result

        self._results = examples.map(tf.autograph.experimental.do_not_convert(with_seed)).map(recorded)
        example, seed, result = calls[-1]
        self._is_list = isinstance(result, list)
        inputs = {part.op for part in tf.nest.flatten(example)}

        self.indices = list(samples)
        self.reading: list[int] = []
        self.constant: list[int] = []
        self._calls_python = False
        for number, part in enumerate(self.parts_of(result)):
            tensors = filter(tf.is_symbolic_tensor, tf.nest.flatten(part, expand_composites=True))
            ops = ancestors(list(tensors))
            self._calls_python |= any(calls_python(op.type) for op in ops)
            if part is not None and seed.op not in ops and not any(op.op_def.is_stateful for op in ops):
                (self.reading if ops & inputs else self.constant).append(number)

    def parts_of(self, result: Nest) -> list[Nest]:
        """tf.data takes a list that is the whole result for a tuple."""
        return _parts(tuple(result) if self._is_list and isinstance(result, list) else result)

    def results(self, session: tf.Session) -> Iterator[tuple[int, list[Nest]]]:
        """Yields each example's number and parts. Training will report one that fails."""
        # A py_func may keep state, such as a generator, which trying it would change.
        if self._calls_python:
            return
        iterator = tf.data.make_initializable_iterator(self._results)
        parts = [() if part is None else part for part in _parts(iterator.get_next())]
        try:
            with suppress(tf.errors.OpError):
                session.run(iterator.initializer)
            for index in self.indices:
                with suppress(tf.errors.OpError):
                    yield index, session.run(parts)
        finally:
            session.run(tf.raw_ops.DestroyResourceOp(resource=iterator.initializer.inputs[1]))


def _tracing_misleads(trace: _Trace, parse: Parse, sequence: Indexable, *, is_python: bool) -> bool:
    """Whether Python must be used after all. Where both readings are sensible and differ, only the user knows."""
    if not is_python and not trace.constant and not trace.reading:
        return False
    try:
        difference = _first_difference(trace, parse, sequence, is_python=is_python)
    except UnusableExample:
        note("parse raises UnusableExample, so it is called in Python, as with python=True")
        return True

    if difference is None:
        if trace.constant:
            warn(
                f"parse is traced, and part {trace.constant[0]} of its result is then the same for every example. "
                "If that is meant, pass python=False; to call it in Python, pass python=True."
            )
        return False
    if not is_python:
        message = (
            f"{difference}. A parse that builds ops sees only tensors: put that value in the examples, "
            "or compute it with ops too. python=False skips this check."
        )
        if difference.part in trace.constant:
            raise UsageError(message)
        # Such a parse was written for tensors, and may just be wrong for a list or a string.
        warn(message)
        return False
    if difference.part in trace.constant:
        note(f"{difference}, so it is called in Python, as with python=True")
        return True
    if difference.part in trace.reading:
        raise UsageError(f"{difference}. Say which is meant: pass python=True or python=False.")
    # The seed is an int one way and a pair the other, so a right parse can differ too.
    warn(f"{difference}. It is traced: pass python=False if that is meant, and otherwise python=True.")
    return False


def _first_difference(trace: _Trace, parse: Parse, sequence: Indexable, *, is_python: bool) -> _Difference | None:
    seed = 0 if is_python else tf.zeros([2], tf.int64)
    with host_session() as session:
        traced = dict(trace.results(session))
        if not traced:
            return None

        # A label that tracing made constant may be wrong only for a rare class, so more examples are tried for it.
        any_traced = next(iter(traced.values()))
        indices = checked_indices(sequence) if is_python else traced
        trials = [(index, any_traced, trace.constant) for index in indices if trace.constant]
        if is_python:
            varying = [number for number in range(len(any_traced)) if number not in trace.constant]
            trials += [(index, parts, varying) for index, parts in traced.items()]
        else:
            few = [list(traced)[place] for place in spread(len(traced), _EXAMPLES_BUILT)]
            trials += [(index, traced[index], trace.reading) for index in few]

        for index, expected, numbers in trials:
            result = _result_in_python(parse, sequence, index, seed, may_refuse=is_python)
            if result is None:
                continue
            found = trace.parts_of(result)
            if len(found) != len(expected):
                return _Difference(index, 0, expected, found) if is_python else None
            for number in numbers:
                value = _evaluated(found[number], session)
                if not _agree(expected[number], value):
                    return _Difference(index, number, expected[number], value)
    return None


def _evaluated(part: Nest, session: tf.Session) -> Nest:
    """None for a tensor that cannot be computed."""
    with suppress(tf.errors.OpError, ValueError):
        return session.run(part) if tf.is_symbolic_tensor(part) else part
    return None


def _result_in_python(
    parse: Parse, sequence: Indexable, index: int, seed: int | tf.Tensor, *, may_refuse: bool
) -> Nest:
    """None where there is no result to compare."""
    try:
        example = sequence[index]
    except UnusableExample:
        return None
    try:
        return parse(copied(example), seed)
    except Exception as error:
        if may_refuse and isinstance(error, UnusableExample):
            raise
        return None


def _parts(result: Nest) -> list[Nest]:
    """Tuples and dicts nest; a list is one array."""
    if isinstance(result, Mapping):
        return [part for key in sorted(result) for part in _parts(result[key])]
    if isinstance(result, tuple):
        return [part for item in result for part in _parts(item)]
    return [result]


def _agree(traced: Nest, python: Nest) -> bool:
    """Up to rounding, since Python and NumPy compute in float64. What is no array cannot be held against it."""
    try:
        (first,), (second,) = arrays_of(traced, "it"), arrays_of(python, "it")
    except (Failure, ValueError, TypeError, NotImplementedError):
        return True
    if first.shape != second.shape:
        return False
    if first.dtype.kind == "f" and second.dtype.kind != "O":
        tolerance = max(1e-3, 10 * float(np.finfo(first.dtype).eps))
        return np.allclose(first, second, rtol=tolerance, atol=tolerance / 10, equal_nan=True)
    return np.array_equal(first, second)


def _shown(value: object) -> str:
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
