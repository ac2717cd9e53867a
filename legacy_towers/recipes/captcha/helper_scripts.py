"""The scripts that stood beside the captcha trainer, with their own flags and printed lines."""

import math
from datetime import datetime

from ...console import say
from ...inference.evaluation import predict_all
from ...inputs.examples import stack
from ...inputs.image_folders import find_images
from ..flag_values import FlagValues
from ..loading import load_model
from . import prepare
from .data import label_of
from .recipe import Captcha
from .settings import EvaluationFlags, Folders, Generation, RecognitionFlags


def generate(values: FlagValues) -> None:
    prepare.generate(values.settings(Generation))


def convert(values: FlagValues) -> None:
    prepare.convert(values.settings(Folders))


def train(values: FlagValues) -> None:
    Captcha.to_train(values).train_or_verify(one_device=True)


def evaluate(values: FlagValues) -> None:
    flags = values.settings(EvaluationFlags)
    values = values.with_defaults(batch_size=flags.batch_size)
    recipe, model = load_model(Captcha, values, _checkpoint_dir(values))
    examples = recipe.validation()
    examples.sample()
    total = min(flags.num_examples, len(examples))
    say(f">> loop: {math.ceil(total / flags.batch_size)}, total_sample_count: {total}")

    correct = 0
    with model.open(examples) as opened:
        for step, answers in enumerate(predict_all(opened, examples, ["classes"], total)):
            _, one_hot = stack(answers.examples)
            right = answers.outputs["classes"] == one_hot.argmax(-1)
            hits = int(right.all(-1).sum())
            say(f">> {datetime.now()} Step {step}: {_score(hits, len(right), 'precision')}")
            correct += hits
    say(f">> {datetime.now()} {_score(correct, total, 'precision')}")


def recognize(values: FlagValues) -> None:
    paths = find_images([values.settings(RecognitionFlags).captcha_dir])
    _, model = load_model(Captcha, values, _checkpoint_dir(values))
    say(str(model.checkpoint.path))

    images = model.image_files(paths)
    images.sample()
    hits = []
    with model.open(images) as opened:
        for answers in predict_all(opened, images, ["label"]):
            for index, text in zip(answers.indices, answers.outputs["label"]):
                say(f"image {paths[index].name} recognize ----> '{text}'")
                hits.append(text == label_of(paths[index]))
    say(f"{datetime.now()} {_score(sum(hits), len(hits), 'recognize')}")


def _checkpoint_dir(values: FlagValues) -> str | None:
    """Its default must not hide --train_dir or --checkpoint."""
    if {"train_dir", "checkpoint"} & values.given.keys():
        return values.given.get("checkpoint_dir")
    return values.given.get("checkpoint_dir") or values.constants.get("checkpoint_dir")


def _score(correct: int, total: int, measure: str) -> str:
    return f"true/total: {correct}/{total} {measure} @ 1 = {correct / total:.3f}"
