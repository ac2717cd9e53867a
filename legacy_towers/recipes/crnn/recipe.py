"""Training and scoring the CRNN."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints.policy import CheckpointPolicy
from ...console import note
from ...distributed.cluster import find_cluster
from ...errors import Failure, UsageError
from ...inputs.batches import example_inputs
from ...towers.tower import Tower
from ..base import Recipe
from ..flag_values import FlagValues
from ..inference import Model, on_full_batch
from ..loading import recipe_to_train
from ..metrics import Metrics
from . import ctc, data, net, own_net, prepare
from .formats import CrnnFormats
from .original import CrnnOriginal
from .report import LegacyReport
from .settings import CrnnEvaluation, Settings
from .verify import BRIDGE


class Crnn(Recipe[Settings]):
    name = "crnn"
    settings_type = Settings
    evaluation_type = CrnnEvaluation
    preparation_type = prepare.Preparation
    checkpoint_policy = CheckpointPolicy(counts_from=1)
    formats = CrnnFormats()
    net_flags = ("val_ratio", "test_ratio", "alphabet", "image_width")
    built_in_flags = ("precision", "variant", "hidden_size")
    original = CrnnOriginal()
    bridge = BRIDGE
    prepare = staticmethod(prepare.prepare)

    @property
    def run_folder(self) -> Path:
        return Path(self.settings.checkpoint_dir)

    @property
    def inference_batch(self) -> int:
        return self.settings.batch_size

    @classmethod
    def launch(cls, values: FlagValues) -> None:
        recipe_to_train(cls, values).train_or_verify()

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
        read = partial(self._read_for_validation, per_tower)
        report = LegacyReport(settings, words, per_tower, towers, read, spell=spell_samples)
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
        settings = self.settings
        if self.own_net:
            logits, loss = own_net.logits_and_loss(self.own_net, tower, images, labels, settings)
        else:
            logits = net.logits(images, settings, training=True, dtype=tower.dtype, fast=settings.fast_on(tower))
            loss = ctc.loss(logits, labels)
        tower.outputs.update(logits=logits, labels=labels)
        return loss

    def _read_for_validation(self, per_tower: int, tower: Tower, images: tf.Tensor) -> tf.Tensor:
        if self.own_net:
            return on_full_batch(self.infer, images, per_tower)["classes"]
        logits = net.logits(images, self.settings, training=False, fast=self.settings.fast_on(tower))
        return ctc.read(logits).classes

    def preprocess(self, rgb: tf.Tensor) -> tf.Tensor:
        return data.preprocess(rgb, self.settings.image_width)

    def infer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        if self.own_net:
            logits = own_net.logits(self.own_net, images, self.settings)
        else:
            logits = net.logits(images, self.settings, training=False)
        classes, probability = ctc.read(logits)
        return {"classes": classes, "label": ctc.text(classes, self.settings.alphabet), "confidence": probability}

    def may_lack(self, name: str) -> bool:
        # The scripts saved only trainable variables, and never updated batch norm's statistics.
        return bool(self.own_net) and name.endswith(("/moving_mean", "/moving_variance"))

    def evaluate(self, model: Model[Any], evaluation: CrnnEvaluation) -> Metrics:
        words = data.Words(self.settings).split(evaluation.split)
        if not len(words):
            raise Failure(f"the {evaluation.split} split is empty. Choose another with --split, such as --split=all.")

        found_batches = []
        label_batches = []
        for _, (_, labels), outputs in model.run(words, evaluation.num_examples, ["classes"]):
            found_batches.append(outputs["classes"])
            label_batches.append(labels)
        found = np.concatenate(found_batches)
        labels = np.concatenate(label_batches)
        error, accuracy = data.score(found, labels)

        asked_for = min(len(words), evaluation.num_examples or len(words))
        left_out = asked_for - len(labels)
        return {
            "examples": len(labels),
            "left_out": left_out,
            "word_accuracy": accuracy,
            "edit_distance": error,
        }


def train_on_one_device(values: FlagValues) -> None:
    if "n_gpus" in values.given:
        raise UsageError("train.py has no --n_gpus. Use train_multi_gpus.py.")
    recipe_to_train(Crnn, values).train_or_verify(spell_samples=True)
