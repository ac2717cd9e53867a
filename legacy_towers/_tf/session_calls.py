"""Seeing each call of a Session before it runs, by whichever of TensorFlow's routes it comes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import pywrap_tf_session as c_api

from . import patches


@dataclass(frozen=True)
class Call:
    """Tensors and ops go by their names.

    Attributes:
        wanted: The tensors and ops that it fetches.
        connected: Tensors that are fed from other tensors of the graph, as Keras does for a dataset.
    """

    session: tf.Session
    wanted: tuple[str, ...]
    feeds: dict[str, np.ndarray]
    connected: dict[str, str] = field(default_factory=dict)


def watch_every_session(watch: Callable[[Call], None]) -> None:
    """For the rest of the process. Keras calls a Session through a callable, and everything else through `run`."""

    def watching_runs(run: Callable[..., Any]) -> Callable[..., Any]:
        def run_watched(session: Any, options: Any, feeds: Any, fetches: Any, targets: Any, metadata: Any) -> Any:
            wanted = (*map(_tensor_name, fetches), *map(c_api.TF_OperationName, targets))
            watch(Call(session, wanted, {_tensor_name(tensor): value for tensor, value in feeds.items()}))
            return run(session, options, feeds, fetches, targets, metadata)

        return run_watched

    def watching_callables(make: Callable[..., Any]) -> Callable[..., Any]:
        def make_watched(session: Any, options: Any) -> Callable[..., Any]:
            run = make(session, options)
            wanted = (*options.fetch, *options.target)
            connected = {connection.to_tensor: connection.from_tensor for connection in options.tensor_connection}

            def run_watched(*values: Any, **more: Any) -> Any:
                watch(Call(session, wanted, dict(zip(options.feed, values)), connected))
                return run(*values, **more)

            return run_watched

        return make_watched

    patches.SESSION_RUNS.apply(watching_runs)
    patches.SESSION_CALLABLES.apply(watching_callables)


def _tensor_name(output: Any) -> str:
    return f"{c_api.TF_OperationName(output.oper)}:{output.index}"
