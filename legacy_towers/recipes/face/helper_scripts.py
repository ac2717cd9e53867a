"""The scripts that stood beside the face trainer, with their own defaults and printed lines."""

from ...console import say
from ...inference.description import Metrics
from ..flag_values import FlagValues
from ..loading import load_model
from . import prepare
from .recipe import Face
from .settings import FaceEvaluation, Preparation
from .verification import verify


def make_records(values: FlagValues) -> None:
    prepare.prepare(values.settings(Preparation))


def verify_lfw(values: FlagValues) -> None:
    # Unless it is told of another run, the script opens a VGG's.
    if not {"checkpoint", "train_dir"} & values.given.keys():
        values = values.with_defaults(net="vgg_16")
    evaluation = values.settings(FaceEvaluation)
    recipe, trained = load_model(Face, values)
    metrics = verify(recipe.settings, trained, evaluation)
    for line in legacy_lines(metrics):
        say(line)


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
