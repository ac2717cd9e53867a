"""The sequence-to-sequence models until TensorFlow 1.1: a second copy of 1.15's module, built from the older cells."""

from collections.abc import Callable
from functools import partial, wraps
from importlib.util import module_from_spec
from inspect import signature
from types import ModuleType, SimpleNamespace
from typing import Any

import tensorflow.compat.v1 as tf

from ..versions import callers_version
from ..views import fetch, original
from . import cells, loops, variables


def _second_copy() -> ModuleType:
    spec = fetch(original("tensorflow.contrib.legacy_seq2seq.python.ops.seq2seq")).__spec__
    module = module_from_spec(spec)
    spec.loader.exec_module(module)

    scopes = {"variable_scope": tf.variable_scope, "get_variable_scope": tf.get_variable_scope}
    vars(module).update(
        core_rnn_cell=cells,
        rnn_cell_impl=cells,
        rnn=SimpleNamespace(static_rnn=loops.rnn),
        variable_scope=SimpleNamespace(get_variable=variables.get_variable, **scopes),
        Linear=lambda _, size, bias: partial(cells.linear, output_size=size, bias=bias),
        sequence_loss_by_example=_with_logits_first(module.sequence_loss_by_example),
    )
    return module


def _with_logits_first(sequence_loss: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """A `softmax_loss_function` got two arguments by position. Before 1.0 the logits were the first."""

    @wraps(sequence_loss)
    def call(*arguments: Any, **options: Any) -> tf.Tensor:
        given = signature(sequence_loss).bind(*arguments, **options)
        loss = given.arguments.get("softmax_loss_function")
        if loss and callers_version() < (1, 0):
            given.arguments["softmax_loss_function"] = lambda labels, logits: loss(logits, labels)
        return sequence_loss(*given.args, **given.kwargs)

    return call


MODULE = _second_copy()
