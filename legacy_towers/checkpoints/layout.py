"""How a graph's variables are named and shaped in a checkpoint."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile

import numpy as np

from .read import EXACT_STEP, GLOBAL_STEP, Tensors

# TensorFlow 1.2 renamed the RNN cells' tensors.
_OLD_CELL_NAME = re.compile(r"(?<=_cell/)(weights|biases)(?=/|$)")
_NEW_CELL_NAME = {"weights": "kernel", "biases": "bias"}


def with_current_names(stored: Tensors, but: Container[str] = ()) -> Tensors:
    def current(name: str) -> str:
        return name if name in but else _OLD_CELL_NAME.sub(lambda old: _NEW_CELL_NAME[old[0]], name)

    return {current(name): value for name, value in stored.items()}


@dataclass(frozen=True)
class Layout:
    """Where a legacy script's tensors differ from the graph's variables.

    Attributes:
        step_type: The type in which it stored `global_step`.
        stacks: Scopes whose variables are stored as one tensor a row, under the scope's name
            followed by the row's number. The key is the scope; the value is that stem.
    """

    step_type: type = np.int64
    stacks: Mapping[str, str] = field(default_factory=dict)

    def pack(self, variables: Tensors, step: int) -> Tensors:
        stored = {GLOBAL_STEP: np.array(step, self.step_type), EXACT_STEP: np.array(step, np.int64)}
        for name, value in variables.items():
            scope = next((scope for scope in self.stacks if name.startswith(f"{scope}/")), None)
            if scope is None:
                stored[name] = value
            else:
                stored |= {f"{self.stacks[scope]}{i}{name[len(scope) :]}": row for i, row in enumerate(value)}
        return stored

    def unpack(self, stored: Tensors) -> Tensors:
        return with_current_names(self.unstack(stored))

    def unstack(self, stored: Tensors) -> Tensors:
        variables = dict(stored)
        for scope, stem in self.stacks.items():
            for rest in [name[len(stem) + 1 :] for name in stored if name.startswith(f"{stem}0/")]:
                rows = list(takewhile(stored.__contains__, (f"{stem}{i}{rest}" for i in count())))
                if len({stored[row].shape for row in rows}) == 1:
                    variables[scope + rest] = np.stack([variables.pop(row) for row in rows])
        return variables
