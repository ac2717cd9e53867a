"""Training and scoring the CRNN."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints.policy import CheckpointPolicy
from ...checkpoints.read import Tensors
from ...commands.command_line import CommandLine
from ...console import note
from ...distributed.cluster import find_cluster
from ...errors import Failure, UsageError
from ...inputs.batches import example_inputs
from ...towers.tower import Tower
from ..base import Metrics, Recipe
from ..inference import Model
from . import ctc, data, net, prepare
from .report import LegacyReport
from .settings import CrnnEvaluation, Settings


class Crnn(Recipe[Settings]):
    name = "crnn"
    settings_type = Settings
    evaluation_type = CrnnEvaluation
    preparation_type = prepare.Preparation
    checkpoint_policy = CheckpointPolicy(counts_from=1)
    net_flags = ("val_ratio", "test_ratio")
    prepare = staticmethod(prepare.prepare)

    @property
    def run_folder(self) -> Path:
        return Path(self.settings.checkpoint_dir)

    @property
    def inference_batch(self) -> int:
        return self.settings.batch_size

    def train(self, *, spell_samples: bool = False) -> None:
        settings = self.settings
        towers = self.total_towers(settings.n_gpus)
        per_tower = settings.batch_size // towers
        if not per_tower:
            raise UsageError(
                f"--batch_size={settings.batch_size} is the total, and leaves {towers} towers no example each."
            )
        if settings.val_ratio + settings.test_ratio >= 1:
            raise UsageError("--val_ratio and --test_ratio leave nothing to train on.")
        if settings.batch_size % towers:
            note(f"--batch_size={settings.batch_size} is rounded down to {towers} towers of {per_tower}")

        words = data.Words(settings)
        training = words.split("train")
        report = LegacyReport(settings, words, towers * per_tower, spell=spell_samples)
        if find_cluster(settings).is_chief:
            report.announce()

        steps_per_epoch = max(len(training) // settings.batch_size, 1)
        self.trainer(
            self.tower_loss,
            lambda _step: tf.train.AdamOptimizer(settings.learning_rate),
            example_inputs(training, batch_size=per_tower, readers=4),
            num_towers=settings.n_gpus,
            learning_rate=lambda _step: settings.learning_rate,
            hooks=[report],
        ).train(settings.max_steps or steps_per_epoch * settings.n_epochs)

    def tower_loss(self, tower: Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        images, labels = batch
        logits = net.logits(images, self.settings, training=True, dtype=tower.dtype, fast=self.settings.fast_on(tower))
        tower.outputs.update(logits=logits, labels=labels)
        return ctc.loss(logits, labels)

    def preprocess(self, rgb: tf.Tensor) -> tf.Tensor:
        return data.preprocess(rgb)

    def infer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        classes, probability = ctc.read(net.logits(images, self.settings, training=False))
        return {"classes": classes, "label": ctc.text(classes), "confidence": probability}

    def evaluate(self, model: Model, evaluation: CrnnEvaluation) -> Metrics:
        words = data.Words(self.settings).split(evaluation.split)
        if not len(words):
            raise Failure(f"the {evaluation.split} split is empty. Choose another with --split, such as --split=all.")
        batches = [
            (out["classes"], batch[1]) for _, batch, out in model.run(words, evaluation.num_examples, ["classes"])
        ]
        found, labels = map(np.concatenate, zip(*batches))
        error, accuracy = data.score(found, labels)
        left_out = len(range(len(words))[: evaluation.num_examples]) - len(labels)
        return {
            "examples": len(labels),
            "left_out": left_out,
            "word_accuracy": accuracy,
            "edit_distance": error,
        }

    @staticmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        if not {"conv7/kernel", "proj/weights"} <= tensors.keys():
            return None
        variant = "paper" if "bn3/moving_mean" in tensors else "legacy"
        return {"with_spatial_transform": "fc2_loc/weights" in tensors, "variant": variant}


def train_on_one_device(arguments: Sequence[str], usage: str) -> None:
    line = CommandLine(arguments, Settings, usage=usage)
    if "n_gpus" in line.given:
        raise UsageError("train.py has no --n_gpus. Use train_multi_gpus.py.")
    Crnn(line.settings(Settings)).train(spell_samples=True)
