"""Reads the characters of a captcha."""

import sys

from ..spec import DropIn, ModelSpec
from .original import CaptchaOriginal
from .settings import EvaluationFlags, Folders, Generation, Preparation, RecognitionFlags, Settings

SPEC = ModelSpec(
    "captcha",
    Settings,
    preparation_type=Preparation,
    net_flags=("image_height", "image_width", "alphabet", "string_length"),
    inference_flags=("train_dir", "valid_file", "batch_size"),
    drop_ins={
        "captcha_multi_gpu_train.py": DropIn(
            "Trains the captcha net on several towers.", "recipe:Captcha.launch", (Settings,)
        ),
        "captcha_train.py": DropIn(
            "Trains the captcha net on one tower, without end.",
            "helper_scripts:train",
            (Settings,),
            defaults={"max_steps": sys.maxsize, "checkpoint_every": 100},
        ),
        "captcha_eval.py": DropIn(
            "Scores the captcha net on the validation records.",
            "helper_scripts:evaluate",
            (EvaluationFlags, Settings),
        ),
        "captcha_recognize.py": DropIn(
            "Reads a folder of captchas.", "helper_scripts:recognize", (RecognitionFlags, Settings)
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
