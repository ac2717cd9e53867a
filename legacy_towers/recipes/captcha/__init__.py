"""Reads the characters of a captcha."""

from ..base import Script
from . import companions, prepare
from .recipe import Captcha

RECIPE = Captcha
SCRIPTS = {
    "captcha_multi_gpu_train.py": Script("Trains the captcha net on several towers.", Captcha.train_command),
    "captcha_train.py": Script("Trains the captcha net on one tower, without end.", companions.train),
    "captcha_eval.py": Script("Scores the captcha net on the validation records.", companions.evaluate),
    "captcha_recognize.py": Script("Reads a folder of captchas.", companions.recognize),
    "captcha_gen_default.py": Script("Draws captchas.", prepare.generate_command, prepares_data=True),
    "captcha_records.py": Script("Turns captchas into records.", prepare.convert_command, prepares_data=True),
}
