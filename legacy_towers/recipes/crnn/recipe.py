"""Training and scoring the CRNN."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints.policy import CheckpointPolicy
from ...console import note
from ...distributed.cluster import find_cluster
from ...errors import Failure, UsageError
from ...inference.description import Arrays, Inference, InferenceWithLoss, Metrics, Outputs
from ...inference.evaluation import Evaluation
from ...inference.net import on_full_batch
from ...inference.trained import Trained
from ...inputs.batches import example_inputs
from ...towers.tower import Tower
from ...verify.bridge import Bridge
from ..base import Recipe, Tensors
from ..flag_values import FlagValues
from ..layers import show_images
from . import SPEC, ctc, data, net, prepare, user_model
from .report import LegacyReport
from .settings import CrnnEvaluation, Settings


def _metrics(outputs: Arrays, labels: np.ndarray) -> Metrics:
    error, accuracy = data.score(outputs["classes"], labels)
    # This model reports how many words were left out even if none were.
    return {"left_out": 0, "word_accuracy": accuracy, "edit_distance": error}


_EXAMPLES_TO_CHOOSE_BY = 1000


class Crnn(Recipe[Settings]):
    spec = SPEC
    checkpoint_policy = CheckpointPolicy(counts_from=1)
    reads_lists = True
    built_in_flags = ("variant", "hidden_size")
    bridge = Bridge(
        size_flags=lambda towers, batch: {"n_gpus": towers, "batch_size": towers * batch},
        repaired={
            "The whole state is saved, and not only the trainable variables.": "",
            "The beam search runs only when it is printed, and no longer merges doubled letters.": "",
            "Every tower is checked for NaN, before the update.": "",
        },
    )
    prepare = staticmethod(prepare.prepare)

    @property
    def run_folder(self) -> Path:
        return Path(self.settings.checkpoint_dir)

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

        words = self._words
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
            options=self._trainers_settings(),
        ).train(settings.max_steps or steps_per_epoch * settings.n_epochs)

    def tower_loss(self, tower: Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        images, labels = batch
        show_images("inputs", images)
        settings = self.settings
        if self.user_code:
            logits, loss = user_model.logits_and_loss(self.user_code, tower, images, labels, settings)
        else:
            logits = net.logits(images, settings, training=True, dtype=tower.dtype, unrolled=self._unrolls_on(tower))
            loss = ctc.loss(logits, labels)
        tower.outputs.update(logits=logits, labels=labels)
        return loss

    def _unrolls_on(self, tower: Tower) -> bool:
        return self.settings.cpu_kernels and "GPU" not in tower.device

    def _read_for_validation(self, per_tower: int, tower: Tower, images: tf.Tensor) -> tf.Tensor:
        if self.user_code:
            return self._decode(on_full_batch(self._outputs, images, per_tower))["classes"]
        logits = net.logits(images, self.settings, training=False, unrolled=self._unrolls_on(tower))
        return ctc.read(logits).classes

    def inference(self) -> Inference:
        settings = self.settings
        return InferenceWithLoss(
            self._outputs,
            preprocess=lambda rgb: data.preprocess(rgb, settings.image_width),
            classes=list(settings.alphabet),
            decode=self._decode,
            validation=lambda: self._words.split("val"),
            truth=lambda padded: ctc.spell(padded, settings.alphabet),
            metrics=_metrics,
            loss=lambda outputs, labels: ctc.loss(tf.transpose(outputs["logits"], [1, 0, 2]), labels),
            monitor="word_accuracy",
            per_character=True,
            batch_size=settings.batch_size,
            fixed_batch=self.user_code is not None,
        )

    def _outputs(self, images: tf.Tensor) -> Outputs:
        if self.user_code:
            logits = user_model.logits(self.user_code, images, self.settings)
        else:
            logits = net.logits(images, self.settings, training=False, unrolled=True)
        return {"logits": tf.transpose(logits, [1, 0, 2])}

    def _decode(self, outputs: Outputs) -> Outputs:
        classes, probability = ctc.read(tf.transpose(outputs["logits"], [1, 0, 2]))
        return {"classes": classes, "label": ctc.text(classes, self.settings.alphabet), "confidence": probability}

    def may_lack(self, name: str) -> bool:
        # The scripts saved only trainable variables, and never updated batch norm's statistics.
        return bool(self.user_code) and name.endswith(("/moving_mean", "/moving_variance"))

    def evaluate(self, trained: Trained, scoring: CrnnEvaluation) -> Evaluation:
        words = self._words.split(scoring.split)
        if not len(words):
            raise Failure(f"the {scoring.split} split is empty. Choose another with --split, such as --split=all.")
        return trained.score(scoring.num_examples, words)

    @staticmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        if not {"conv7/kernel", "proj/weights"} <= tensors.keys():
            return None
        variant = "paper" if "bn3/moving_mean" in tensors else "legacy"
        flags = {"with_spatial_transform": "fc2_loc/weights" in tensors, "variant": variant}
        hidden_size = len(tensors["proj/weights"]) // 2
        return flags if hidden_size == Settings.hidden_size else flags | {"hidden_size": hidden_size}

    @cached_property
    def _words(self) -> data.Words:
        return data.Words(self.settings)

    def _trainers_settings(self) -> Settings:
        """--validate_every is always on, and a run without a usable validation split still trains."""
        is_choosing = self.settings.keep_best or self.settings.patience
        try:
            self._words.split("val").sample()
        except Failure as failure:
            if is_choosing or self.settings.monitor:
                flags = "--keep_best, --patience and --monitor"
                raise UsageError(f"{flags} need a val split (--val_ratio): {failure}") from None
            off: dict[str, Any] = {"validate_every": None, "validation_examples": None}
            return replace(self.settings, **off)

        # Choosing a best checkpoint takes more examples than following the curve does.
        usual = _EXAMPLES_TO_CHOOSE_BY if is_choosing else self.settings.batch_size
        return replace(self.settings, validation_examples=self.settings.validation_examples or usual)


def train_on_one_device(values: FlagValues) -> None:
    if "n_gpus" in values.given:
        raise UsageError("train.py has no --n_gpus. Use train_multi_gpus.py.")
    Crnn.to_train(values).train_or_verify(spell_samples=True)


RECIPE = Crnn
