"""An image net whose class makes its own placeholders, trained on examples that are each augmented afresh.

python examples/feed_style.py --num_gpus=2 --train_dir=runs/feed
"""

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt

SIZE = 12


class Net:
    """Written for `feed_dict`, and not changed for the trainer."""

    def __init__(self) -> None:
        self.images = tf.placeholder(tf.float32, [None, SIZE, SIZE, 1], "images")
        self.labels = tf.placeholder(tf.int32, [None], "labels")
        self.keep_prob = tf.placeholder(tf.float32, [], "keep_prob")
        features = tf.reduce_mean(slim.conv2d(self.images, 16, 5, scope="conv"), [1, 2])
        self.features = tf.nn.dropout(features, rate=1 - self.keep_prob)
        logits = slim.fully_connected(self.features, 3, activation_fn=None, scope="logits")
        self.loss = tf.losses.sparse_softmax_cross_entropy(self.labels, logits)


def pictures(count: int) -> list[tuple[np.ndarray, int]]:
    """Stand-in data: noisy 16 x 16 images of rows, columns or checks."""
    random = np.random.RandomState(0)
    y, x = np.mgrid[:16, :16, :1][:2]
    patterns = [y % 2, x % 2, (x + y) % 2]
    labels = random.randint(3, size=count).tolist()
    return [(random.normal(patterns[label], 0.5).astype(np.float32), label) for label in labels]


def augment(example: tuple[tf.Tensor, tf.Tensor], _seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Plain random ops: each example gets draws of its own, and the same ones in a resumed run."""
    image, label = example
    image = tf.image.random_crop(image, [SIZE, SIZE, 1])
    return tf.image.random_flip_left_right(image), label


def tower_loss(tower: lt.Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
    images, labels = batch
    net = Net()
    tower.feed({net.images: images, net.labels: labels, net.keep_prob: 0.9})
    tower.outputs.update(images=images, features=net.features)
    return net.loss


def main(flags: lt.ScriptFlags) -> None:
    lt.TowerTrainer(
        tower_loss,
        lambda _global_step: tf.train.AdamOptimizer(0.02),
        lt.example_inputs(pictures(600), batch_size=flags.batch_size, parse=augment),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size)],
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, batch_size=16, max_steps=80)
