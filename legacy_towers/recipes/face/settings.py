"""The face scripts' flags."""

from dataclasses import dataclass
from pathlib import Path

from ... import limits
from ...flags import flag
from ..settings import ModelCode, RecipeSettings, Scoring

SIZE = 224
NETS = ("vgg_16", "vgg_19", "resnet_v1_50", "resnet_v1_101", "resnet_v2_50")


@dataclass(frozen=True, kw_only=True)
class Settings(ModelCode, RecipeSettings):
    train_dir: str | None = flag(
        None, "The run folder; train_data/DATASET_NET by default.", path=True, bookkeeping=True
    )
    tfrecord_filename: str | None = flag(None, "The records; tfrecord/DATASET.tfrecord by default.", path=True)
    valid_file: str | None = flag(
        None, "Held-out records of the same people, to validate and evaluate on.", path=True, bookkeeping=True
    )
    max_steps: int = flag(1_000_000, "Stop when this many steps are done in all.", at_least=1, bookkeeping=True)
    num_gpus: int = flag(3, "Towers on this machine.", at_least=1, at_most=limits.TOWERS)
    batch_size: int = flag(32, "Examples per tower.", at_least=1, at_most=limits.BATCH)
    num_classes: int = flag(10_575, "People in the data.", at_least=1, at_most=10_000_000)
    # Like a path, it may differ between workers: only worker 0 saves it, so only that one needs the names file.
    class_names: tuple[str, ...] = flag(
        (),
        "The people, in class order; by default the run's, or those beside the records.",
        path=True,
        bookkeeping=True,
    )
    dataset: str = flag("casia", "The data's name, in the default paths.", path=True)
    net: str = flag("resnet_v1_50", "The slim net.", choices=NETS)
    initial_learning_rate: float = flag(0.01, "The learning rate before any decay.", above=0)
    learning_rate_decay_factor: float = flag(0.1, "What each decay multiplies the learning rate by.", above=0)
    num_epochs_per_decay: float = flag(20.0, "Epochs between decays.", above=0)
    num_images_per_epoch: int = flag(445_326, "The images in an epoch, for the learning rate's decay.", at_least=1)
    moving_average_decay: float = flag(0.9999, "The decay of the weights' EMA.", at_least=0, at_most=1)
    dropout_keep_prob: float = flag(0.5, "The share of units that VGG's dropout keeps.", above=0, at_most=1)
    weight_decay: float = flag(0.0, "An L2 penalty; slim suggests 1e-4 (ResNet), 5e-4 (VGG).", at_least=0)
    batch_norm_decay: float = flag(0.997, "The decay of batch norm's statistics.", at_least=0, below=1)
    estimate_statistics: bool = flag(False, "On opening a checkpoint, estimate its batch-norm statistics anew.")
    statistics_examples: int = flag(640, "How many examples are read to estimate batch-norm statistics.", at_least=1)
    shuffle_block: int = flag(1, "Shuffle runs of this many records, for disks that seek slowly.", at_least=1)
    variable_device: str = flag("gpu", "Where variables live; gpu means the first tower's GPU.", choices=("cpu", "gpu"))

    @property
    def records(self) -> Path:
        return Path(self.tfrecord_filename or f"tfrecord/{self.dataset}.tfrecord")


@dataclass(frozen=True, kw_only=True)
class Alignment(ModelCode):
    """What the legacy trans_config.py held."""

    resize_mode: int = flag(
        1, "How to scale a face: 0 to match --eye_dist, or 1 to match --ec_mc_y.", at_least=0, at_most=1
    )
    eye_dist: float = flag(84.0, "Pixels between an aligned face's eyes.", above=0)
    ec_mc_y: float = flag(84.0, "Pixels from an aligned face's eyes down to its mouth.", above=0)
    crop_mode: int = flag(
        1,
        "What to crop around: 1 for the eyes' midpoint, or 2 to 6 for the first to fifth landmark.",
        at_least=1,
        at_most=6,
    )
    ec_y: int = flag(70, "The eyes' row in a crop around their midpoint.")


@dataclass(frozen=True, kw_only=True)
class FaceEvaluation(Alignment, Scoring):
    pairs_file: str | None = flag(None, "Verify these pairs the LFW way, in place of classifying records.", path=True)
    lfw_data_dir: str = flag("dataset/lfw_funneled/", "The pairs' images, as NAME/NAME_0001.jpg.", path=True)
    landmark_file: str | None = flag(None, "Landmarks to align by; txt/lfw_landmark.txt, if it exists.", path=True)
    layer: str | None = flag(
        None,
        "The layer whose output is the features; fc7 or block by default.",
        choices=("fc6", "fc7", "fc8", "block", "logits"),
    )
    batch_norm_on_pairs: bool = flag(False, "Normalise each pair by its own statistics, as the old script did.")
    features_file: str | None = flag(None, "Write the pairs' features here, as .npz.", path=True)


@dataclass(frozen=True, kw_only=True)
class Preparation(Alignment):
    data_dir: str = flag(
        "dataset/casia/", "The images: one folder per person, or where the list's paths start.", path=True
    )
    list_file: str | None = flag(
        None, "Lines of path, label, box and landmarks; txt/casia.txt for make_tfrecords.py.", path=True
    )
    tfrecord_filename: str | None = flag(
        None, "The output; tfrecord/casia.tfrecord, or ./casia.tfrecord for make_tfrecords.py.", path=True
    )
    seed: int = flag(0, "Fixes the records' order.", at_least=0)
