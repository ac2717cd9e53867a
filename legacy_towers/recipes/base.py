"""What a model offers to the commands, and what all four have in common."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints import find
from ..checkpoints.policy import CheckpointPolicy
from ..checkpoints.read import Checkpoint, Tensors
from ..commands.command_line import CommandLine
from ..console import say, warn
from ..distributed.cluster import find_cluster
from ..errors import Failure
from ..flags import Flags, flag
from ..inputs.examples import Examples
from ..inputs.images import ImageFiles
from ..inputs.records import Decoder, Features
from ..options import Options
from ..towers.tower import Tower
from ..training.trainer import TowerTrainer

if TYPE_CHECKING:
    from .inference import Model

Metrics = dict[str, float | int]


class Script(NamedTuple):
    """A drop-in for one legacy script."""

    summary: str
    run: Callable[[Sequence[str], str], None]  # takes the arguments and the usage text
    prepares_data: bool = False


@dataclass(frozen=True, kw_only=True)
class CpuForms(Options):
    cpu_forms: bool = flag(True, "On a CPU, use faster kernels for some layers, which are equal up to rounding.")

    def fast_on(self, tower: Tower) -> bool:
        return self.cpu_forms and "GPU" not in tower.device


@dataclass(frozen=True, kw_only=True)
class Weights(Flags):
    checkpoint: str | None = flag(
        None, "A run folder, prefix or checkpoint file; by default the model's run folder.", path=True
    )
    ema: bool = flag(False, "Use the moving averages of the weights.")


@dataclass(frozen=True, kw_only=True)
class Evaluation(Flags):
    num_examples: int | None = flag(None, "Score only the first so many examples.", at_least=1)


S = TypeVar("S", bound=Options)


class Recipe(ABC, Generic[S]):
    """One model, with its settings."""

    name: ClassVar[str]
    settings_type: ClassVar[type[Options]]
    evaluation_type: ClassVar[type[Evaluation]] = Evaluation
    preparation_type: ClassVar[type[Flags]]
    checkpoint_policy: ClassVar[CheckpointPolicy]
    # Flags that shape the net, which inference takes from the run rather than from the user.
    net_flags: ClassVar[tuple[str, ...]]
    # The flags that replace a legacy config.py, if the script had one.
    config_flags: ClassVar[str] = ""
    # Whether an image file is turned upright by its EXIF tag, as OpenCV turns it.
    exif_orientation: ClassVar[bool] = True

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def run_folder(self) -> Path: ...

    @property
    def prefix(self) -> Path:
        return self.run_folder / "model.ckpt"

    @property
    @abstractmethod
    def inference_batch(self) -> int: ...

    @abstractmethod
    def train(self) -> None: ...

    @abstractmethod
    def preprocess(self, rgb: tf.Tensor) -> tf.Tensor:
        """One decoded image, in the form that the data files hold."""

    @abstractmethod
    def infer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """The net on preprocessed images: at least a string `label` and a `confidence` for each."""

    @abstractmethod
    def evaluate(self, model: "Model", evaluation: Any) -> Metrics: ...

    @staticmethod
    @abstractmethod
    def prepare(flags: Any) -> None:
        """Makes the data files."""

    @staticmethod
    @abstractmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        """The flags that a checkpoint's tensors imply, or None if they are another model's."""

    @staticmethod
    def remarks(tensors: Tensors) -> list[str]:
        """What else the owner of such a checkpoint should know."""
        return []

    @staticmethod
    def record_decoder(first: Features) -> Decoder | None:
        """How this model reads a TFRecord file that starts so, if it does."""
        return None

    def ready_to_infer(self, checkpoint: Checkpoint, images: Examples | None) -> Checkpoint:
        """Repairs what a legacy checkpoint lacks for inference. `images` are about to be read."""
        return checkpoint

    @classmethod
    def train_command(cls, arguments: Sequence[str], usage: str) -> None:
        line = CommandLine(arguments, cls.settings_type, usage=usage)
        settings: Any = line.settings(cls.settings_type)
        cls(settings).train()

    def image_files(self, paths: Sequence[Path]) -> ImageFiles:
        """Image files, read as this model's own data was."""
        return ImageFiles(paths, self.preprocess, exif_orientation=self.exif_orientation)

    def total_towers(self, local_towers: int) -> int:
        return local_towers * find_cluster(self.settings).size

    def trainer(self, *parts: Any, checkpoint_policy: CheckpointPolicy | None = None, **more: Any) -> TowerTrainer:
        """A TowerTrainer with this model's folder, settings and legacy habits."""
        self._warn_of_ignored_files()
        habits = replace(
            checkpoint_policy or self.checkpoint_policy,
            model=self.name,
            prefix=os.path.join(".", self.prefix),
            strict=True,
        )
        return TowerTrainer(*parts, train_dir=self.run_folder, options=self.settings, checkpoint_policy=habits, **more)

    def _warn_of_ignored_files(self) -> None:
        defaults: Any = self.settings_type()
        legacy = find.series(type(self)(defaults).prefix)
        if legacy and not find.series(self.prefix) and not self.settings.init_checkpoint:
            warn(f"{legacy[0]} lies at the legacy default path and is not used: this run saves to {self.prefix}-N.")
        configs = [path for path in (Path(sys.argv[0]).parent / "config.py", Path("config.py")) if path.is_file()]
        if configs and self.config_flags:
            warn(f"{configs[0]} is ignored. If you changed it, pass your values as {self.config_flags}.")


def existing(path: str | Path, flag_name: str, remedy: str) -> Path:
    if not Path(path).is_file():
        raise Failure(
            f"there is no file {path} (looked for {Path(path).absolute()}). Name it with --{flag_name}, or {remedy}"
        )
    return Path(path)


def accuracy(hits: Sequence[bool]) -> Metrics:
    return {"examples": len(hits), "correct": int(np.sum(hits)), "accuracy": float(np.mean(hits))}


def say_metrics(metrics: Metrics) -> None:
    for name, value in metrics.items():
        shown = f"{value:.4f}" if isinstance(value, float) else value
        say(f"{name.replace('_', ' ')}: {shown}")
