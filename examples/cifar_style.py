"""A CIFAR-style tower script: weight decay, loss collections, batch norm, dropout and EMA.

python examples/cifar_style.py --num_gpus=2 --train_dir=runs/cifar
"""

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt


def stripes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Stand-in data: noisy 32 x 32 colour images of stripes, at one of ten angles."""
    random = np.random.RandomState(0)
    labels = random.randint(10, size=count)
    angle, (y, x) = labels[:, None, None] * np.pi / 10, np.mgrid[:32, :32]
    waves = np.sin(x * np.cos(angle) + y * np.sin(angle) + random.uniform(0, 7, (count, 1, 1)))
    return (waves[..., None] + random.normal(0, 1, (count, 32, 32, 3))).astype(np.float32), labels


def tower_loss(tower: lt.Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
    images, labels = batch
    with slim.arg_scope(
        [slim.conv2d],
        normalizer_fn=slim.batch_norm,
        normalizer_params={"decay": 0.9},
        weights_regularizer=slim.l2_regularizer(1e-4),
    ):
        x = slim.max_pool2d(slim.conv2d(tf.cast(images, tower.dtype), 16, 5, scope="conv1"), 2)
        x = slim.conv2d(x, 32, 3, stride=2, scope="conv2")
    x = tower.dropout(tf.cast(tf.reduce_mean(x, [1, 2]), tf.float32), 0.9)
    weights = tf.get_variable("softmax/weights", [32, 10])
    tf.add_to_collection("losses", 0.004 * tf.nn.l2_loss(weights))
    tf.losses.sparse_softmax_cross_entropy(labels, tf.matmul(x, weights))
    total = tf.losses.get_total_loss()
    tf.summary.scalar("total_loss", total)
    return total


def learning_rate(global_step: tf.Tensor) -> tf.Tensor:
    return tf.train.exponential_decay(0.1, global_step, 100, 0.1, staircase=True)


def main(flags: lt.ScriptFlags) -> None:
    lt.TowerTrainer(
        tower_loss,
        lambda global_step: tf.train.MomentumOptimizer(learning_rate(global_step), 0.9),
        lt.array_inputs(*stripes(2000), batch_size=flags.batch_size),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        learning_rate=learning_rate,
        ema_decay=0.999,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size)],
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, batch_size=16, max_steps=150)
