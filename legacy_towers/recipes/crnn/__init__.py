"""Reads a word from an image, with a convolutional and recurrent net and CTC."""

from ..spec import DropIn, ModelSpec
from .original import CrnnOriginal
from .settings import CrnnEvaluation, Preparation, Settings

_TRAINING_EXAMPLE = "--n_gpus=2 --checkpoint_dir=my_run"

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
    examples={"train": _TRAINING_EXAMPLE, "prepare": "--annotations=data/image/words.txt"},
    drop_ins={
        "train_multi_gpus.py": DropIn(
            "Trains the CRNN on several towers.", "recipe:Crnn.launch", (Settings,), example=_TRAINING_EXAMPLE
        ),
        "train.py": DropIn(
            "Trains the CRNN on one device.",
            "recipe:train_on_one_device",
            (Settings,),
            example="--checkpoint_dir=my_run",
        ),
    },
    original=CrnnOriginal(),
)
