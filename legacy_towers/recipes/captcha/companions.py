"""The scripts that stood beside the captcha trainer, with their own flags and printed lines."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ...commands.command_line import CommandLine
from ...console import say
from ...flags import Flags, flag
from ...inputs.images import find_images
from ...training.hooks import PrintProgress
from ..inference import Model
from .data import label_of
from .recipe import Captcha
from .settings import Settings


@dataclass(frozen=True, kw_only=True)
class _Evaluation(Flags):
    num_examples: int = flag(20_000, "Score only the first so many examples.", at_least=1)
    batch_size: int = flag(100, "Examples per batch.", at_least=1)
    checkpoint_dir: str = flag("./captcha_train", "The run folder.", path=True)
    eval_dir: str = flag("./captcha_eval", "Accepted and unused: nothing is written there, or deleted.", path=True)


@dataclass(frozen=True, kw_only=True)
class _Recognition(Flags):
    checkpoint_dir: str = flag("./captcha_train", "The run folder.", path=True)
    captcha_dir: str = flag("./data/test_data", "The images to read.", path=True)


def train(arguments: Sequence[str], usage: str) -> None:
    line = CommandLine(arguments, Settings, usage=usage)
    settings = line.settings(Settings, max_steps=sys.maxsize, checkpoint_every=100)
    printed = ">> Step {step} run_train: loss = {loss:.2f} ({sec_per_batch:.3f} sec)"
    Captcha(settings).train(PrintProgress(settings.batch_size, line=printed))


def evaluate(arguments: Sequence[str], usage: str) -> None:
    line = CommandLine(arguments, _Evaluation, Settings, usage=usage)
    flags = line.settings(_Evaluation)
    line.given["batch_size"] = flags.batch_size
    model = Model.load(Captcha, line, line.given.get("checkpoint_dir"))
    examples = Captcha(model.recipe.settings).validation()
    total = min(flags.num_examples, len(examples))
    say(f">> loop: {math.ceil(total / flags.batch_size)}, total_sample_count: {total}")
    correct = 0
    for step, right in enumerate(Captcha.right_characters(model, examples, total)):
        hits = int(right.all(-1).sum())
        say(f">> {datetime.now()} Step {step}: {_score(hits, len(right), 'precision')}")
        correct += hits
    say(f">> {datetime.now()} {_score(correct, total, 'precision')}")


def recognize(arguments: Sequence[str], usage: str) -> None:
    line = CommandLine(arguments, _Recognition, Settings, usage=usage)
    flags = line.settings(_Recognition)
    paths = find_images([flags.captcha_dir])
    model = Model.load(Captcha, line, line.given.get("checkpoint_dir"))
    say(str(model.checkpoint.path))
    hits = []
    for indices, _, answers in model.run(model.recipe.image_files(paths)):
        for index, text in zip(indices, answers["label"]):
            say(f"image {paths[index].name} recognize ----> '{text.decode()}'")
            hits.append(text.decode() == label_of(paths[index]))
    say(f"{datetime.now()} {_score(sum(hits), len(hits), 'recognize')}")


def _score(correct: int, total: int, measure: str) -> str:
    return f"true/total: {correct}/{total} {measure} @ 1 = {correct / total:.3f}"
