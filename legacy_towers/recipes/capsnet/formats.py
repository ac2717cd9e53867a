"""Telling CapsNet's checkpoints and IDX files from others."""

from typing import Any

import numpy as np

from ..formats import Formats, Tensors
from .net import CLASSES, ROUTING_SCOPE


class CapsNetFormats(Formats):
    def recognise(self, tensors: Tensors) -> dict[str, Any] | None:
        if "PrimaryCaps_layer/weights" not in tensors:
            return None
        return {"variant": "legacy" if f"{ROUTING_SCOPE}/biases" in tensors else "paper"}

    def fits_idx(self, values: np.ndarray) -> bool:
        are_labels = values.ndim == 1 and values.max(initial=0) < CLASSES
        return are_labels or values.shape[1:] == (28, 28)
