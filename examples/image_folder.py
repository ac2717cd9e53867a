"""A classifier for a folder of labelled images, with validation, evaluate, predict and export.

python examples/image_folder.py --data_dir=photos --train_dir=run --validate_every=50 --keep_best --patience=3
python examples/image_folder.py evaluate --checkpoint=run/best --per_class --mistakes=mistakes.csv
python examples/image_folder.py predict new.png --checkpoint=run/best
python examples/image_folder.py export model.onnx --checkpoint=run/best --format=onnx
"""

from dataclasses import dataclass

import tensorflow.compat.v1 as tf
import tf_slim as slim

import legacy_towers as lt


@dataclass(frozen=True, kw_only=True)
class Flags(lt.ScriptFlags):
    data_dir: str = lt.flag("photos", "It holds a folder of images for each class.", path=True)
    size: int = lt.flag(32, "The height and width that images are resized to.", at_least=8)


def net(images: tf.Tensor, classes: int, *, is_training: bool) -> tf.Tensor:
    x = images
    norm = {"decay": 0.9, "is_training": is_training}
    for layer, channels in enumerate([16, 32, 64]):
        x = slim.conv2d(x, channels, 3, normalizer_fn=slim.batch_norm, normalizer_params=norm, scope=f"conv{layer}")
        x = slim.max_pool2d(x, 2)
    return slim.fully_connected(tf.reduce_mean(x, [1, 2]), classes, activation_fn=None, scope="logits")


def describe(flags: Flags) -> lt.Inference:
    _, held_out = photos(flags)
    return lt.Inference(
        lambda images: net(images, len(held_out.classes), is_training=False),
        preprocess=held_out.preprocess,
        classes=held_out.classes,
        validation=held_out,
    )


def photos(flags: Flags) -> tuple[lt.ImageFolder, lt.ImageFolder]:
    def resize(rgb: tf.Tensor) -> tf.Tensor:
        return tf.image.resize_area(rgb[None], [flags.size, flags.size])[0] / 255

    return lt.ImageFolder(flags.data_dir, resize).split(0.2)


def main(flags: Flags) -> None:
    training, _ = photos(flags)

    def tower_loss(tower: lt.Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        images, labels = batch
        tf.summary.image("inputs", images)
        return tf.losses.sparse_softmax_cross_entropy(labels, net(images, len(training.classes), is_training=True))

    lt.TowerTrainer(
        tower_loss,
        lambda _step: tf.train.AdamOptimizer(0.003),
        lt.example_inputs(training, batch_size=flags.batch_size),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size)],
        inference=describe(flags),
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, Flags, inference=describe, batch_size=32, max_steps=1000)
