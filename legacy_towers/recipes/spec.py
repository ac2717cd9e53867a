"""How a model describes itself to the commands. It imports no TensorFlow, so that help and usage errors are quick."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..flags import Flags
from .settings import RecipeSettings, Scoring
from .user_code.original import Original


@dataclass(frozen=True)
class DropIn:
    """The replacement for one legacy script.

    Attributes:
        summary: One sentence, for `--help`.
        function: What does its work, given the flags' values: "MODULE:NAME", in the model's package.
        flags: The settings classes whose fields are its flags. Where two have a name, the first counts.
        defaults: Other defaults for some of them.
        prepares_data: It makes data files, and needs no net.
        example: The flags of the command with which `--help` starts.
    """

    summary: str
    function: str
    flags: tuple[type[Flags], ...]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    prepares_data: bool = False
    example: str = ""


@dataclass(frozen=True)
class ModelSpec:
    """A model's flags and scripts. Only the first two fields are needed.

    Attributes:
        name: The name of its package, which is also the word that users type.
        settings_type: The flags of `train`, which `evaluate`, `predict` and `export` take too.
        evaluation_type: The further flags of `evaluate`.
        preparation_type: The flags of `prepare`, if the model has data files to make.
        net_flags: Flags that shape the net, which inference takes from the run rather than from the user.
        inference_flags: The other training flags that `--help` shows for `evaluate`, `predict` and `export`.
        examples: By subcommand, the flags of the command with which `--help` starts.
        drop_ins: The replacements for legacy scripts, by the scripts' file names.
        original: The repository that those came from, if users' edited copies of it are to be followed.
    """

    name: str
    settings_type: type[RecipeSettings]
    _: KW_ONLY
    evaluation_type: type[Scoring] = Scoring
    preparation_type: type[Flags] | None = None
    net_flags: tuple[str, ...] = ()
    inference_flags: tuple[str, ...] = ()
    examples: Mapping[str, str] = field(default_factory=dict)
    drop_ins: Mapping[str, DropIn] = field(default_factory=dict)
    original: Original | None = None
