"""What ours is timed beside: python -m benchmarks.peers PEER WORKLOAD PRECISION

Each trains on one batch in memory until it is killed. Like ours, it adds a line to PEER/metrics.jsonl per step.
"""

import json
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from legacy_towers import runtime

from .timing import ENDLESS
from .workloads import WORKLOADS, Workload


def _record(loss: float) -> None:
    with Path(sys.argv[1], "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"loss": float(loss)}) + "\n")


def pytorch(workload: Workload, precision: str) -> None:
    import torch

    from . import torch_nets

    weights = torch_nets.load(dict(np.load("weights.npz")))
    loss_of = getattr(torch_nets, workload.model)(weights)
    parameters = list(weights.values())

    images, labels = map(torch.from_numpy, np.load("batch.npz").values())
    towers = list(zip(images.chunk(workload.towers), labels.chunk(workload.towers)))

    # Face trains with plain SGD and keeps moving averages. The others use Adam.
    with_ema = workload.model == "face"
    averages = [parameter.detach().clone() for parameter in parameters if with_ema]
    rate = {"face": 1e-2, "capsnet": 1e-3}.get(workload.model, 1e-4)
    optimizer_type = torch.optim.SGD if with_ema else torch.optim.Adam
    optimizer = optimizer_type(parameters, rate, fused=True)

    while True:
        optimizer.zero_grad()
        total = 0.0
        for batch in towers:
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                loss = loss_of(*batch) / workload.towers
            loss.backward()
            total += loss.item()
        optimizer.step()
        if with_ema:
            with torch.no_grad():
                torch._foreach_lerp_(averages, parameters, 1e-4)
        _record(total)


def keras_mirrored(workload: Workload, precision: str) -> None:
    runtime.start_tensorflow()
    import keras
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * workload.towers)
    images, labels = np.load("batch.npz").values()
    with tf.distribute.MirroredStrategy([f"CPU:{n}" for n in range(workload.towers)]).scope():
        layers = [keras.Input((48, 128, 1))]
        for _ in range(4):
            layers += [keras.layers.Conv2D(64, 3, padding="same"), keras.layers.MaxPool2D(), keras.layers.ReLU()]
        layers += [keras.layers.Flatten(), keras.layers.Dense(1024, "relu"), keras.layers.Dense(5 * 59)]
        model = keras.Sequential([*layers, keras.layers.Reshape((5, 59))])
        model.set_weights(list(np.load("weights.npz").values()))
        model.compile(keras.optimizers.Adam(1e-4), keras.losses.CategoricalCrossentropy(from_logits=True))

    pixels = np.float32(images[..., None] / 255 - 0.5)
    batches = tf.data.Dataset.from_tensors((pixels, np.float32(labels))).repeat()
    report = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: _record(logs["loss"]))
    model.fit(batches, steps_per_epoch=ENDLESS, callbacks=[report], verbose=0)


def bare_loop(workload: Workload, precision: str) -> None:
    """Our own graph, with no reading, hooks, summaries or saves."""
    runtime.start_tensorflow()
    import tensorflow as tf

    from legacy_towers import TowerTrainer
    from legacy_towers.recipes import recipe_of
    from legacy_towers.training.loop import Loop

    def run_bare(loop: Loop, _max_steps: int) -> None:
        while True:
            _record(loop.session.run_untracked(loop.step.fetches)["losses"]["loss"].mean())

    def trainer(
        tower_loss: Any, optimizer: Any, _inputs: Any, hooks: Any, checkpoint_policy: Any = None, **more: Any
    ) -> TowerTrainer:
        batch = tuple(np.load("batch.npz").values())
        in_memory = tf.data.Dataset.from_tensors(batch).repeat()
        return TowerTrainer(tower_loss, optimizer, in_memory, train_dir="bare", options=recipe.settings, **more)

    kind = recipe_of(workload.model)
    recipe: Any = kind(kind.settings_type(**workload.flags(), precision=precision, restore=False))
    recipe.trainer = trainer
    with mock.patch.object(Loop, "train", run_bare):
        recipe.train()


def matrix_product(workload: Workload, precision: str) -> None:
    runtime.start_tensorflow()
    import tensorflow as tf

    matrix = tf.cast(tf.random.normal([2048, 2048]), precision)
    while True:
        _record((matrix @ matrix)[0, 0])


if __name__ == "__main__":
    peer, name, precision = sys.argv[1:]
    Path(peer).mkdir()
    globals()[peer](WORKLOADS[name], precision)
