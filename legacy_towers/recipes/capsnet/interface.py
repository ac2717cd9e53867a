"""The flags of this model's commands."""

from ..interface import Interface
from .original import CapsNetOriginal
from .settings import Preparation, Settings


class CapsNetInterface(Interface):
    name = "capsnet"
    settings_type = Settings
    preparation_type = Preparation
    original = CapsNetOriginal()
    net_flags = ("iter_routing", "batch_size_per_gpu", "dataset", "image_height", "image_width", "class_names")
    inference_flags = ("logdir", "variant")
