"""Training and scoring the face nets."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints.policy import CheckpointPolicy
from ...checkpoints.read import Checkpoint
from ...console import note, warn
from ...distributed.cluster import find_cluster
from ...errors import Failure, UsageError
from ...inference.description import Inference, InferenceWithLoss, Metrics, Outputs
from ...inference.evaluation import Evaluation
from ...inference.net import highest_score
from ...inference.trained import Trained
from ...inputs.batches import example_inputs
from ...inputs.examples import Examples
from ...inputs.records import Decoder, Features, Records
from ...towers.tower import Tower
from ...training.hooks import PrintProgress
from ...verify.bridge import Bridge
from ..base import Recipe, Tensors, existing
from ..layers import show_images
from . import SPEC, align, class_names, data, net, prepare, report, statistics, verification
from .settings import NETS, FaceEvaluation, Settings

_ANY_LABEL = 2**63


def _cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))


class Face(Recipe[Settings]):
    spec = SPEC
    checkpoint_policy = CheckpointPolicy(step_dtype=np.float32, hourly=True)
    net_library = "slim"
    bridge = Bridge(
        size_flags=lambda towers, batch: {"num_gpus": towers, "batch_size": batch},
        repaired={
            "Batch norm's moving statistics are updated, which the old step never did.": r"/moving_(mean|variance)$",
            "The step is counted in int64, not in float32.": "",
            "Every tower is checked for NaN, before the update.": "",
        },
    )
    prepare = staticmethod(prepare.prepare)

    @property
    def run_folder(self) -> Path:
        return Path(self.settings.train_dir or f"train_data/{self.settings.dataset}_{self.settings.net}")

    @property
    def prefix(self) -> Path:
        return self.run_folder / f"{self.settings.net}.ckpt"

    def train(self) -> None:
        # The names become a setting, so that the run keeps them whatever happens to the records.
        resumed = self.resumed_run()
        if resumed.ignored:
            warn(resumed.remark)
        names = class_names.for_training(self.settings, resumed.run)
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
        show_images("inputs", images[:, ::2, ::2, ::-1])
        logits = net.build(
            images,
            self.settings,
            batch_statistics=True,
            dtype=tower.dtype,
            dropout=lambda x: tower.dropout(x, self.settings.dropout_keep_prob),
        )["logits"]
        cross_entropy = _cross_entropy(logits, labels)
        tower.outputs["cross_entropy"] = cross_entropy
        if not self.settings.weight_decay:
            return cross_entropy
        return cross_entropy + tf.losses.get_regularization_loss()

    def inference(self) -> Inference:
        names = class_names.for_prediction(self.settings)
        return InferenceWithLoss(
            self._outputs,
            preprocess=data.preprocess,
            classes=names,
            decode=lambda outputs: highest_score(outputs["scores"], names) | {"features": outputs["features"]},
            validation=self._validation,
            loss=lambda outputs, labels: _cross_entropy(outputs["logits"], labels),
            batch_size=self.settings.batch_size,
            bgr=True,
        )

    def _outputs(self, images: tf.Tensor) -> Outputs:
        layers = net.build(images, self.settings, batch_statistics=False)
        features = verification.features(layers, None)
        return {"logits": layers["logits"], "features": features, "embedding": tf.math.l2_normalize(features, -1)}

    def ready_to_infer(self, checkpoint: Checkpoint, images: Examples | None) -> Checkpoint:
        if not isinstance(images, Records | align.Faces):
            class_names.refuse_borrowed(self.settings, checkpoint.path, self.provenance(checkpoint.path).run)

        untrained = statistics.are_untrained(checkpoint.tensors)
        asked = self.settings.estimate_statistics and self.settings.net.startswith("resnet")
        if not untrained and not asked:
            return checkpoint

        # They are estimated from the records, or else from the images at hand.
        cause = "--estimate_statistics was given"
        if untrained:
            cause = f"{checkpoint.path} has untrained batch-norm statistics, as the legacy script left them"
        if self.settings.records.is_file():
            images = images if isinstance(images, Records) else self._records()
        elif images is None or len(images) < self.settings.batch_size:
            raise Failure(
                f"{cause}. Name records to estimate them from with --tfrecord_filename; "
                f"there is no {self.settings.records}."
            )
        note(f"{cause}; estimating batch-norm statistics from {images.name}")
        return statistics.estimate(checkpoint, images, self.settings)

    def evaluate(self, trained: Trained, scoring: FaceEvaluation) -> Evaluation | Metrics:
        if scoring.pairs_file:
            return verification.verify(self.settings, trained, scoring)

        on_records = self._on_valid_file() if self.settings.valid_file else self
        path = trained.checkpoint.path
        classes = class_names.for_evaluation(on_records.settings, path, self.provenance(path).run)
        named = Face(replace(self.settings, class_names=classes or self.settings.class_names))
        trained = named.trained(trained.checkpoint, ema=trained.ema)
        return trained.score(scoring.num_examples, on_records._records(classes))

    @staticmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        for name in NETS:
            for classifier in (f"{name}/logits/biases", f"{name}/fc8/biases"):
                if classifier in tensors:
                    return {"net": name, "num_classes": tensors[classifier].size}
        return None

    @staticmethod
    def remarks(tensors: Tensors) -> list[str]:
        if not statistics.are_untrained(tensors):
            return []
        return ["its batch-norm statistics were never trained, and will be estimated from data when it is opened"]

    @staticmethod
    def record_decoder(first: Features) -> Decoder | None:
        is_a_face = "image_raw" in first and "label" in first
        return data.decoder(_ANY_LABEL) if is_a_face else None

    def _validation(self) -> Records:
        on_records = self._on_valid_file()
        if self.settings.class_names and not class_names.names_beside(on_records.settings.records):
            warn(f"{self.settings.valid_file} comes without the people's names, so its labels are taken as they are.")
        return on_records._records(self.settings.class_names)

    def _on_valid_file(self) -> "Face":
        if not self.settings.valid_file:
            raise UsageError("validation needs --valid_file: records of other images of the same people.")
        existing(self.settings.valid_file, "valid_file", "make it with `legacy-towers prepare face`.")
        return Face(replace(self.settings, tfrecord_filename=self.settings.valid_file))

    def _records(self, classes: class_names.Names = ()) -> Records:
        """The records, with each person's label turned into their place among `classes`."""
        path = existing(self.settings.records, "tfrecord_filename", "make it with `legacy-towers prepare face`.")
        return Records([path], data.decoder(self.settings.num_classes, class_names.relabelling(path, classes)))


RECIPE = Face
