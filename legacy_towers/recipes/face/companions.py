"""The script that stood beside the face trainer, with its own defaults and printed lines."""

from collections.abc import Sequence

from ...commands.command_line import CommandLine
from ...console import say
from ..base import Metrics, Weights
from ..inference import Model
from .recipe import Face
from .settings import FaceEvaluation, Settings
from .verification import verify


def verify_lfw(arguments: Sequence[str], usage: str) -> None:
    line = CommandLine(arguments, Weights, FaceEvaluation, Settings, usage=usage)
    if not {"checkpoint", "train_dir"} & line.given.keys():
        line.given.setdefault("net", "vgg_16")
    evaluation = line.settings(FaceEvaluation, pairs_file="txt/pairs.txt", features_file="lfw_features.npz")
    for printed in legacy_lines(verify(Model.load(Face, line), evaluation)):
        say(printed)


def legacy_lines(metrics: Metrics) -> list[str]:
    def share(name: str) -> str:
        return f"{metrics[name]:4d}, rate = {metrics[name] / metrics['pairs']:6.2%}"

    lines = [
        f"Choose threshold: {metrics['threshold']:.4f}",
        f"Size = {metrics['pairs']}, Correct = {share('correct')}",
        f"True,  guess True  = {share('correct_same')}",
        f"False, guess False = {share('correct_different')}",
    ]
    if "ten_fold_accuracy" in metrics:
        lines.append(f"Ten-fold rate = {metrics['ten_fold_accuracy']:.2%} +/- {metrics['ten_fold_standard_error']:.2%}")
    return lines
