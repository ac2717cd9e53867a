"""How a model knows its own checkpoints and data files."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Failure
from ..inputs.records import Decoder, Features

Tensors = Mapping[str, np.ndarray]


class Formats(ABC):
    """Each method has a default for the model that does not read such files."""

    # Whether its data is listed in text files, with one image or label per line.
    reads_lists = False
    # The library whose nets it uses unchanged, if any. Its tensors then do not show that a checkpoint is its own.
    net_library = ""

    @abstractmethod
    def recognise(self, tensors: Tensors) -> dict[str, Any] | None:
        """The flags that a checkpoint's tensors imply, or None if they are another model's."""

    def remarks(self, tensors: Tensors) -> list[str]:
        """What else the owner of such a checkpoint should know."""
        return []

    def record_decoder(self, first: Features) -> Decoder | None:
        """How the model reads a TFRecord file that starts so, if it does."""
        return None

    def fits_idx(self, values: np.ndarray) -> bool | None:
        """Whether the array of an IDX file suits the model. None if it reads no IDX files."""
        return None


def existing(path: str | Path, flag_name: str, remedy: str) -> Path:
    """A data file's path, or a failure that says how to get the file."""
    file = Path(path)
    if not file.is_file():
        raise Failure(
            f"there is no file {path} (looked for {file.absolute()}). Name it with --{flag_name}, or {remedy}"
        )
    return file
