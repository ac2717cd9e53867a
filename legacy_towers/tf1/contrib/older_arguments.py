"""Arguments that TensorFlow 1.0 took and 1.15 did not. Each function here changes one of 1.15's modules."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any


def accept_input_size(cells: ModuleType) -> None:
    """The plain RNN cells had an `input_size`, which they ignored."""
    for cell in (cells.BasicRNNCell, cells.BasicLSTMCell, cells.GRUCell, cells.LSTMCell):
        cell.__init__ = _ignoring_input_size(cell.__init__)


def _ignoring_input_size(initialize: Callable[..., None]) -> Callable[..., None]:
    @wraps(initialize)
    def initialize_without(*arguments: Any, input_size: Any = None, **options: Any) -> None:
        initialize(*arguments, **options)

    return initialize_without


def accept_positional_losses(losses: ModuleType) -> None:
    """A `softmax_loss_function` got the labels and the logits by position, so it could give them any names."""
    for name in vars(losses).keys() & {"sequence_loss", "sequence_loss_by_example"}:
        setattr(losses, name, _naming_loss_arguments(getattr(losses, name)))


def _naming_loss_arguments(sequence_loss: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(sequence_loss)
    def call(*arguments: Any, **options: Any) -> Any:
        given = inspect.signature(sequence_loss).bind(*arguments, **options)
        loss = given.arguments.get("softmax_loss_function")
        if loss and not _takes_names(loss):
            given.arguments["softmax_loss_function"] = lambda labels, logits: loss(labels, logits)
        return sequence_loss(*given.args, **given.kwargs)

    return call


def _takes_names(loss: Callable[..., Any]) -> bool:
    try:
        inspect.signature(loss).bind(labels=None, logits=None)
    except TypeError:
        return False
    return True
