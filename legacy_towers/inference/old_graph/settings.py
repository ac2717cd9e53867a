"""What a user says about an old graph. Nothing here imports TensorFlow."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ...errors import UsageError
from ...flags import Flags, flag

# The word that stands in a model's place on the command line.
GRAPH = "graph"


@dataclass(frozen=True, kw_only=True)
class GraphFlags(Flags):
    input_tensor: str | None = flag(None, "The tensor that takes a batch of inputs. `inspect` lists the likely ones.")
    output_tensors: tuple[str, ...] = flag((), "The tensors to compute.")
    feed: tuple[str, ...] = flag((), "Constants for other placeholders, as NAME=VALUE.")
    input_shape: tuple[int, ...] = flag((), "The shape of one input, where the graph leaves it open.", at_least=1)
    restore_step: int | None = flag(None, "Use the checkpoint with this number, and not the newest.", at_least=0)
    resize: str | None = flag(
        None,
        "How image files are brought to the input's size; by default bilinear.",
        choices=("bilinear", "nearest", "area", "crop"),
    )
    pixel_mean: tuple[float, ...] = flag((), "Subtracted from pixels of 0 to 255: one number, or one for each channel.")
    pixel_std: tuple[float, ...] = flag(
        (),
        "What pixels are divided by, after --pixel_mean is subtracted; by default 255, or 1 with --pixel_mean.",
        above=0,
    )
    bgr: bool = flag(False, "The net takes blue first, as OpenCV reads images.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.fed_values()

    @property
    def describes_images(self) -> bool:
        return bool(self.resize or self.pixel_mean or self.pixel_std or self.bgr)

    def fed_values(self) -> dict[str, ArrayLike]:
        """From Python, `feed` may be a dict."""
        given: Any = self.feed
        if isinstance(given, Mapping):
            return dict(given)
        values = {}
        for entry in self.feed:
            name, _, text = entry.partition("=")
            try:
                values[name.strip()] = json.loads(text.lower()) if text.isalpha() else _number(text)
            except ValueError:
                raise UsageError(f"--feed takes NAME=VALUE, with a number, true or false, not {entry!r}.") from None
        return values


def _number(text: str) -> float:
    return int(text) if text.strip().lstrip("-").isdecimal() else float(text)
