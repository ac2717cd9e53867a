"""Telling the face nets' checkpoints and records from others."""

from typing import Any

from ...inputs.records import Decoder, Features
from ..formats import Formats, Tensors
from . import data, statistics
from .settings import NETS

_ANY_LABEL = 2**63


class FaceFormats(Formats):
    net_library = "slim"

    def recognise(self, tensors: Tensors) -> dict[str, Any] | None:
        for name in NETS:
            for classifier in (f"{name}/logits/biases", f"{name}/fc8/biases"):
                if classifier in tensors:
                    return {"net": name, "num_classes": tensors[classifier].size}
        return None

    def remarks(self, tensors: Tensors) -> list[str]:
        if not statistics.are_untrained(tensors):
            return []
        return ["its batch-norm statistics were never trained, and will be estimated from data when it is opened"]

    def record_decoder(self, first: Features) -> Decoder | None:
        is_a_face = "image_raw" in first and "label" in first
        return data.decoder(_ANY_LABEL) if is_a_face else None
