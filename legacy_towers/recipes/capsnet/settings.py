"""The CapsNet script's flags."""

from dataclasses import dataclass, fields

from ... import limits
from ...errors import UsageError
from ...flags import Flags, flag
from ..settings import ModelCode, RecipeSettings

_IDLE = "Accepted; it had no effect in this script."


@dataclass(frozen=True, kw_only=True)
class Idle(Flags):
    """Flags of the repository's other trainer, which old launch commands may carry."""

    batch_size: int = flag(128, "Ignored: see --batch_size_per_gpu.")
    mask_with_y: bool = flag(True, _IDLE)
    stddev: float = flag(0.01, _IDLE)
    num_threads: int = flag(8, _IDLE)
    train_sum_freq: int = flag(100, _IDLE)
    val_sum_freq: int = flag(500, _IDLE)
    test_sum_freq: int = flag(500, _IDLE)
    save_freq: int = flag(3, _IDLE)
    results: str = flag("results", _IDLE)


IDLE_FLAGS = tuple(setting.name for setting in fields(Idle))


@dataclass(frozen=True, kw_only=True)
class Settings(Idle, ModelCode, RecipeSettings):
    num_gpu: int = flag(2, "Towers on this machine.", at_least=1, at_most=limits.TOWERS)
    batch_size_per_gpu: int = flag(128, "Examples per tower.", at_least=1, at_most=limits.BATCH)
    epoch: int = flag(50, "Passes over the data.", at_least=1, bookkeeping=True)
    max_steps: int | None = flag(
        None, "Stop when this many steps are done; overrides --epoch.", at_least=1, bookkeeping=True
    )
    iter_routing: int = flag(3, "Rounds of routing.", at_least=1, at_most=100)
    logdir: str = flag("logdir", "The run folder.", path=True, bookkeeping=True)
    dataset: str = flag(
        "mnist", "A name under data/, or a path: IDX files, or a folder of images per class.", path=True
    )
    image_height: int = flag(28, "The height of the net's images.", at_least=17, at_most=256)
    image_width: int = flag(28, "The width of the net's images.", at_least=17, at_most=256)
    image_channels: int = flag(1, "1 for grey, or 3 for colour.", at_least=1, at_most=3)
    num_classes: int = flag(
        10, "How many classes IDX files have. For image folders, the folders are counted.", at_least=2, at_most=1000
    )
    class_names: tuple[str, ...] = flag(
        (), "The classes' names, in class order; by default the folders' names.", bookkeeping=True
    )
    m_plus: float = flag(0.9, "The score that the true class should reach.")
    m_minus: float = flag(0.1, "The score that other classes should stay under.")
    lambda_val: float = flag(0.5, "The weight of the other classes' loss.", at_least=0)
    regularization_scale: float = flag(
        0.392, "The weight of the reconstruction loss, with --variant=paper.", at_least=0
    )
    thread_per_gpu: int = flag(
        4, "How many steps' examples are read at once.", at_least=1, at_most=256, bookkeeping=True
    )
    is_training: bool = flag(True, "Train. With --nois_training, evaluate on the test images instead.")
    variant: str = flag("legacy", "The script's net, or the paper's.", choices=("legacy", "paper"))
    learning_rate: float = flag(1e-3, "Adam's learning rate.", above=0)
    summary_every: int = flag(10, "Steps between summaries; 0 writes none.", at_least=0, bookkeeping=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_channels == 2:
            raise UsageError("--image_channels must be 1 for grey or 3 for colour, not 2.")

    @property
    def trains(self) -> bool:
        return self.is_training or self.verify is not None

    @property
    def classes(self) -> int:
        return len(self.class_names) or self.num_classes

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Grey images have no axis of channels, as in MNIST's files."""
        size = (self.image_height, self.image_width)
        return size if self.image_channels == 1 else (*size, self.image_channels)


@dataclass(frozen=True, kw_only=True)
class Preparation(ModelCode):
    dataset: str = flag("mnist", "mnist or fashion-mnist, as a name under data/ or the end of a path.", path=True)
    url: str | None = flag(None, "Where the four .gz files are, if not at the data set's own site.")
    checksums: str | None = flag(None, "For another data set: what md5sum prints for its unzipped files.", path=True)
