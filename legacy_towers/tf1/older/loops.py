"""1.15's loops over RNN cells, under the scopes that they had before TensorFlow 1.0."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import tensorflow.compat.v1 as tf

from ..names.core import RNN_LOOPS
from ..versions import callers_version
from ..views import fetch
from .cells import renaming


def _in_scope(default: str, name: str) -> Callable[..., Any]:
    loop = fetch(f"{RNN_LOOPS}:{name}")

    @wraps(loop)
    def call(*arguments: Any, **options: Any) -> Any:
        if callers_version() >= (1, 0):
            return loop(*arguments, **options)

        given = inspect.signature(loop).bind(*arguments, **options)
        with tf.variable_scope(given.arguments.get("scope") or default) as scope:
            getter = renaming(scope.name, _upper_direction) if default == "BiRNN" else None
            with tf.variable_scope(scope, custom_getter=getter, auxiliary_name_scope=False) as inner:
                given.arguments["scope"] = inner
                return loop(*given.args, **given.kwargs)

    return call


def _upper_direction(name: str) -> str:
    return re.sub(r"^[fb]w/", lambda direction: direction[0].upper(), name)


rnn = _in_scope("RNN", "static_rnn")
dynamic_rnn = _in_scope("RNN", "dynamic_rnn")
raw_rnn = _in_scope("RNN", "raw_rnn")
state_saving_rnn = _in_scope("RNN", "static_state_saving_rnn")
bidirectional_rnn = _in_scope("BiRNN", "static_bidirectional_rnn")
bidirectional_dynamic_rnn = _in_scope("BiRNN", "bidirectional_dynamic_rnn")
