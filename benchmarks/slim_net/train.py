"""The port of a user's training script, around their unedited model file."""

import numpy as np
import tensorflow.compat.v1 as tf

import legacy_towers as lt

with lt.tf1_imports():
    import cifar_vgg


def tower_loss(tower: lt.Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
    images, labels = batch
    logits = cifar_vgg.inference(tf.cast(images, tower.dtype) / 255 - 0.5)
    return cifar_vgg.loss(tf.cast(logits, tf.float32), labels)


def main(flags: lt.ScriptFlags) -> None:
    cifar = np.load("data/cifar.npz")
    lt.TowerTrainer(
        tower_loss,
        lambda _step: tf.train.MomentumOptimizer(0.01, 0.9),
        lt.array_inputs(cifar["images"], cifar["labels"], batch_size=flags.batch_size),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size)],
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main)
