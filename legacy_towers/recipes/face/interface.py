"""The flags of this model's commands."""

from ..interface import Interface
from .original import FaceOriginal
from .settings import FaceEvaluation, Preparation, Settings


class FaceInterface(Interface):
    name = "face"
    settings_type = Settings
    evaluation_type = FaceEvaluation
    preparation_type = Preparation
    original = FaceOriginal()
    net_flags = ("dataset", "tfrecord_filename", "class_names")
    inference_flags = (
        *("train_dir", "valid_file", "batch_size", "net", "num_classes"),
        *("estimate_statistics", "statistics_examples"),
    )
