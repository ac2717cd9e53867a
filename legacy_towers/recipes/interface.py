"""What a model's command lines need. It imports no TensorFlow, so that help and usage errors are quick."""

from typing import ClassVar

from ..flags import Flags
from .original import Original
from .settings import RecipeSettings, Scoring


class Interface:
    name: ClassVar[str]
    settings_type: ClassVar[type[RecipeSettings]]
    evaluation_type: ClassVar[type[Scoring]] = Scoring
    preparation_type: ClassVar[type[Flags]]
    original: ClassVar[Original]
    # Flags that shape the net, which inference takes from the run rather than from the user.
    net_flags: ClassVar[tuple[str, ...]]
    # The other training flags that matter to evaluate, predict and export, whose --help shows them.
    inference_flags: ClassVar[tuple[str, ...]]
