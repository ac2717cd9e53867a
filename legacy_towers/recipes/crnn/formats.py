"""Telling the CRNN's checkpoints from others."""

from typing import Any

from ..formats import Formats, Tensors
from .settings import Settings


class CrnnFormats(Formats):
    reads_lists = True

    def recognise(self, tensors: Tensors) -> dict[str, Any] | None:
        if not {"conv7/kernel", "proj/weights"} <= tensors.keys():
            return None
        variant = "paper" if "bn3/moving_mean" in tensors else "legacy"
        flags = {"with_spatial_transform": "fc2_loc/weights" in tensors, "variant": variant}
        hidden_size = len(tensors["proj/weights"]) // 2
        return flags if hidden_size == Settings.hidden_size else flags | {"hidden_size": hidden_size}
