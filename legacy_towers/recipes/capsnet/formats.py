"""Telling CapsNet's checkpoints and IDX files from others."""

from typing import Any

import numpy as np

from ..formats import Formats, Tensors
from .net import CLASS_SIZE, ROUTING_SCOPE
from .settings import Settings


class CapsNetFormats(Formats):
    def recognise(self, tensors: Tensors) -> dict[str, Any] | None:
        if "PrimaryCaps_layer/weights" not in tensors:
            return None
        sizes = {}
        if "Conv1_layer/weights" in tensors:
            sizes["image_channels"] = tensors["Conv1_layer/weights"].shape[-2]
        if f"{ROUTING_SCOPE}/weights" in tensors:
            sizes["num_classes"] = tensors[f"{ROUTING_SCOPE}/weights"].shape[-1] // CLASS_SIZE
        unusual = {name: size for name, size in sizes.items() if size != getattr(Settings, name)}
        return {"variant": "legacy" if f"{ROUTING_SCOPE}/biases" in tensors else "paper", **unusual}

    def fits_idx(self, values: np.ndarray) -> bool:
        are_labels = values.ndim == 1 and values.max(initial=0) < Settings.num_classes
        return are_labels or values.shape[1:] == Settings().image_shape
