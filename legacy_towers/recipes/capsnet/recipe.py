"""Training and scoring CapsNet."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ...checkpoints.policy import CheckpointPolicy
from ...checkpoints.read import Checkpoint
from ...console import note, say
from ...inference.description import Inference, InferenceWithLoss, Outputs
from ...inference.net import highest_score
from ...inference.report import say_metrics
from ...inputs.batches import example_inputs
from ...inputs.examples import Examples
from ...towers.tower import Tower
from ...training.hooks import Hook, Run, Step
from ...verify.bridge import Bridge
from ..base import Recipe, Tensors
from ..flag_values import FlagValues
from ..layers import show_images
from ..loading import load_model
from . import SPEC, data, net, prepare, user_model
from .settings import IDLE_FLAGS, Settings


class LegacyReport(Hook):
    def after_step(self, run: Run, step: Step) -> None:
        say(f"{step.seconds:.12g} {step.number}")
        if run.summary_is_due(step.number):
            last = len(step.tower_losses) - 1
            run.write_summary(step.number, {f"tower__{last}/add_1_1": step.tower_losses[last]})


def _reconstruction(capsules: tf.Tensor, settings: Settings) -> tf.Tensor:
    """From the longest capsule."""
    chosen = tf.one_hot(tf.argmax(net.scores(capsules), -1), capsules.shape[1])
    longest = tf.reduce_sum(capsules * chosen[..., None], 1)
    return tf.reshape(net.reconstruct(longest, settings), [-1, *settings.image_shape])


class CapsNet(Recipe[Settings]):
    spec = SPEC
    checkpoint_policy = CheckpointPolicy(
        step_dtype=np.float32, stacks={net.ROUTING_SCOPE: net.ROUTING_SCOPE + "_"}, tower_scope="tower__{}"
    )
    built_in_flags = ("variant",)
    bridge = Bridge(
        size_flags=lambda towers, batch: {"num_gpu": towers, "batch_size_per_gpu": batch},
        repaired={
            "The step is counted in int64, not in float32.": "",
            "The images are not embedded in the graph.": "",
            "Every tower is checked for NaN, before the update.": "",
        },
    )
    prepare = staticmethod(prepare.prepare)

    @property
    def run_folder(self) -> Path:
        return Path(self.settings.logdir)

    @classmethod
    def launch(cls, values: FlagValues) -> None:
        if values.settings(Settings).trains:
            recipe = cls.to_train(values)
            recipe._note_ignored_flags(values.given)
            recipe.train_or_verify()
        else:
            recipe, trained = load_model(cls, values)
            recipe._note_ignored_flags(values.given)
            say_metrics(trained.score(None).metrics)

    def train(self) -> None:
        # The classes become a setting, so that the run keeps their order whatever happens to the folders.
        recorded = self.resumed_run().run.get("flags", {}).get("class_names", ())
        names = self.settings.class_names or tuple(recorded) or data.class_names(self.settings)
        self.settings = replace(self.settings, class_names=names)

        settings = self.settings
        examples = data.examples(settings, "train")
        examples_per_step = settings.batch_size_per_gpu * self.total_towers(settings.num_gpu)
        steps_per_epoch = max(len(examples) // examples_per_step, 1)
        if settings.variant == "legacy" and not self.user_code:
            note("this is the legacy script's net, which learns badly; --variant=paper trains the paper's")

        self.trainer(
            self.tower_loss,
            lambda _step: tf.train.AdamOptimizer(settings.learning_rate),
            example_inputs(examples, batch_size=settings.batch_size_per_gpu, readers=settings.thread_per_gpu),
            num_towers=settings.num_gpu,
            learning_rate=lambda _step: settings.learning_rate,
            hooks=[LegacyReport()],
            checkpoint_policy=replace(self.policy, checkpoint_every=steps_per_epoch, max_checkpoints=settings.epoch),
        ).train(settings.max_steps or settings.epoch * steps_per_epoch)

    def tower_loss(self, tower: Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        images, labels = batch
        show_images("inputs", images)
        if self.user_code:
            return user_model.loss(self.user_code, images, labels, self.settings)
        capsules = net.class_capsules(images, self.settings, dtype=tower.dtype)
        loss = net.loss(capsules, images, labels, self.settings)
        show_images("reconstructions", 255 * _reconstruction(capsules, self.settings))
        return loss

    def inference(self) -> Inference:
        settings = self.settings
        return InferenceWithLoss(
            self._outputs,
            preprocess=lambda rgb: data.preprocess(rgb, settings),
            classes=settings.class_names,
            decode=self._decode,
            validation=lambda: data.examples(settings, "t10k"),
            loss=self._margin_loss,
            batch_size=settings.batch_size_per_gpu,
            fixed_batch=self.user_code is not None,
        )

    def _margin_loss(self, outputs: Outputs, labels: tf.Tensor) -> tf.Tensor:
        """Without the reconstruction's loss, for which the net would have to be told the label."""
        lengths = outputs["scores"]
        return tf.reduce_mean(net.margin_losses(lengths, tf.one_hot(labels, lengths.shape[-1]), self.settings))

    def _decode(self, outputs: Outputs) -> Outputs:
        scores = outputs.pop("scores")
        return outputs | highest_score(scores, self.settings.class_names)

    def _outputs(self, images: tf.Tensor) -> Outputs:
        if self.user_code:
            return {"scores": user_model.scores(self.user_code, images, self.settings)}
        capsules = net.class_capsules(images, self.settings)
        return {"scores": net.scores(capsules), "reconstruction": _reconstruction(capsules, self.settings)}

    def may_ignore(self, name: str) -> bool:
        return bool(self.user_code) and "/Decoder/" in name

    def ready_to_infer(self, checkpoint: Checkpoint, images: Examples | None) -> Checkpoint:
        if self.settings.variant == "legacy":
            note(
                "in the legacy net a prediction depends on the rest of its batch; batches should be of "
                f"the training size, --batch_size_per_gpu={self.settings.batch_size_per_gpu}"
            )
        return checkpoint

    @staticmethod
    def recognise(tensors: Tensors) -> dict[str, Any] | None:
        if "PrimaryCaps_layer/weights" not in tensors:
            return None
        sizes = {}
        if "Conv1_layer/weights" in tensors:
            sizes["image_channels"] = tensors["Conv1_layer/weights"].shape[-2]
        if f"{net.ROUTING_SCOPE}/weights" in tensors:
            sizes["num_classes"] = tensors[f"{net.ROUTING_SCOPE}/weights"].shape[-1] // net.CLASS_SIZE
        unusual = {name: size for name, size in sizes.items() if size != getattr(Settings, name)}
        return {"variant": "legacy" if f"{net.ROUTING_SCOPE}/biases" in tensors else "paper", **unusual}

    @staticmethod
    def fits_idx(values: np.ndarray) -> bool:
        are_labels = values.ndim == 1 and values.max(initial=0) < Settings.num_classes
        return are_labels or values.shape[1:] == Settings().image_shape

    def _note_ignored_flags(self, given: Collection[str]) -> None:
        settings = self.settings
        if "batch_size" in given and settings.batch_size != settings.batch_size_per_gpu:
            note(f"--batch_size is ignored; each tower takes --batch_size_per_gpu={settings.batch_size_per_gpu}")
        if self.user_code:
            return  # it may read any of the others

        ignored = set(IDLE_FLAGS) - {"batch_size"}
        if settings.variant == "legacy":
            ignored.add("regularization_scale")
        for name in sorted(ignored.intersection(given)):
            note(f"--{name} has no effect in this script")


RECIPE = CapsNet
