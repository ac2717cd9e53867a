"""How a model describes a drop-in script. The commands parse its flags."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..flags import Flags
from .flag_values import FlagValues


@dataclass(frozen=True)
class Script:
    """A drop-in for one legacy script.

    Attributes:
        summary: One sentence, for `--help`.
        run: Does its work.
        flags: The settings classes whose fields are its flags. Where two have a name, the first counts.
        defaults: Other defaults for some of them.
        prepares_data: It makes data files, and needs no net.
    """

    summary: str
    run: Callable[[FlagValues], None]
    flags: tuple[type[Flags], ...]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    prepares_data: bool = False
