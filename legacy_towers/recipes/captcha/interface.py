"""The flags of this model's commands."""

from ..interface import Interface
from .original import CaptchaOriginal
from .settings import Preparation, Settings


class CaptchaInterface(Interface):
    name = "captcha"
    settings_type = Settings
    preparation_type = Preparation
    original = CaptchaOriginal()
    net_flags = ("image_height", "image_width", "alphabet", "string_length")
    inference_flags = ("train_dir", "valid_file", "batch_size")
