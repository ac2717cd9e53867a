"""The files of PatrickLib/captcha_recognize."""

import os
from collections.abc import Mapping
from typing import Any

from ..original import Original, SourceFile, same_names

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
    digests = """
        0474b6836b 0aa31c7b2b 0c3e3d5366 10e8c3c64b 1868399875 1c7f42fbb2 1ebf6a0cbc 343f730898 3789a0014f 48a27108f1
        4c114af57a 4ed604fd73 5899a53e63 5944539e24 5a4410370b 65a36e856e 66a41cd9a3 6a9a95eb54 6b02e07758 6ca520e40d
        72b7f246a6 72de45eef5 7d87578abf 8379de1d92 85b96f383a 864113f9a4 8ed3173567 9141506ac0 97494b5a2b 97fad71bfe
        a22f0a5383 a55f7e1a48 ad089f0529 ae295dfdc7 ae87bd1cec afe957a906 b17d03bea4 b4924d4b1a b687119466 b999aeeff4
        bfd1c44bba c11535da14 c5edc80203 c713ea1416 c8ad647731 cabe384b99 cd23d824b9 cf2c1d8233 d16cb648fd d2080fd890
        d57b88904d dd1b8228d0 e079482723 e4dfe2284c e5409d3a10 eae73adaae eda14b9145 ef19df5a26 f0d83f519f f0e041e680
        f390a690a0 f9954409f8 fb37e1e78c fd9a068f56 fe1d061695 ff29119651
    """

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
