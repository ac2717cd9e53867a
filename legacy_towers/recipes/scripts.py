"""How a model describes a drop-in script. The commands parse its flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..flags import Flags


@dataclass(frozen=True)
class Script:
    """A drop-in for one legacy script.

    Attributes:
        summary: One sentence, for `--help`.
        function: What does its work, given the flags' values: "MODULE:NAME", in the model's package.
        flags: The settings classes whose fields are its flags. Where two have a name, the first counts.
        defaults: Other defaults for some of them.
        prepares_data: It makes data files, and needs no net.
    """

    summary: str
    function: str
    flags: tuple[type[Flags], ...]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    prepares_data: bool = False
