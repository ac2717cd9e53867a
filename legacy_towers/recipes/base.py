"""What a model offers to the commands: its inference, its file formats, and here its data, training and runs."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from ..checkpoints import find
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Checkpoint
from ..console import warn
from ..distributed.cluster import find_cluster
from ..errors import Failure, UsageError
from ..inference.description import Inference, Metrics
from ..inference.evaluation import Evaluation
from ..inference.trained import Repairs, Trained
from ..runs.description import Description
from ..runs.provenance import Location, Provenance, provenance
from ..training.trainer import TowerTrainer
from ..training.verify_flag import run_main
from ..verify.bridge import Bridge
from .flag_values import FlagValues
from .formats import Formats
from .interface import Interface
from .model_code import announce
from .own_code import OwnCode
from .settings import RecipeSettings

S = TypeVar("S", bound=RecipeSettings)
R = TypeVar("R", bound="Recipe[Any]")


class Recipe(Interface, Repairs, ABC, Generic[S]):
    """One model, with its settings."""

    checkpoint_policy: ClassVar[CheckpointPolicy]
    formats: ClassVar[Formats]
    bridge: ClassVar[Bridge]
    # Flags that an owner's net cannot follow.
    built_in_flags: ClassVar[tuple[str, ...]] = ("precision",)

    settings: S

    def __init__(self, settings: S, own_net: OwnCode | None = None) -> None:
        """With `own_net`, the owner's code builds the net and the loss."""
        self.settings = settings
        self.own_net = own_net

    @classmethod
    def from_flags(cls: type[R], values: FlagValues) -> R:
        """With the built-in net. No file of the owner's is run."""
        return cls(values.settings(cls.settings_type))

    @classmethod
    def with_code(cls: type[R], values: FlagValues) -> R:
        """With the owner's net, if the values bring one that is not the built-in net's equal. It says which."""
        settings = values.settings(cls.settings_type)
        code = values.code
        is_own = False
        if code and code.clone.model:
            is_own = bool(code.clone.net_edits()) or cls.original.needs_own_net(settings)
        announce(values, own_net=is_own)
        if not code or not is_own:
            return cls(settings)

        for name in cls.built_in_flags:
            default = getattr(cls.settings_type, name)
            if values.given.get(name, default) != default:
                raise UsageError(f"--{name} is for the built-in net. Leave it out, or pass --model_code= to use that.")
        return cls(replace(settings, net_digest=code.clone.net_digest()), code)

    @property
    def policy(self) -> CheckpointPolicy:
        """An owner's net has its variables as the checkpoints store them."""
        return replace(self.checkpoint_policy, stacks={}) if self.own_net else self.checkpoint_policy

    @property
    @abstractmethod
    def run_folder(self) -> Path: ...

    @property
    def prefix(self) -> Path:
        return self.run_folder / "model.ckpt"

    @staticmethod
    @abstractmethod
    def prepare(flags: Any) -> None:
        """Makes the data files."""

    @abstractmethod
    def train(self) -> None: ...

    @abstractmethod
    def inference(self) -> Inference: ...

    def trained(self, stored: Checkpoint, *, ema: bool = False) -> Trained:
        """This model with a checkpoint, whose weights must be this net's and no more."""
        policy = replace(self.policy, strict=True)
        return Trained(self.inference(), stored, ema, self.settings.allow_unused_tensors, policy, repairs=self)

    def evaluate(self, trained: Trained, scoring: Any) -> Evaluation | Metrics:
        return trained.score(scoring.num_examples)

    @classmethod
    @abstractmethod
    def launch(cls, values: FlagValues) -> None:
        """What the training script does with its flags."""

    def train_or_verify(self, **arguments: Any) -> None:
        """Calls `train`. Under --verify it does so with the old run's sizes, and ends with the verdict."""
        run_main(lambda settings: type(self)(settings, self.own_net).train(**arguments), self.settings)

    def total_towers(self, local_towers: int) -> int:
        return local_towers * find_cluster(self.settings).size

    def trainer(self, *parts: Any, checkpoint_policy: CheckpointPolicy | None = None, **more: Any) -> TowerTrainer:
        """A TowerTrainer with this model's folder, settings, inference and checkpoint policy."""
        self._warn_of_ignored_run()
        policy = replace(
            checkpoint_policy or self.policy,
            model=self.name,
            prefix=os.path.join(".", self.prefix),
            numbered_from=0,
            strict=True,
        )
        more.setdefault("options", self.settings)
        more |= {"checkpoint_policy": policy, "bridge": self.bridge, "inference": self.inference()}
        return TowerTrainer(*parts, train_dir=self.run_folder, **more)

    def provenance(self, checkpoint: Path) -> Provenance:
        """What is known of the run of this model that wrote a checkpoint."""
        return provenance(checkpoint, self._location_of, self.run_folder)

    def resumed_run(self) -> Provenance:
        """The same, for the checkpoint that training will resume. Empty if it will start afresh."""
        series = find.series(self.prefix) if self.settings.restore else []
        if self.settings.restore_step is not None:
            series = [path for path in series if find.number_of(path) == self.settings.restore_step]
        return self.provenance(series[0]) if series else Provenance()

    def _location_of(self, run: Description) -> Location | None:
        if run.get("model") != self.name:
            return None
        try:
            recorded = self.from_flags(FlagValues(run["flags"]))
            return Location(recorded.run_folder, recorded.prefix)
        except (Failure, TypeError, AttributeError):
            return None  # edited by hand into what no run could have written

    def _warn_of_ignored_run(self) -> None:
        at_default_path = find.series(self.from_flags(FlagValues()).prefix)
        if at_default_path and not find.series(self.prefix) and not self.settings.init_checkpoint:
            warn(
                f"{at_default_path[0]} lies at the legacy default path and is not used: "
                f"this run saves to {self.prefix}-N."
            )
