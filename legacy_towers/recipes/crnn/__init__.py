"""Reads a word from an image, with a convolutional and recurrent net and CTC."""

from ..spec import DropIn, ModelSpec
from .original import CrnnOriginal
from .settings import CrnnEvaluation, Preparation, Settings

SPEC = ModelSpec(
    "crnn",
    Settings,
    evaluation_type=CrnnEvaluation,
    preparation_type=Preparation,
    net_flags=("val_ratio", "test_ratio", "alphabet", "image_width"),
    inference_flags=(
        *("checkpoint_dir", "batch_size", "variant", "with_spatial_transform"),
        *("img_list_file", "label_list_file", "lexicon_file", "img_path_prefix"),
    ),
    drop_ins={
        "train_multi_gpus.py": DropIn("Trains the CRNN on several towers.", "recipe:Crnn.launch", (Settings,)),
        "train.py": DropIn("Trains the CRNN on one device.", "recipe:train_on_one_device", (Settings,)),
    },
    original=CrnnOriginal(),
)
