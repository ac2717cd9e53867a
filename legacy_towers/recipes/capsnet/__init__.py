"""A capsule network for MNIST and Fashion-MNIST."""

from ..spec import DropIn, ModelSpec
from .original import CapsNetOriginal
from .settings import Preparation, Settings

_TRAINING_EXAMPLE = "--num_gpu=2 --dataset=fashion-mnist --logdir=my_run"

SPEC = ModelSpec(
    "capsnet",
    Settings,
    preparation_type=Preparation,
    net_flags=("iter_routing", "batch_size_per_gpu", "dataset", "image_height", "image_width", "class_names"),
    inference_flags=("logdir", "variant"),
    examples={"train": _TRAINING_EXAMPLE, "prepare": "--dataset=fashion-mnist"},
    drop_ins={
        "distributed_train.py": DropIn(
            "Trains CapsNet on several towers.", "recipe:CapsNet.launch", (Settings,), example=_TRAINING_EXAMPLE
        )
    },
    original=CapsNetOriginal(),
)
