"""Making every starting weight a function of the run's seed."""

import hashlib
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf import graphs, patches
from ..graph.ops import is_stateful_random

_redirecting = threading.RLock()


def mix(*keys: object) -> int:
    """A 63-bit number, never 0, that any change in the keys changes."""
    digest = hashlib.sha256(repr(keys).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1 | 1


def seed_by_name(graph: tf.Graph, seed: int) -> None:
    """Seeds each unseeded random op from its name.

    A graph-level seed would go by the op's position, and the starting weights would then change
    with the number of towers or the form of the inputs.
    """
    for op in graph.get_operations():
        # Fractional pooling takes a seed only if it is to use the same regions at every step.
        is_seedable = is_stateful_random(op.type) and not op.type.startswith("Fractional")
        if is_seedable and not op.get_attr("seed") and not op.get_attr("seed2"):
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


@contextmanager
def private_generators() -> Iterator[None]:
    """For a while, this thread's calls of `random.*` and `np.random.*` go to copies of the global generators.

    Other threads go on with the real ones, whatever this thread seeds or draws.
    """
    with _redirecting, ExitStack() as stack:
        python = random.Random()
        python.setstate(random.getstate())
        numpy = np.random.RandomState()
        numpy.set_state(np.random.get_state())

        # A module that is imported meanwhile may keep one of the functions, which must then be the global one again.
        threads = {threading.get_ident()}
        stack.callback(threads.clear)

        def redirect(generator: object, shared: Any) -> Any:
            private = getattr(generator, getattr(shared, "__name__", ""), None)
            if private is None:
                return shared

            @wraps(shared)
            def either(*arguments: Any, **keywords: Any) -> Any:
                function = private if threading.get_ident() in threads else shared
                return function(*arguments, **keywords)

            return either

        stack.enter_context(patches.PYTHON_RANDOM.applied(partial(redirect, python)))
        stack.enter_context(patches.NUMPY_RANDOM.applied(partial(redirect, numpy)))
        yield
