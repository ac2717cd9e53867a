"""Between a graph's variables and a checkpoint's tensors, whose names and shapes may differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping
from dataclasses import replace
from itertools import count, takewhile

import numpy as np
import tensorflow.compat.v1 as tf

from .._tf.graphs import partition_of
from ..tf1.restoring import renamed_since
from ..towers.ema import is_average
from ..towers.names import EXACT_STEP, OWN_SCOPE
from ..towers.variables import GLOBAL_STEP
from .policy import CheckpointPolicy
from .read import Checkpoint, Tensors
from .write import Slice, Stored

# TensorFlow 1.2 renamed the RNN cells' tensors.
_OLD_CELL_NAME = re.compile(r"(?<=_cell/)(weights|biases)(?=/|$)")
_NEW_CELL_NAME = {"weights": "kernel", "biases": "bias"}
# How the names of TensorFlow's own optimizers' variables end.
SLOT = re.compile(r"/(Adam|Momentum|RMSProp|Adagrad|Adadelta|Ftrl)(_\d+)?$")
BETA_POWER = re.compile(r"(^|/)beta\d_power(_\d+)?$")


def pack(values: Tensors, step: int, policy: CheckpointPolicy, variables: Mapping[str, tf.Variable]) -> Stored:
    """The variables' values and the step, as the old script would have stored them."""
    whole: Tensors = {}
    slices = defaultdict(list)
    for name, value in values.items():
        partition = partition_of(variables[name]) if name in variables else None
        if partition:
            slices[partition.name].append(Slice(partition.spec, value))
        else:
            whole |= _rows(name, value, policy.stacks)

    tensors: Stored = {**whole, **slices}
    stored = {_renamed(name, policy.renames): value for name, value in tensors.items()}

    # A variable of the net keeps its name, even if the old step had that name.
    step_name = policy.step_variable if policy.step_variable not in variables else None
    stored[step_name or GLOBAL_STEP] = np.array(step, policy.step_dtype or np.int64)
    stored[EXACT_STEP] = np.array(step, np.int64)
    return stored


def migrated(checkpoint: Checkpoint, policy: CheckpointPolicy, variables: Collection[str]) -> Checkpoint:
    """The checkpoint under the graph's names, and then as the policy's `migrate` changes it."""
    checkpoint = replace(checkpoint, tensors=unpack(checkpoint.tensors, policy, variables))
    if not policy.migrate:
        return checkpoint
    checkpoint = policy.migrate(checkpoint)
    return replace(checkpoint, tensors=_from_other_versions(checkpoint.tensors, variables))


def unpack(stored: Tensors, policy: CheckpointPolicy, variables: Collection[str] = ()) -> Tensors:
    """A checkpoint's tensors under the graph's names. A name that is among `variables` stays as it is."""
    if not policy.migrate:  # which may count on the names as they were stored
        plain = without_scopes(stored)
        stored = {name if name in variables else plain[name]: value for name, value in stored.items()}
    to_graph = {theirs: ours for ours, theirs in policy.renames.items()}
    tensors = {name if name in variables else _renamed(name, to_graph): value for name, value in stored.items()}
    tensors = with_current_names(_stacked(tensors, policy.stacks), but=variables)
    return tensors if policy.migrate else _from_other_versions(tensors, variables)


def without_scopes(names: Collection[str]) -> dict[str, str]:
    """What each tensor would be called had the optimizer and the averages been built outside every scope.

    Inside the scope `net`, the slot of `net/w` is `net/net/w/Adam`, and Adam's counter is `net/beta1_power`.
    A tensor keeps its name where the plain one would fit another tensor too.
    """
    known = set(names)

    def plain(name: str) -> str:
        *scopes, ending = name.split("/")
        if BETA_POWER.search(name) and ending.endswith("_power"):
            return ending
        weights = ("/".join(scopes[start:]) for start in range(len(scopes)))
        weight = next(filter(known.__contains__, weights), None) if SLOT.search(name) or is_average(name) else None
        return f"{weight}/{ending}" if weight and not name.startswith(OWN_SCOPE) else name

    plain_names = {name: plain(name) for name in names}
    uses = Counter(plain_names.values())
    return {name: plain if uses[plain] == 1 else name for name, plain in plain_names.items()}


def with_current_names(stored: Tensors, but: Container[str] = ()) -> Tensors:
    def current(name: str) -> str:
        return name if name in but else _OLD_CELL_NAME.sub(lambda old: _NEW_CELL_NAME[old[0]], name)

    return {current(name): value for name, value in stored.items()}


def split_partitioned(tensors: Tensors, variables: Mapping[str, tf.Variable]) -> Tensors:
    """Gives each part of a partitioned variable its slice of the whole tensor, where the shapes agree."""
    result = dict(tensors)
    for name, variable in variables.items():
        partition = partition_of(variable)
        if partition and partition.name in tensors:
            whole = tensors[partition.name]
            result[name] = whole[partition.index] if whole.shape == partition.shape else whole
            result.pop(partition.name, None)
    return result


def _from_other_versions(tensors: Tensors, variables: Collection[str]) -> Tensors:
    renamed = renamed_since(tensors, variables)
    return {renamed.get(name, name): value for name, value in tensors.items()}


def _renamed(name: str, renames: Mapping[str, str]) -> str:
    starts = [start for start in renames if name.startswith(start)]
    if not starts or name.startswith(OWN_SCOPE):
        return name
    longest = max(starts, key=len)
    return renames[longest] + name.removeprefix(longest)


def _rows(name: str, value: np.ndarray, stacks: Mapping[str, str]) -> Tensors:
    for scope, stem in stacks.items():
        if name.startswith(f"{scope}/"):
            rest = name.removeprefix(scope)
            return {f"{stem}{number}{rest}": row for number, row in enumerate(value)}
    return {name: value}


def _stacked(stored: Tensors, stacks: Mapping[str, str]) -> Tensors:
    tensors = dict(stored)
    for scope, stem in stacks.items():
        first_rows = [name for name in stored if name.startswith(f"{stem}0/")]
        for first_row in first_rows:
            rest = first_row.removeprefix(f"{stem}0")
            rows = list(takewhile(stored.__contains__, (f"{stem}{number}{rest}" for number in count())))
            if len({stored[row].shape for row in rows}) == 1:
                tensors[scope + rest] = np.stack([tensors.pop(row) for row in rows])
    return tensors
