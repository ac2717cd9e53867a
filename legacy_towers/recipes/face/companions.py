"""The script that stood beside the face trainer, with its own defaults and printed lines."""

from collections.abc import Sequence

from ...commands.command_line import CommandLine
from ...console import say
from ..base import Weights
from ..inference import Model
from .recipe import Face
from .settings import FaceEvaluation, Settings
from .verification import verify


def verify_lfw(arguments: Sequence[str], usage: str) -> None:
    line = CommandLine(arguments, Weights, FaceEvaluation, Settings, usage=usage)
    if not {"checkpoint", "train_dir"} & line.given.keys():
        line.given.setdefault("net", "vgg_16")
    evaluation = line.settings(FaceEvaluation, pairs_file="txt/pairs.txt", features_file="lfw_features.npz")
    figures = verify(Model.load(Face, line), evaluation)
    say(f"Choose threshold: {figures['threshold']:.4f}")
    say(f"Size = {figures['pairs']}, Correct = {figures['correct']}, rate = {figures['accuracy']:.2%}")
    if "ten_fold_accuracy" in figures:
        say(f"Ten-fold rate = {figures['ten_fold_accuracy']:.2%} +/- {figures['ten_fold_standard_error']:.2%}")
