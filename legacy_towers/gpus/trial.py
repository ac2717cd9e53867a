"""A short training run on made-up images. Each has a process of its own, since a bad driver can crash or hang it."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim
from tf_slim.nets import resnet_v1

from ..errors import Failure
from ..inputs.order import Share
from ..options import Options
from ..towers.step import TrainingSpec
from ..towers.tower import Tower
from ..towers.updates import Update
from ..training.hooks import Hook, Run, Step
from ..training.trainer import TowerTrainer

_CLASSES = 1000
_TIMEOUT_SECONDS = 900  # the driver may have to compile TensorFlow's kernels for a new card
_CHILD = (
    "from legacy_towers import runtime; runtime.start_tensorflow(); from legacy_towers.gpus.trial import main; main()"
)


@dataclass(frozen=True)
class Trial:
    """Trains ResNet-50 on 32 images per tower if it is `large`, and else a ResNet of two units on 4 small ones."""

    towers: int
    variable_update: str = "shared"
    logical_devices: int = 0
    large: bool = False
    steps: int = 10

    @property
    def batch_size(self) -> int:
        return 32 if self.large else 4

    @property
    def step(self) -> TrainingSpec:
        options = Options(variable_update=self.variable_update, logical_devices=self.logical_devices, summary_every=0)
        update = Update(lambda _step: tf.train.MomentumOptimizer(1e-3, 0.9))
        return TrainingSpec(self._tower_loss, [update], None, None, "tower_{}", options)

    def inputs(self, share: Share) -> tf.data.Dataset:
        """One batch again and again, so that reading costs nothing."""
        count = share.local_towers * self.batch_size
        size = 224 if self.large else 32
        random = np.random.default_rng(0)
        images = random.integers(256, size=(count, size, size, 3), dtype=np.uint8)
        return tf.data.Dataset.from_tensors((images, random.integers(_CLASSES, size=count))).repeat()

    def run(self) -> list[dict[str, Any]]:
        """Each step's `tower_losses` and `seconds`."""
        environment = {name: value for name, value in os.environ.items() if name != "TF_CONFIG"}
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", _CHILD, json.dumps(asdict(self)), folder]
            try:
                child = subprocess.run(command, env=environment, capture_output=True, timeout=_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                raise Failure(f"it did not end within {_TIMEOUT_SECONDS} seconds") from None
            if child.returncode:
                last_lines = child.stderr.decode(errors="replace").strip()[-1500:]
                raise Failure(f"it ended with exit status {child.returncode}:\n{last_lines}")
            return json.loads(Path(folder, "steps.json").read_text())

    def _tower_loss(self, _tower: Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        images, labels = batch
        scaled = tf.cast(images, tf.float32) / 255
        with slim.arg_scope(resnet_v1.resnet_arg_scope()):
            if self.large:
                logits, _ = resnet_v1.resnet_v1_50(scaled, _CLASSES)
            else:
                block = resnet_v1.resnet_v1_block("block", base_depth=64, num_units=2, stride=2)
                logits, _ = resnet_v1.resnet_v1(scaled, [block], _CLASSES, scope="resnet")
        logits = tf.reshape(logits, [-1, _CLASSES])
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))


class _Record(Hook):
    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []

    def after_step(self, run: Run, step: Step) -> None:
        self.steps.append({"tower_losses": step.tower_losses, "seconds": step.seconds})


def main() -> None:
    """The trial's own process."""
    _, fields, folder = sys.argv
    trial = Trial(**json.loads(fields))
    step = trial.step
    record = _Record()
    TowerTrainer(
        step.tower_loss,
        step.updates,
        trial.inputs,
        train_dir=Path(folder, "run"),
        num_towers=trial.towers,
        options=step.options,
        hooks=[record],
    ).train(trial.steps)
    Path(folder, "steps.json").write_text(json.dumps(record.steps))
