"""Fitting a checkpoint's tensors to a net, and saying what does not fit, in both directions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from ..console import listing
from ..errors import Failure, UsageError
from .read import OWN_SCOPE, Tensors

EMA_SUFFIX = "/ExponentialMovingAverage"
_OPTIMIZER_STATE = re.compile(r"beta\d_power|.*/(Adam|Momentum|RMSProp|Adagrad|Adadelta|Ftrl)(_\d)?")


@dataclass(frozen=True)
class Mismatch:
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


def by_name(variables: Iterable[tf.Variable]) -> dict[str, tf.Variable]:
    return {variable.op.name: variable for variable in variables}


def mismatch(tensors: Tensors, variables: Mapping[str, tf.Variable], required: Iterable[str]) -> Mismatch:
    return Mismatch(
        missing=sorted(set(required) - set(tensors)),
        reshaped=[
            f"{name} ({list(tensors[name].shape)} in the file, {variable.shape.as_list()} in the net)"
            for name, variable in variables.items()
            if name in tensors and not variable.shape.is_compatible_with(tensors[name].shape)
        ],
        unused=sorted(name for name in set(tensors) - set(variables) if not name.startswith(OWN_SCOPE)),
    )


def weights_only(tensors: Tensors) -> Tensors:
    """Leaves out what only training needs: optimizer slots, moving averages and the loss scale."""
    return {
        name: value
        for name, value in tensors.items()
        if not (_OPTIMIZER_STATE.fullmatch(name) or name.endswith(EMA_SUFFIX) or name.startswith(OWN_SCOPE))
    }


def averaged_weights(tensors: Tensors, path: object) -> Tensors:
    averages = {n.removesuffix(EMA_SUFFIX): value for n, value in tensors.items() if n.endswith(EMA_SUFFIX)}
    if not averages:
        raise Failure(f"{path} holds no moving averages (EMA) of its weights. Leave out --ema.")
    return weights_only(tensors) | averages


def in_scopes(names: Iterable[str], scopes: Sequence[str], flag: str) -> set[str]:
    """The names that start with one of the scopes, as slim's flags select them."""
    names, chosen = list(names), set()
    for scope in scopes:
        matched = {name for name in names if name.startswith(scope)}
        if not matched:
            raise UsageError(f"--{flag}: no variable starts with {scope!r}. The net has {listing(names)}.")
        chosen |= matched
    return chosen


def initialize(session: tf.Session, variables: Mapping[str, tf.Variable], values: Tensors) -> None:
    """Gives each variable its value, or its initial one where `values` has none."""
    waiting = {name: variable.initializer for name, variable in variables.items() if name in values}
    while waiting:
        # A value is fed in place of the initial tensor, so variables that share theirs must take turns.
        turn = {initializer.inputs[1]: name for name, initializer in waiting.items()}
        session.run([waiting.pop(name) for name in turn.values()], {fed: values[name] for fed, name in turn.items()})
    session.run([variable.initializer for name, variable in variables.items() if name not in values])
