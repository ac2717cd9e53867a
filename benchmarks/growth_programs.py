"""What growth.py measures, each in a process of its own. They are written as a user would write them."""

import re
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import legacy_towers as lt

_FLOATS_PER_MEGABYTE = 2**18
_STATE_VARIABLES = 4


def serve(folder: str, image_file: str, rounds: int) -> list[list[float]]:
    """The seconds that an export takes in plain TensorFlow, on one image and on two in turn."""
    model = tf.saved_model.load(folder)
    predict = model.signatures["serving_default"]
    image = Path(image_file).read_bytes()

    seconds: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(1 + 3 * rounds):
        for count, times in seconds.items():
            images = tf.constant([image] * count)
            began = time.perf_counter()
            predict(images)
            times.append(time.perf_counter() - began)
    return [times[1:] for times in seconds.values()]


def write_checkpoints(folder: str, count: int) -> float:
    return _train(folder, count, checkpoint_every=1, max_checkpoints=0)


def start_afresh(folder: str) -> float:
    _warm_up(folder)
    return _train(folder, 1, restore=False)


def huge_batch(folder: str, batch_size: int) -> float:
    _warm_up(folder)
    return _train(folder, 1, batch_size=batch_size)


def large_state(folder: str, megabytes: int, steps: int) -> float:
    """The peak megabytes of this process. getrusage would count its parent's too."""
    _train(folder, steps, megabytes=megabytes)
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def _warm_up(folder: str) -> None:
    """A process's first run imports much, which would hide the growth."""
    _train(f"{folder}_warm_up", 1)


def _train(folder: str, steps: int, *, batch_size: int = 4, megabytes: int = 0, **options: Any) -> float:
    """The seconds to fit one weight to 64 numbers. The extra state is not trained, so it has no gradients."""
    state_size = max(megabytes * _FLOATS_PER_MEGABYTE // _STATE_VARIABLES, 1)

    def tower_loss(tower: lt.Tower, batch: tuple[tf.Tensor]) -> tf.Tensor:
        for number in range(_STATE_VARIABLES):
            tf.compat.v1.get_variable(f"state_{number}", [state_size], trainable=False)
        weight = tf.compat.v1.get_variable("weight", [])
        return tf.reduce_mean(tf.square(batch[0] - weight))

    began = time.perf_counter()
    lt.TowerTrainer(
        tower_loss,
        lambda step: tf.compat.v1.train.GradientDescentOptimizer(0.1),
        lt.array_inputs(np.arange(64, dtype=np.float32), batch_size=batch_size),
        train_dir=folder,
        options=lt.Options(**options),
    ).train(steps)
    return time.perf_counter() - began
