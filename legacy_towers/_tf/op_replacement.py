"""Replacing ops as model code builds them, which TensorFlow offers only under private names."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

# Given a new op, a rule builds what is to stand for its output or outputs, or returns None to keep the op.
Rule = Callable[[tf.Operation], tf.Tensor | Sequence[tf.Tensor] | None]


class _ThreadState(threading.local):
    rules: tuple[Rule, ...] = ()  # innermost first


_state = _ThreadState()


@contextmanager
def replacing_ops(rule: Rule) -> Iterator[None]:
    """Offers `rule` each op that this thread builds inside, and hands the op's caller the replacement.

    The replacement is built where the op is: on its device, and in its branch or loop. The op stays in the
    graph, unused. An inner block's rule is asked first, and what it builds is offered to the other rules.
    """
    with ExitStack() as stack:
        if not _state.rules:
            op_callbacks.add_op_callback(_offer)
            stack.callback(op_callbacks.remove_op_callback, _offer)
        stack.enter_context(_using((rule, *_state.rules)))
        yield


def is_in_force(rule: Rule) -> bool:
    return rule in _state.rules


@contextmanager
def _using(rules: tuple[Rule, ...]) -> Iterator[None]:
    before = _state.rules
    _state.rules = rules
    try:
        yield
    finally:
        _state.rules = before


def _offer(
    op_type: str, inputs: Any, attrs: Any, outputs: Sequence[tf.Tensor], op_name: Any = None, graph: Any = None
) -> list[tf.Tensor] | None:
    if graph is None or not outputs:
        return None

    # TensorFlow holds callbacks back while one runs, which would hide a rule's ops from the other rules.
    context.context().invoking_op_callbacks = False
    for rule in _state.rules:
        others = tuple(other for other in _state.rules if other is not rule)
        with _using(others):
            replacement = rule(outputs[0].op)
        if replacement is not None:
            return tf.nest.flatten(replacement)
    return None
