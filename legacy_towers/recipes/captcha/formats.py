"""Telling the captcha model's checkpoints and records from others."""

from typing import Any

from ...inputs.records import Decoder, Features
from ..formats import Formats, Tensors
from . import data

_TELLING_TENSORS = {"conv4/weights", "local1/weights", "softmax_linear/weights"}


class CaptchaFormats(Formats):
    def recognise(self, tensors: Tensors) -> dict[str, Any] | None:
        return {} if tensors.keys() >= _TELLING_TENSORS else None

    def record_decoder(self, first: Features) -> Decoder | None:
        return data.decoder_like(first) if "label_raw" in first else None
