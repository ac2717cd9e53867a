"""The files of irmowan/Face-Recognition. Its nets are slim's, so it has no model module."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..user_code.original import Original, SourceFile, same_names
from .settings import SIZE

_ALIGNMENT = same_names("resize_mode crop_mode ec_mc_y ec_y eye_dist")
# What the records' format fixes.
_FIXED = {"crop_size": SIZE, "forcegray": False}
_TRAINING = (
    "dataset net restore restore_step train_dir tfrecord_filename max_steps num_gpus log_device_placement batch_size "
    "num_classes MOVING_AVERAGE_DECAY NUM_IMAGES_PER_EPOCH NUM_EPOCHS_PER_DECAY LEARNING_RATE_DECAY_FACTOR "
    "INITIAL_LEARNING_RATE"
)
_VERIFICATION = {
    **same_names("lfw_data_dir num_classes net restore_step"),
    "size": "num_examples",
    "choose_feature": "layer",
    "lfw_landmark_file": "landmark_file",
    "pair_list_file": "pairs_file",
    "model_dir": "checkpoint",
}


class FaceOriginal(Original):
    repository = "irmowan/Face-Recognition"
    config = SourceFile("trans_config.py", "cfg crop_size ec_mc_y", _ALIGNMENT | dict.fromkeys(_FIXED, ""))
    config_object = "cfg"
    replaced = (SourceFile("transform.py", "img_process"),)
    scripts = (
        SourceFile("multi_gpu_train.py", "tower_loss cal_loss", same_names(_TRAINING)),
        SourceFile("test_lfw.py", "TestLFW", _VERIFICATION),
        SourceFile(
            "make_tfrecords.py",
            "INPUT_LIST OUTPUT_FILE",
            {"INPUT_LIST": "list_file", "OUTPUT_FILE": "tfrecord_filename", "NUM_CLASSES": "num_classes"},
        ),
    )
    digests_file = Path(__file__).with_name("digests.txt")  # of commit 72c8f17
    spellings = {"res_block": "block", "res_logits": "logits"}

    def flags_from(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        for name, value in _FIXED.items():
            if constants.get(name, value) != value:
                raise ValueError(f"{name} is {constants[name]}, but our records hold colour faces of {SIZE} x {SIZE}")
        return {name: constants[name] for name in _ALIGNMENT if name in constants}
