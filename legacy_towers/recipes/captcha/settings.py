"""The captcha scripts' flags."""

import string
from dataclasses import dataclass

from ... import limits
from ...errors import UsageError
from ...flags import Flags, flag
from ..settings import ModelCode, RecipeSettings

ALPHABET = (string.ascii_lowercase + "123456789" + string.ascii_uppercase).replace("o", "").replace("O", "")


@dataclass(frozen=True, kw_only=True)
class Format(ModelCode):
    """What the legacy config.py held."""

    train_file: str = flag("./data/train.tfrecords", "The training records.", path=True)
    valid_file: str = flag("./data/valid.tfrecords", "The validation records.", path=True)
    image_height: int = flag(48, "The images' height in the records.", at_least=1, at_most=4096)
    image_width: int = flag(128, "The images' width in the records.", at_least=1, at_most=4096)
    alphabet: str = flag(ALPHABET, "The characters, in class order.")
    string_length: int = flag(5, "Characters in a captcha.", at_least=1, at_most=256)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.alphabet)) < max(len(self.alphabet), 2):
            raise UsageError(f"--alphabet needs two or more characters, each once, not {self.alphabet!r}.")


@dataclass(frozen=True, kw_only=True)
class Settings(Format, RecipeSettings):
    batch_size: int = flag(128, "Examples per tower.", at_least=1, at_most=limits.BATCH)
    max_steps: int = flag(1_000_000, "Stop when this many steps are done in all.", at_least=1, bookkeeping=True)
    num_gpus: int = flag(1, "Towers on this machine.", at_least=1, at_most=limits.TOWERS)
    train_dir: str = flag("./captcha_train", "The run folder.", path=True, bookkeeping=True)
    checkpoint: str | None = flag(
        None, "The checkpoints' prefix; TRAIN_DIR/captcha by default.", path=True, bookkeeping=True
    )
    learning_rate: float = flag(1e-4, "Adam's learning rate.", above=0)
    dropout_keep_prob: float = flag(0.5, "The share of units that dropout keeps.", above=0, at_most=1)


@dataclass(frozen=True, kw_only=True)
class Folders(Format):
    train_dir: str = flag("./data/train_data", "The training images, named LABEL_anything.", path=True)
    valid_dir: str = flag("./data/valid_data", "The validation images; empty for none.", path=True)
    seed: int = flag(0, "Fixes the texts that are drawn.", at_least=0)


@dataclass(frozen=True, kw_only=True)
class Generation(Folders):
    test_dir: str = flag("./data/test_data", "The test images.", path=True)
    train_count: int = flag(50_000, "Training captchas to draw.", at_least=1)
    valid_count: int = flag(20_000, "Validation captchas to draw.", at_least=1)
    test_count: int = flag(1_000, "Test captchas to draw.", at_least=1)
    characters: str | None = flag(None, "The characters to draw; by default the alphabet's capitals, if it has enough.")
    gap_probability: float = flag(0.0, "The chance of a space before each character.", at_least=0, at_most=1)


@dataclass(frozen=True, kw_only=True)
class Preparation(Generation):
    generate: bool = flag(False, "Draw the images first.")


@dataclass(frozen=True, kw_only=True)
class EvaluationFlags(Flags):
    num_examples: int = flag(20_000, "Score only this many examples, from the start.", at_least=1)
    batch_size: int = flag(100, "Examples per batch.", at_least=1)
    checkpoint_dir: str = flag("./captcha_train", "The run folder.", path=True)
    eval_dir: str = flag("./captcha_eval", "Accepted and unused: nothing is written there, or deleted.", path=True)


@dataclass(frozen=True, kw_only=True)
class RecognitionFlags(Flags):
    checkpoint_dir: str = flag("./captcha_train", "The run folder.", path=True)
    captcha_dir: str = flag("./data/test_data", "The images to read.", path=True)
