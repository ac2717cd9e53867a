"""A GAN with two optimizers: three steps for the critic, then one for the generator.

python examples/gan.py --num_gpus=2 --train_dir=runs/gan
"""

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt

CENTRE = (2.0, -1.0)


def real_points(count: int) -> np.ndarray:
    """Stand-in data: a small cloud of points, far from where the generator starts."""
    return np.random.RandomState(0).normal(CENTRE, 0.3, (count, 2)).astype(np.float32)


def generator(noise: tf.Tensor) -> tf.Tensor:
    with tf.variable_scope("generator"):
        hidden = slim.fully_connected(noise, 16, scope="hidden")
        return slim.fully_connected(hidden, 2, activation_fn=None, scope="points")


def critic(points: tf.Tensor) -> tf.Tensor:
    with tf.variable_scope("critic", reuse=tf.AUTO_REUSE):
        hidden = slim.fully_connected(points, 32, scope="hidden")
        return slim.fully_connected(hidden, 1, activation_fn=None, scope="logit")


def tower_loss(tower: lt.Tower, real: tf.Tensor) -> dict[str, tf.Tensor]:
    noise = tf.random_normal([real.shape[0], 4])  # a plain random op: new at each step, in each tower
    tower.outputs["noise"] = noise
    fake = generator(noise)
    fake_logits = critic(fake)
    return {
        "critic": tf.reduce_mean(tf.nn.softplus(-critic(real)) + tf.nn.softplus(fake_logits)),
        "generator": tf.reduce_mean(tf.nn.softplus(-fake_logits)),
        "distance": tf.norm(tf.reduce_mean(fake, 0) - CENTRE),  # no update minimises it; it is only reported
    }


def adam(_global_step: tf.Tensor) -> tf.train.Optimizer:
    return tf.train.AdamOptimizer(5e-3, beta1=0.5)


UPDATES = [
    lt.Update(adam, loss="critic", scopes=["critic"], when=lambda step: step % 4 < 3),
    lt.Update(adam, loss="generator", scopes=["generator"], when=lambda step: step % 4 == 3),
]
LINE = "step {step}: critic {losses[critic]:.3f}, generator {losses[generator]:.3f}, distance {losses[distance]:.2f}"


def main(flags: lt.ScriptFlags) -> None:
    lt.TowerTrainer(
        tower_loss,
        UPDATES,
        lt.example_inputs(real_points(2000), batch_size=flags.batch_size),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size, every=100, line=LINE)],
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, batch_size=32, max_steps=800)
