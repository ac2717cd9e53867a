"""Passes on to old code what a program adds to the real builtins, such as gettext's `_`.

Old code's builtins are a plain dict, since Python takes several times as long to find a name in any other mapping.
So `share` copies the additions, around each import and after each statement of old code that may have made one.
"""

import builtins
from typing import Any

# Each dict of builtins, with the names that it began with.
_copies: list[tuple[dict[str, Any], frozenset[str]]] = []


def follow(names: dict[str, Any]) -> None:
    _copies.append((names, frozenset(names)))


def share() -> None:
    real = vars(builtins)
    for names, own in _copies:
        if not own.issuperset(real):
            names.update({name: real[name] for name in real.keys() - own})
