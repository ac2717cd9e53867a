"""A classifier with validation and carried state, as the second release ran it. It must keep working: never edit it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim
from PIL import Image

import legacy_towers as lt


@dataclass(frozen=True, kw_only=True)
class Flags(lt.ScriptFlags):
    width: int = lt.flag(4, "Channels.", at_least=1)
    # Later releases have flags of these names.
    monitor: str = lt.flag("the screen", "The program's own.")
    encoding: str = lt.flag("one-hot", "The program's own.")
    cpu_kernels: int = lt.flag(3, "The program's own.")


def photos():
    random = np.random.RandomState(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        for number in range(10):
            pixels = random.randint(200, size=(8, 8, 3)) + 20 * np.eye(3)[channel]
            Image.fromarray(pixels.astype("u1")).save(f"photos/{name}/{number}.png")
    return lt.ImageFolder("photos", lambda rgb: tf.image.resize(rgb, [4, 4]) / 32 - 3).split(0.3)


def net(images, width):
    features = tf.reduce_mean(slim.conv2d(images, width, 3, scope="conv"), [1, 2])
    return slim.fully_connected(features, 3, activation_fn=None, scope="logits")


def describe(flags):
    _, held_out = photos()
    return lt.Inference(
        lambda images: net(images, flags.width),
        preprocess=held_out.preprocess,
        classes=held_out.classes,
        validation=held_out,
    )


class Report(lt.Hook):
    validations = 0

    def begin(self, run):
        print("begin", run.first_step, self.validations)

    def after_step(self, run, step):
        print("step", step.number, f"{step.loss:.4f}")

    def after_validation(self, run, step, metrics):
        self.validations += 1
        print("accuracy", f"{metrics['accuracy']:.4f}")

    def state_dict(self):
        return {"validations": self.validations}

    def load_state_dict(self, state):
        self.validations = state["validations"]


def main(flags):
    def tower_loss(tower, batch):
        images, labels = batch
        earlier = tower.state("earlier", tf.zeros([flags.batch_size, 3]))
        logits = net(images, flags.width)
        tower.set_state("earlier", earlier / 2 + logits)
        return tf.losses.sparse_softmax_cross_entropy(labels, logits + earlier / 2)

    print(flags.monitor, flags.encoding, flags.cpu_kernels, flags.cpu_forms)
    lt.TowerTrainer(
        tower_loss,
        lambda _step: tf.train.AdamOptimizer(0.03),
        lt.example_inputs(photos()[0], batch_size=flags.batch_size),
        train_dir=flags.train_dir,
        num_towers=flags.num_gpus,
        ema_decay=0.9,
        options=flags,
        hooks=[Report()],
        inference=describe(flags),
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, Flags, inference=describe, num_gpus=2, batch_size=3, validate_every=2, keep_best=True)
