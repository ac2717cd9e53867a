"""Matching a checkpoint's tensors with a net's variables, and saying what does not fit, in both directions."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from ..console import listing, warn
from ..errors import Failure
from ..towers import ema
from ..towers.names import OWN_SCOPE
from ..towers.variables import initializers_in_order
from .layout import BETA_POWER, SLOT
from .read import Tensors

# The CIFAR-10 example, and so its descendants, kept an average of each loss under this name.
_LOSS_AVERAGE = re.compile(r"/avg(/biased|/local_step)?(_\d+)?$")
_CUDNN_VECTOR = "opaque_kernel"
_CUDNN_CELL = re.compile(
    r"(rnn/multi_rnn_cell|stack_bidirectional_rnn)/cell_\d+/.*(cudnn_compatible_|basic_rnn_cell).*"
)


@dataclass(frozen=True)
class Mismatch:
    """`unused` has weights alone: what only training needs is not among them."""

    missing: list[str]
    reshaped: list[str]
    unused: list[str]

    def __str__(self) -> str:
        parts = {
            "shapes differ for": self.reshaped,
            "the file lacks": self.missing,
            "the net does not use": self.unused,
        }
        return "; ".join(f"{lead} {listing(names)}" for lead, names in parts.items() if names)

    def refuse_if_unfit(self, path: object, advice: str) -> None:
        if self.missing or self.reshaped:
            raise Failure(f"{path} does not fit this net: {self}. {advice}")

    def report_unused(self, path: object, *, refuse: bool) -> None:
        """A net that leaves weights unused is not the one that was trained, and would give wrong answers."""
        if self.unused and refuse:
            raise Failure(
                f"{path} was written by another net: this one does not use {listing(self.unused)}. "
                "Give the flags and model code that it was trained with, "
                "or --allow_unused_tensors to go on without those tensors."
            )
        if self.unused:
            warn(f"{path}: {self}. Check that the flags are those it was trained with.")


def mismatch(tensors: Tensors, variables: Mapping[str, tf.Variable], required: Iterable[str]) -> Mismatch:
    reshaped = []
    for name, variable in variables.items():
        if name in tensors and not variable.shape.is_compatible_with(tensors[name].shape):
            reshaped.append(f"{name} ({list(tensors[name].shape)} in the file, {variable.shape.as_list()} in the net)")
    missing = sorted(set(required) - set(tensors))
    others = set(weights_only(tensors)) - set(variables)
    unused = sorted(name for name in others if not _is_other_cudnn_form(name, variables))
    return Mismatch(missing, reshaped, unused)


def _is_other_cudnn_form(name: str, variables: Collection[str]) -> bool:
    """A Saver wrote a Cudnn RNN's weights twice: as the layer's one vector, and as its cells' matrices."""
    if name.endswith(_CUDNN_VECTOR):
        return any(_CUDNN_CELL.sub(_CUDNN_VECTOR, variable) == name for variable in variables)
    return _CUDNN_CELL.sub(_CUDNN_VECTOR, name) in variables


def weights_only(tensors: Tensors) -> Tensors:
    """Leaves out what only training needs: optimizer slots, moving averages and our own tensors."""
    return {name: value for name, value in tensors.items() if not _is_training_state(name, tensors)}


def is_optimizer_state(name: str, tensors: Tensors) -> bool:
    if ema.is_average(name) or name.startswith(OWN_SCOPE):
        return False
    if SLOT.search(name) or BETA_POWER.search(name):
        return True
    # Any optimizer names a slot after its variable, with a capital as in a class's name, and gives it that shape.
    variable, _, slot = name.rpartition("/")
    return slot[:1].isupper() and variable in tensors and tensors[variable].shape == tensors[name].shape


def _is_training_state(name: str, tensors: Tensors) -> bool:
    is_average = ema.is_average(name) or bool(_LOSS_AVERAGE.search(name))
    return is_average or name.startswith(OWN_SCOPE) or is_optimizer_state(name, tensors)


def initialize(session: tf.Session, variables: Mapping[str, tf.Variable], values: Tensors) -> None:
    """Gives each variable its value, or its initial one where `values` has none."""
    assign(session, variables, values)
    for initializers in initializers_in_order({name: v for name, v in variables.items() if name not in values}):
        session.run(initializers)


def assign(session: tf.Session, variables: Mapping[str, tf.Variable], values: Tensors) -> None:
    """Sets the variables that `values` names, and adds no op to the graph."""
    waiting = {name: variable.initializer for name, variable in variables.items() if name in values}
    while waiting:
        # A value is fed in place of the initial tensor, so variables that share theirs go in separate runs.
        batch = {initializer.inputs[1]: name for name, initializer in waiting.items()}
        feeds = {initial: values[name] for initial, name in batch.items()}
        session.run([waiting.pop(name) for name in batch.values()], feeds)
