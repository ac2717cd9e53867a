"""Reads the characters of a captcha."""

import sys

from ..scripts import Script
from .interface import CaptchaInterface
from .settings import EvaluationFlags, Folders, Generation, RecognitionFlags, Settings

INTERFACE = CaptchaInterface
SCRIPTS = {
    "captcha_multi_gpu_train.py": Script(
        "Trains the captcha net on several towers.", "recipe:Captcha.launch", (Settings,)
    ),
    "captcha_train.py": Script(
        "Trains the captcha net on one tower, without end.",
        "companions:train",
        (Settings,),
        defaults={"max_steps": sys.maxsize, "checkpoint_every": 100},
    ),
    "captcha_eval.py": Script(
        "Scores the captcha net on the validation records.",
        "companions:evaluate",
        (EvaluationFlags, Settings),
    ),
    "captcha_recognize.py": Script("Reads a folder of captchas.", "companions:recognize", (RecognitionFlags, Settings)),
    "captcha_gen_default.py": Script("Draws captchas.", "companions:generate", (Generation,), prepares_data=True),
    "captcha_records.py": Script("Turns captchas into records.", "companions:convert", (Folders,), prepares_data=True),
}
