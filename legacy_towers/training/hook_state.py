"""Hooks' own state, as tensors of a checkpoint."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checkpoints.read import Tensors
from ..errors import Failure
from ..towers.names import HOOK_SCOPE
from .hooks import Hook


def save(hooks: Sequence[Hook]) -> Tensors:
    tensors = {}
    for name, hook in _by_name(hooks).items():
        state = hook.state_dict() if isinstance(hook, Hook) else {}
        if state:
            try:
                text = json.dumps(state, default=_as_json)
            except TypeError as error:
                raise Failure(f"{type(hook).__name__}.state_dict cannot be saved: {error}.") from None
            tensors[name] = np.frombuffer(text.encode(), np.uint8)
    return tensors


def restore(hooks: Sequence[Hook], tensors: Tensors) -> None:
    for name, hook in _by_name(hooks).items():
        if name in tensors:
            hook.load_state_dict(json.loads(tensors[name].tobytes()))


def _by_name(hooks: Sequence[Hook]) -> dict[str, Hook]:
    """By class rather than position, so that adding a hook of another class loses no state."""
    named = {}
    seen: Counter[str] = Counter()
    for hook in hooks:
        kind = type(hook).__name__
        named[f"{HOOK_SCOPE}{kind}/{seen[kind]}"] = hook
        seen[kind] += 1
    return named


def _as_json(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a {type(value).__name__} is no number, string, list or dict")
    return value.tolist()
