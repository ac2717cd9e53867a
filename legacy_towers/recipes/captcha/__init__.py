"""Reads the characters of a captcha."""

import sys

from ..spec import DropIn, ModelSpec
from .original import CaptchaOriginal
from .settings import EvaluationFlags, Folders, Generation, Preparation, RecognitionFlags, Settings

_TRAINING_EXAMPLE = "--num_gpus=2 --max_steps=20000 --train_dir=my_run"

SPEC = ModelSpec(
    "captcha",
    Settings,
    preparation_type=Preparation,
    net_flags=("image_height", "image_width", "alphabet", "string_length"),
    inference_flags=("train_dir", "valid_file", "batch_size"),
    examples={"train": _TRAINING_EXAMPLE, "prepare": "--train_dir=images/train --valid_dir=images/valid"},
    drop_ins={
        "captcha_multi_gpu_train.py": DropIn(
            "Trains the captcha net on several towers.", "recipe:Captcha.launch", (Settings,), example=_TRAINING_EXAMPLE
        ),
        "captcha_train.py": DropIn(
            "Trains the captcha net on one tower, without end.",
            "helper_scripts:train",
            (Settings,),
            defaults={"max_steps": sys.maxsize, "checkpoint_every": 100},
            example="--max_steps=20000 --train_dir=my_run",
        ),
        "captcha_eval.py": DropIn(
            "Scores the captcha net on the validation records.",
            "helper_scripts:evaluate",
            (EvaluationFlags, Settings),
            example="--checkpoint_dir=my_run",
        ),
        "captcha_recognize.py": DropIn(
            "Reads a folder of captchas.",
            "helper_scripts:recognize",
            (RecognitionFlags, Settings),
            example="--checkpoint_dir=my_run --captcha_dir=images",
        ),
        "captcha_gen_default.py": DropIn(
            "Draws captchas.", "helper_scripts:generate", (Generation,), prepares_data=True
        ),
        "captcha_records.py": DropIn(
            "Turns captchas into records.", "helper_scripts:convert", (Folders,), prepares_data=True
        ),
    },
    original=CaptchaOriginal(),
)
