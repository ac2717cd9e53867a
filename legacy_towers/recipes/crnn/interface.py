"""The flags of this model's commands."""

from ..interface import Interface
from .original import CrnnOriginal
from .settings import CrnnEvaluation, Preparation, Settings


class CrnnInterface(Interface):
    name = "crnn"
    settings_type = Settings
    evaluation_type = CrnnEvaluation
    preparation_type = Preparation
    original = CrnnOriginal()
    net_flags = ("val_ratio", "test_ratio", "alphabet", "image_width")
    inference_flags = (
        *("checkpoint_dir", "batch_size", "variant", "with_spatial_transform"),
        *("img_list_file", "label_list_file", "lexicon_file", "img_path_prefix"),
    )
