"""The files of irmowan/Face-Recognition. Its nets are slim's, so it has no model module."""

from collections.abc import Mapping
from typing import Any

from ..original import Original, SourceFile, same_names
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
    digests = """
        03aefeb3ab 047c77d7f5 0a8e361f3b 1519e392e8 1830171c2e 1d2e2e118d 1f228f0686 1fa0381d30 203a87d517 31fd030bdb
        3429629c79 3474f9cd1f 360437e4e8 36d189a2c5 38c5179748 3dd199c27e 3ff54c1dac 40c8f84595 434fe20c1b 48ef65c3fe
        4a74d42348 4c002bf297 4c7e6aaadc 4d452622f2 4ee7e2cc9a 573e46ab60 62b2c266d3 636feefe91 690662fc13 6ae45b8685
        6bcf0fd045 74cf8731c8 768564984b 7c9834041e 819f29621d 82f2ff6a5b 85b96f383a 8954f8b5dc 8b25b70d61 9486a0f71d
        a2bf70aa2d a3db2d0a4a a5e5d5139a ae37023611 b3dbca277d be2991278e c1902ff08c c411ac6791 cb1f4b79fb cb5f66ae2c
        ccd79e3909 ccfe5d0b20 d501947760 df1c51f94d df53e898f7 e047077d98 e26d331640 e4d87dd64b eb02d95f52 fe48ba2f31
        fefe62db67
    """
    spellings = {"res_block": "block", "res_logits": "logits"}

    def flags_from(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        for name, value in _FIXED.items():
            if constants.get(name, value) != value:
                raise ValueError(f"{name} is {constants[name]}, but our records hold colour faces of {SIZE} x {SIZE}")
        return {name: constants[name] for name in _ALIGNMENT if name in constants}
