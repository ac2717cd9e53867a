"""The CRNN scripts' flags."""

from dataclasses import dataclass
from pathlib import Path

from ... import limits
from ...errors import UsageError
from ...flags import flag
from ..settings import ModelCode, RecipeSettings, Scoring
from .alphabet import ALPHABET, check_alphabet, read_alphabet


@dataclass(frozen=True, kw_only=True)
class Lists(ModelCode):
    img_list_file: str = flag("./data/image_list.txt", "One image path per line.", path=True)
    label_list_file: str = flag(
        "./data/label_list.txt", "One label per image: its word's line number in the lexicon, from 0.", path=True
    )
    lexicon_file: str = flag("./data/lexicon.txt", "One word per line.", path=True)
    alphabet: str = flag(
        ALPHABET, "The characters, in class order. If all are in one case, words are converted to that case."
    )
    alphabet_file: str | None = flag(None, "A file of the alphabet's characters, one or many per line.", path=True)
    image_width: int = flag(
        100, "The width that images are resized to. Four pixels are a frame.", at_least=8, at_most=4096
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        source = self.alphabet_file or "--alphabet"
        if self.alphabet_file:
            alphabet = read_alphabet(Path(self.alphabet_file))
            if self.alphabet not in (ALPHABET, alphabet):
                raise UsageError(f"{self.alphabet_file} is not the alphabet that --alphabet, or the run, has.")
            # A run records the characters themselves, and so does not depend on the file.
            object.__setattr__(self, "alphabet", alphabet)
            object.__setattr__(self, "alphabet_file", None)
        check_alphabet(self.alphabet, source)

    @property
    def frames(self) -> int:
        """Two poolings halve the width, and the last convolution takes one column off."""
        return self.image_width // 4 - 1


@dataclass(frozen=True, kw_only=True)
class Settings(Lists, RecipeSettings):
    img_path_prefix: str = flag("./data/image", "The folder where the images' paths start.", path=True)
    with_spatial_transform: bool = flag(False, "Put a spatial transformer before the net.")
    hidden_size: int = flag(256, "The units of each LSTM.", at_least=1, at_most=8192)
    n_gpus: int = flag(1, "Towers on this machine.", at_least=1, at_most=limits.TOWERS)
    batch_size: int = flag(128, "Examples per step, over all towers.", at_least=1, at_most=limits.BATCH)
    n_epochs: int = flag(20, "Passes over the training split.", at_least=1, bookkeeping=True)
    max_steps: int | None = flag(
        None, "Stop when this many steps are done; overrides --n_epochs.", at_least=1, bookkeeping=True
    )
    val_ratio: float = flag(0.2, "The share of the list that is for validation.", at_least=0, at_most=1)
    test_ratio: float = flag(0.1, "The share at the end of the list that is for the final test.", at_least=0, at_most=1)
    validate_every: int = flag(100, "Steps between log lines and validations.", at_least=1, bookkeeping=True)
    validation_examples: int | None = flag(
        None,
        "How many examples of the val split to validate on; "
        "by default one batch, or 1000 when the best checkpoint is being chosen.",
        at_least=1,
        bookkeeping=True,
    )
    checkpoint_every: int = flag(2000, "Steps between saves.", at_least=1, bookkeeping=True)
    checkpoint_dir: str = flag("./checkpoint", "The run folder.", path=True, bookkeeping=True)
    max_checkpoints: int = flag(
        10, "How many of this run's checkpoints to keep; 0 keeps all.", at_least=0, bookkeeping=True
    )
    variant: str = flag("legacy", "The script's net, or the papers'.", choices=("legacy", "paper"))
    learning_rate: float = flag(1e-4, "Adam's learning rate.", above=0)
    variable_device: str = flag("gpu", "Where variables live; gpu means the first tower's GPU.", choices=("cpu", "gpu"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.val_ratio + self.test_ratio > 1:
            raise UsageError(f"--val_ratio={self.val_ratio} and --test_ratio={self.test_ratio} add up to more than 1.")


@dataclass(frozen=True, kw_only=True)
class CrnnEvaluation(Scoring):
    split: str = flag("test", "The part of the list to score.", choices=("test", "val", "train", "all"))


@dataclass(frozen=True, kw_only=True)
class Preparation(Lists):
    annotations: tuple[str, ...] = flag((), "Files whose lines are `path word`, joined in this order.", path=True)
    image_folder: str | None = flag(None, "In place of annotations: images named WORD_anything.", path=True)
    annotation_lexicon: str | None = flag(None, "Synth90k's lexicon.txt; the lines are then `path index`.", path=True)
    first_index: int | None = flag(
        None, "For lines such as `a.jpg 1 2 3`: the index of the alphabet's first character.", at_least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.annotations and not self.image_folder:
            raise UsageError(
                "--annotations must name one or more files of `path word` or Synth90k lines; or give --image_folder."
            )
        if self.first_index is not None and (self.annotation_lexicon or not self.annotations):
            raise UsageError("--first_index is for --annotations that index the alphabet, not a lexicon.")
