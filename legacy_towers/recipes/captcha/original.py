"""The files of PatrickLib/captcha_recognize."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..user_code.original import Original, SourceFile, same_names

_RATE = {"AdamOptimizer()": "learning_rate", "learning_rate=": "learning_rate"}
_DROPOUT = {"keep_prob=": "dropout_keep_prob"}
_RECORDS = {"TRAIN_FILE": "train_file", "VALID_FILE": "valid_file"}
_FORMAT = {**same_names("IMAGE_HEIGHT IMAGE_WIDTH"), "CHAR_SETS": "alphabet", "CHARS_NUM": "string_length"}
_COUNTS = {"TRAIN_SIZE": "train_count", "VALID_SIZE": "valid_count", "TEST_SIZE": "test_count"}


class CaptchaOriginal(Original):
    repository = "PatrickLib/captcha_recognize"
    config = SourceFile(
        "config.py",
        "IMAGE_HEIGHT IMAGE_WIDTH CHAR_SETS CHARS_NUM",
        {**_FORMAT, **_RECORDS, "RECORD_DIR": "", "CLASSES_NUM": ""},
    )
    net = (SourceFile("captcha_model.py", "inference loss"),)
    unused = ("inputs", "training", "evaluation", "output")
    replaced = (SourceFile("captcha_input.py", "inputs"),)
    scripts = (
        SourceFile(
            "captcha_multi_gpu_train.py",
            "tower_loss run_train",
            {**same_names("batch_size max_steps num_gpus train_dir checkpoint"), **_RATE, **_DROPOUT},
        ),
        SourceFile("captcha_train.py", "run_train", {**same_names("batch_size train_dir checkpoint"), **_DROPOUT}),
        SourceFile("captcha_eval.py", "run_eval", same_names("num_examples batch_size checkpoint_dir eval_dir")),
        SourceFile("captcha_recognize.py", "run_predict", same_names("checkpoint_dir captcha_dir")),
        SourceFile(
            "captcha_gen_default.py",
            "gen TRAIN_SIZE",
            {**same_names("train_dir valid_dir test_dir"), **_COUNTS, "char_sets": "characters"},
        ),
        SourceFile("captcha_records.py", "label_to_one_hot", same_names("train_dir valid_dir")),
    )
    digests_file = Path(__file__).with_name("digests.txt")  # of commit e4ed7a1

    def flags_from(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        flags = {flag: constants[name] for name, flag in _FORMAT.items() if name in constants}
        if "alphabet" in flags:
            alphabet = flags["alphabet"] = "".join(flags["alphabet"])
            classes = constants.get("CLASSES_NUM", len(alphabet))
            if classes != len(alphabet):
                raise ValueError(f"CLASSES_NUM is {classes}, but CHAR_SETS has {len(alphabet)} characters")

        for name, flag in _RECORDS.items():
            if name in constants:
                flags[flag] = os.path.join(constants.get("RECORD_DIR", "./data"), constants[name])
        return flags

    def constants_from(self, settings: Any) -> dict[str, Any]:
        constants = {name: getattr(settings, flag) for name, flag in _FORMAT.items()}
        return constants | {"CLASSES_NUM": len(settings.alphabet)}
