"""The base class of the models: what the commands ask of one, and the defaults that it may keep."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from ..checkpoints import find
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Checkpoint, Tensors
from ..console import warn
from ..distributed.cluster import find_cluster
from ..errors import Failure, UsageError
from ..inference.description import Inference, Metrics
from ..inference.evaluation import Evaluation
from ..inference.trained import Repairs, Trained
from ..inputs.records import Decoder, Features
from ..runs.description import Description
from ..runs.provenance import Location, Provenance, provenance
from ..training.trainer import TowerTrainer
from ..verify.bridge import Bridge
from ..verify.flag import run_main
from .flag_values import FlagValues
from .settings import RecipeSettings
from .spec import ModelSpec
from .user_code.model_code import announce, check_net, with_recorded_code
from .user_code.repository import UserRepository

S = TypeVar("S", bound=RecipeSettings)
R = TypeVar("R", bound="Recipe[Any]")


class Recipe(Repairs, ABC, Generic[S]):
    """One model, with its settings. A subclass must give `spec`, `run_folder`, `train` and `inference`."""

    spec: ClassVar[ModelSpec]
    checkpoint_policy: ClassVar[CheckpointPolicy] = CheckpointPolicy()
    bridge: ClassVar[Bridge] = Bridge()
    # Whether its data is listed in text files, with one image or label per line.
    reads_lists: ClassVar[bool] = False
    # The library whose nets it uses unchanged, if any. Its tensors then do not show that a checkpoint is its own.
    net_library: ClassVar[str] = ""
    # Flags that a user's net cannot follow.
    built_in_flags: ClassVar[tuple[str, ...]] = ()

    settings: S

    def __init__(self, settings: S, user_code: UserRepository | None = None) -> None:
        """With `user_code`, the user's code builds the net and the loss."""
        self.settings = settings
        self.user_code = user_code

    @classmethod
    def from_flags(cls: type[R], values: FlagValues) -> R:
        """With the built-in net. No file of the user's is run."""
        return cls(values.settings(cls.spec.settings_type))

    @classmethod
    def with_code(cls: type[R], values: FlagValues) -> R:
        """With the user's net, if the values bring one that is not the built-in net's equal. It says which."""
        settings = values.settings(cls.spec.settings_type)
        code: UserRepository | None = values.code
        uses_its_net = False
        if code and code.model:
            uses_its_net = bool(code.net_edits()) or code.original.needs_user_model(settings)
        announce(values, uses_its_net=uses_its_net)
        if not code or not uses_its_net:
            return cls(settings)

        for name in cls.built_in_flags:
            default = getattr(cls.spec.settings_type, name)
            if values.given.get(name, default) != default:
                raise UsageError(f"--{name} is for the built-in net. Leave it out, or pass --model_code= to use that.")
        return cls(replace(settings, net_digest=code.net_digest()), code)

    @classmethod
    def to_train(cls: type[R], values: FlagValues) -> R:
        """As `with_code`, held against the run that training will resume."""
        values = with_recorded_code(
            cls.spec.settings_type, values, lambda tried: cls.from_flags(tried).resumed_run().run
        )
        recipe = cls.with_code(values)
        check_net(recipe.settings, values, recipe.resumed_run().run)
        return recipe

    @property
    def policy(self) -> CheckpointPolicy:
        """A user's net has its variables as the checkpoints store them."""
        return replace(self.checkpoint_policy, stacks={}) if self.user_code else self.checkpoint_policy

    @property
    @abstractmethod
    def run_folder(self) -> Path: ...

    @property
    def prefix(self) -> Path:
        return self.run_folder / "model.ckpt"

    @staticmethod
    def prepare(flags: Any) -> None:
        """Makes the data files. A model needs it if its spec has a `preparation_type`."""
        raise NotImplementedError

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
    def launch(cls, values: FlagValues) -> None:
        """What the training script does with its flags."""
        cls.to_train(values).train_or_verify()

    def train_or_verify(self, **arguments: Any) -> None:
        """Calls `train`. Under --verify it does so with the old run's sizes, and ends with the verdict."""
        run_main(lambda settings: type(self)(settings, self.user_code).train(**arguments), self.settings)

    def total_towers(self, local_towers: int) -> int:
        return local_towers * find_cluster(self.settings).size

    def trainer(self, *parts: Any, checkpoint_policy: CheckpointPolicy | None = None, **more: Any) -> TowerTrainer:
        """A TowerTrainer with this model's folder, settings, inference and checkpoint policy."""
        self._warn_of_ignored_run()
        policy = replace(
            checkpoint_policy or self.policy,
            model=self.spec.name,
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

    @staticmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        """The flags that a checkpoint's tensors imply, or None if nothing shows them to be this model's."""
        return None

    @staticmethod
    def remarks(tensors: Tensors) -> list[str]:
        """What else `inspect` should say about such a checkpoint."""
        return []

    @staticmethod
    def record_decoder(first: Features) -> Decoder | None:
        """How the model reads a TFRecord file that starts with this record, if it does."""
        return None

    @staticmethod
    def fits_idx(values: np.ndarray) -> bool | None:
        """Whether the array of an IDX file suits the model. None if it reads no IDX files."""
        return None

    def _location_of(self, run: Description) -> Location | None:
        if run.get("model") != self.spec.name:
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


def existing(path: str | Path, flag_name: str, remedy: str) -> Path:
    """A data file's path, or a failure that says how to get the file."""
    file = Path(path)
    if not file.is_file():
        raise Failure(
            f"there is no file {path} (looked for {file.absolute()}). Name it with --{flag_name}, or {remedy}"
        )
    return file
