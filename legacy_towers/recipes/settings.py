"""The flags that all the models share."""

from dataclasses import dataclass, field

from ..flags import Flags, flag
from ..options import Options


@dataclass(frozen=True, kw_only=True)
class ModelCode(Flags):
    """A further base, for the flags of a model that follows edited copies of an original."""

    model_code: str | None = flag(
        None,
        "The folder of your copy of the original's configuration and model files. "
        "A drop-in script finds this folder itself. Leave the value empty to use no such files.",
        path=True,
        bookkeeping=True,
    )


@dataclass(frozen=True, kw_only=True)
class RecipeSettings(Options):
    """The base of a model's training flags."""

    # Of the user's model code, where that builds the net.
    net_digest: str = field(default="", metadata={"derived": True, "bookkeeping": True})

    @property
    def trains(self) -> bool:
        """Whether the training script trains, given these."""
        return True


@dataclass(frozen=True, kw_only=True)
class Weights(Flags):
    checkpoint: str | None = flag(
        None, "A run folder, prefix or checkpoint file; by default the model's run folder.", path=True
    )
    ema: bool = flag(False, "Use the moving averages of the weights.")


@dataclass(frozen=True, kw_only=True)
class Scoring(Flags):
    num_examples: int | None = flag(None, "Score only this many examples, from the start.", at_least=1)
