"""Training and scoring the face nets."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints.policy import CheckpointPolicy
from ...checkpoints.read import Checkpoint, Tensors
from ...console import note, warn
from ...cpu.convolutions import cheaper_forms
from ...distributed.cluster import find_cluster
from ...errors import Failure
from ...inputs.batches import example_inputs
from ...inputs.examples import Examples
from ...inputs.records import Decoder, Features, Records
from ...towers.tower import Tower
from ...training.hooks import PrintProgress
from ..base import Metrics, Recipe, accuracy, existing
from ..inference import Model
from . import align, class_names, data, net, people, prepare, report, statistics, verification
from .settings import NETS, FaceEvaluation, Settings


class Face(Recipe[Settings]):
    name = "face"
    settings_type = Settings
    evaluation_type = FaceEvaluation
    preparation_type = prepare.Preparation
    checkpoint_policy = CheckpointPolicy(step_dtype=np.float32, hourly=True)
    net_flags = ("dataset", "tfrecord_filename", "class_names")
    prepare = staticmethod(prepare.prepare)

    @property
    def run_folder(self) -> Path:
        return Path(self.settings.train_dir or f"train_data/{self.settings.dataset}_{self.settings.net}")

    @property
    def prefix(self) -> Path:
        return self.run_folder / f"{self.settings.net}.ckpt"

    @property
    def inference_batch(self) -> int:
        return self.settings.batch_size

    def train(self) -> None:
        # The names become a setting, so that the run keeps them whatever happens to the records.
        names = class_names.for_training(self.settings, self.prefix, self.run_folder)
        self.settings = replace(self.settings, class_names=names)
        settings = self.settings
        towers = self.total_towers(settings.num_gpus)
        examples = self._records(settings.class_names)
        inputs = example_inputs(examples, batch_size=settings.batch_size, shuffle_block=settings.shuffle_block)
        if len(examples) != settings.num_images_per_epoch:
            warn(
                f"{examples.name} holds {len(examples)} records, but the learning rate decays by "
                f"--num_images_per_epoch={settings.num_images_per_epoch}."
            )

        batches_per_epoch = settings.num_images_per_epoch / settings.batch_size
        decay_steps = max(int(batches_per_epoch * settings.num_epochs_per_decay / towers), 1)
        if find_cluster(settings).is_chief:
            report.banner(settings, towers, decay_steps)

        def learning_rate(step: tf.Tensor) -> tf.Tensor:
            initial = settings.initial_learning_rate
            factor = settings.learning_rate_decay_factor
            return tf.train.exponential_decay(initial, step, decay_steps, factor, staircase=True)

        self.trainer(
            self.tower_loss,
            lambda step: tf.train.GradientDescentOptimizer(learning_rate(step)),
            inputs,
            num_towers=settings.num_gpus,
            learning_rate=learning_rate,
            ema_decay=settings.moving_average_decay,
            hooks=[report.LegacyReport(), PrintProgress(settings.batch_size, line=report.PROGRESS_LINE)],
            checkpoint_policy=replace(
                self.checkpoint_policy, migrate=lambda checkpoint: self.ready_to_infer(checkpoint, examples)
            ),
        ).train(settings.max_steps)

    def tower_loss(self, tower: Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        images, labels = batch
        with cheaper_forms() if self.settings.fast_on(tower) else nullcontext():
            logits = net.build(
                images,
                self.settings,
                batch_statistics=True,
                dtype=tower.dtype,
                dropout=lambda x: tower.dropout(x, self.settings.dropout_keep_prob),
            )["logits"]
        cross_entropy = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
        tower.outputs["cross_entropy"] = cross_entropy
        return cross_entropy + tf.losses.get_regularization_loss() if self.settings.weight_decay else cross_entropy

    def preprocess(self, rgb: tf.Tensor) -> tf.Tensor:
        return data.preprocess(rgb)

    def infer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        layers = net.build(images, self.settings, batch_statistics=False)
        best = tf.argmax(layers["logits"], -1)
        names = class_names.for_prediction(self.settings)
        return {
            "class": best,
            "label": tf.gather(names, best) if names else tf.strings.as_string(best),
            "confidence": tf.reduce_max(tf.nn.softmax(layers["logits"]), -1),
            "features": verification.features(layers, None),
        }

    def ready_to_infer(self, checkpoint: Checkpoint, images: Examples | None) -> Checkpoint:
        if not isinstance(images, Records | align.Faces):
            class_names.refuse_borrowed(self.settings, checkpoint)

        untrained = statistics.are_untrained(checkpoint.tensors)
        asked = self.settings.estimate_statistics and self.settings.net.startswith("resnet")
        if not untrained and not asked:
            return checkpoint
        state = f"{checkpoint.path} has untrained batch-norm statistics, as the legacy script left them"
        if self.settings.records.is_file():
            images = images if isinstance(images, Records) else self._records()
        elif images is None or len(images) < self.settings.batch_size:
            raise Failure(
                f"{state if untrained else '--estimate_statistics needs data'}. Name records to estimate them from "
                f"with --tfrecord_filename; there is no {self.settings.records}."
            )
        note(f"{state + '; ' if untrained else ''}estimating batch-norm statistics from {images.name}")
        return statistics.estimate(checkpoint, images, self.settings)

    def evaluate(self, model: Model, evaluation: FaceEvaluation) -> Metrics:
        if evaluation.pairs_file:
            return verification.verify(model, evaluation)
        records = self._records(class_names.for_evaluation(self.settings, model.checkpoint))
        return accuracy(model.hits(records, evaluation.num_examples))

    @staticmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        for name in NETS:
            for classifier in (f"{name}/logits/biases", f"{name}/fc8/biases"):
                if classifier in tensors:
                    return {"net": name, "num_classes": tensors[classifier].size}
        return None

    @staticmethod
    def remarks(tensors: Tensors) -> list[str]:
        remark = "its batch-norm statistics were never trained, and will be estimated from data when it is opened"
        return [remark] if statistics.are_untrained(tensors) else []

    @staticmethod
    def record_decoder(first: Features) -> Decoder | None:
        return data.decoder(2**63) if "image_raw" in first and "label" in first else None

    def _records(self, classes: people.Names = ()) -> Records:
        """The records, with each person's label turned into their place among `classes`."""
        path = existing(self.settings.records, "tfrecord_filename", "make it with `legacy-towers prepare face`.")
        return Records([path], data.decoder(self.settings.num_classes, people.relabelling(path, classes)))
