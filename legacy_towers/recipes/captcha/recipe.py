"""Training and scoring the captcha net."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...console import say
from ...inference.description import Arrays, Inference, InferenceWithLoss, Metrics, Outputs
from ...inputs.batches import example_inputs
from ...inputs.examples import Examples
from ...inputs.records import Decoder, Features, Records
from ...towers.tower import Tower
from ...training.hooks import Hook, PrintProgress, Run, Step
from ...verify.bridge import Bridge
from ..base import Recipe, Tensors, existing
from ..layers import show_images
from . import SPEC, data, net, prepare, user_model
from .settings import Settings

_LINE = ">> {time}: step {step}, loss = {loss:.2f} ({examples_per_sec:.1f} examples/sec; {sec_per_batch:.3f} sec/batch)"
_ONE_DEVICE_LINE = ">> Step {step} run_train: loss = {loss:.2f} ({sec_per_batch:.3f} sec)"
_TELLING_TENSORS = {"conv4/weights", "local1/weights", "softmax_linear/weights"}


@dataclass
class AnnounceSaves(Hook):
    prefix: str

    def before_save(self, run: Run, step: Step) -> None:
        say(f">> {datetime.now()} Saving in {self.prefix}")


def _metrics(outputs: Arrays, one_hot: np.ndarray) -> Metrics:
    right_characters = outputs["classes"] == one_hot.argmax(-1)
    right_strings = right_characters.all(-1)
    return {
        "correct": int(right_strings.sum()),
        "accuracy": float(right_strings.mean()),
        "character_accuracy": float(right_characters.mean()),
    }


class Captcha(Recipe[Settings]):
    spec = SPEC
    bridge = Bridge(
        size_flags=lambda towers, batch: {"num_gpus": towers, "batch_size": batch},
        repaired={
            "A step counter is saved.": "",
            "Towers take disjoint shares of one order, and no longer repeat each other's examples.": "",
            "Every tower is checked for NaN, before the update.": "",
        },
    )
    prepare = staticmethod(prepare.prepare)

    @property
    def run_folder(self) -> Path:
        return Path(self.settings.train_dir)

    @property
    def prefix(self) -> Path:
        return Path(self._prefix_as_typed())

    def train(self, *, one_device: bool = False) -> None:
        """With `one_device`, it prints the one-device script's lines, and minimises that script's loss."""
        settings = self.settings
        examples = self._records(settings.train_file, "train_file")
        self.trainer(
            partial(self.tower_loss, one_device=one_device),
            lambda _step: tf.train.AdamOptimizer(settings.learning_rate),
            example_inputs(examples, batch_size=settings.batch_size),
            num_towers=settings.num_gpus,
            learning_rate=lambda _step: settings.learning_rate,
            hooks=[
                PrintProgress(settings.batch_size, line=_ONE_DEVICE_LINE if one_device else _LINE),
                AnnounceSaves(self._prefix_as_typed()),
            ],
        ).train(settings.max_steps)

    def tower_loss(self, tower: Tower, batch: tuple[tf.Tensor, tf.Tensor], one_device: bool = False) -> tf.Tensor:
        images, one_hot = batch
        show_images("inputs", images)
        if self.user_code:
            logits = user_model.logits(self.user_code, images, self.settings, self.settings.dropout_keep_prob)
            return user_model.loss(self.user_code, logits, one_hot, self.settings, one_device=one_device)

        logits = net.logits(
            images,
            self.settings,
            dtype=tower.dtype,
            dropout=lambda x: tower.dropout(x, self.settings.dropout_keep_prob),
        )
        return net.loss(logits, one_hot)

    def inference(self) -> Inference:
        settings = self.settings
        return InferenceWithLoss(
            self._logits,
            preprocess=lambda rgb: data.preprocess(rgb, settings),
            classes=list(settings.alphabet),
            decode=self._decode,
            validation=self.validation,
            truth=lambda one_hot: "".join(settings.alphabet[number] for number in one_hot.argmax(-1)),
            metrics=_metrics,
            loss=lambda outputs, one_hot: net.loss(outputs["logits"], one_hot),
            per_character=True,
            batch_size=settings.batch_size,
            fixed_batch=self.user_code is not None,
            exif_orientation=data.EXIF_ORIENTATION,
        )

    def validation(self) -> Examples:
        return self._records(self.settings.valid_file, "valid_file")

    @staticmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        return {} if tensors.keys() >= _TELLING_TENSORS else None

    @staticmethod
    def record_decoder(first: Features) -> Decoder | None:
        return data.decoder_like(first) if "label_raw" in first else None

    def _logits(self, images: tf.Tensor) -> tf.Tensor:
        if self.user_code:
            return user_model.logits(self.user_code, images, self.settings, keep_prob=1)
        return net.logits(images, self.settings)

    def _decode(self, outputs: Outputs) -> Outputs:
        classes = tf.argmax(outputs["logits"], -1)
        characters = tf.gather(list(self.settings.alphabet), classes)
        probabilities = tf.reduce_max(outputs["scores"], -1)
        return {
            "classes": classes,
            "label": tf.strings.reduce_join(characters, -1),
            "confidence": tf.reduce_prod(probabilities, -1),
        }

    def _records(self, path: str, flag_name: str) -> Records:
        remedy = "make it with `legacy-towers prepare captcha --generate`."
        return Records([existing(path, flag_name, remedy)], data.decoder(self.settings))

    def _prefix_as_typed(self) -> str:
        typed = self.settings.checkpoint or f"{self.settings.train_dir.rstrip('/')}/"
        return f"{typed}captcha" if typed.endswith("/") else typed


RECIPE = Captcha
