"""Making every starting weight a function of the run's seed."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import graphs


def mix(*keys: object) -> int:
    """A 63-bit number, never 0, that any change in the keys changes."""
    digest = hashlib.sha256(repr(keys).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1 | 1


def is_stateful_random(op: tf.Operation) -> bool:
    return any(attribute.name == "seed2" for attribute in op.op_def.attr)


def seed_by_name(graph: tf.Graph, seed: int) -> None:
    """Seeds each unseeded random op from its name.

    A graph-level seed would go by the op's position, and the starting weights would then change
    with the number of towers or the form of the inputs.
    """
    ops = graph.get_operations()
    one_of_each_type = {op.type: op for op in ops}.values()
    # Fractional pooling takes a seed only if it is to use the same regions at every step.
    seedable = {op.type for op in one_of_each_type if is_stateful_random(op) and not op.type.startswith("Fractional")}
    for op in ops:
        if op.type in seedable and not op.get_attr("seed") and not op.get_attr("seed2"):
            graphs.set_seeds(op, mix(seed), mix(op.name))


@contextmanager
def seeded_python(seed: int) -> Iterator[None]:
    """Seeds Python's and NumPy's global generators for a while: Keras layers and old initialisers draw from them."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
