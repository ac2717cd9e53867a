"""A described model and a checkpoint for it, as the commands take them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..checkpoints import find
from ..checkpoints.read import Checkpoint
from ..console import warn
from ..errors import UsageError
from ..inputs.examples import Examples
from ..inputs.images import ImageFiles
from ..runs.provenance import Location, provenance
from .description import Inference
from .weights import DescribedModel


@dataclass(frozen=True)
class Trained(ABC):
    inference: Inference
    checkpoint: Checkpoint

    @abstractmethod
    def open(self, images: Examples | None = None) -> DescribedModel:
        """`images` are about to be read, and may help to repair what an old checkpoint lacks."""

    def image_files(self, paths: Sequence[Path]) -> ImageFiles:
        """Image files, read as this model's own data was."""
        if not self.inference.preprocess:
            raise UsageError("this model has no `preprocess`, so it reads no images. Predict with lt.load.")
        return ImageFiles(paths, self.inference.preprocess, exif_orientation=self.inference.exif_orientation)


def recorded_flags(checkpoint: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the absl flags of the script that wrote a checkpoint; empty if that run is not known."""
    folder = checkpoint.parent
    source = provenance(checkpoint, lambda _run: Location(folder, folder / find.series_name(checkpoint)), folder)
    if source.remark:
        warn(source.remark)
    flags = source.run.get("flags", {})
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in flags.items()}
    return settings, source.run.get("absl_flags", {})
