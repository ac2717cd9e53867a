"""Classifies faces with a slim net, whose features then verify pairs."""

from ..settings import Weights
from ..spec import DropIn, ModelSpec
from .original import FaceOriginal
from .settings import FaceEvaluation, Preparation, Settings

_TRAINING_EXAMPLE = "--num_gpus=2 --tfrecord_filename=faces.tfrecord --train_dir=my_run"

SPEC = ModelSpec(
    "face",
    Settings,
    evaluation_type=FaceEvaluation,
    preparation_type=Preparation,
    net_flags=("dataset", "tfrecord_filename", "class_names"),
    inference_flags=(
        *("train_dir", "valid_file", "batch_size", "net", "num_classes"),
        *("estimate_statistics", "statistics_examples"),
    ),
    examples={"train": _TRAINING_EXAMPLE, "prepare": "--data_dir=faces --tfrecord_filename=faces.tfrecord"},
    drop_ins={
        "multi_gpu_train.py": DropIn(
            "Trains a face net on several towers.", "recipe:Face.launch", (Settings,), example=_TRAINING_EXAMPLE
        ),
        "test_lfw.py": DropIn(
            "Verifies LFW pairs with a face net's features.",
            "helper_scripts:verify_lfw",
            (Weights, FaceEvaluation, Settings),
            defaults={"pairs_file": "txt/pairs.txt", "features_file": "lfw_features.npz"},
            example="--checkpoint=my_run --lfw_data_dir=lfw",
        ),
        "make_tfrecords.py": DropIn(
            "Aligns listed faces into records.",
            "helper_scripts:make_records",
            (Preparation,),
            defaults={"list_file": "txt/casia.txt", "tfrecord_filename": "./casia.tfrecord"},
            prepares_data=True,
            example="--data_dir=faces --list_file=faces.txt",
        ),
    },
    original=FaceOriginal(),
)
