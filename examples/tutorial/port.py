"""The port of train.py. It keeps shapes.py as it is, and hands the loop to TowerTrainer."""

import tensorflow.compat.v1 as tf

import legacy_towers as lt

with lt.tf1_imports():
    import shapes


def tower_loss(tower, batch):
    images, labels = batch
    return shapes.loss(shapes.inference(images), labels)


def preprocess(rgb):
    grey = tf.image.rgb_to_grayscale(rgb)
    return tf.image.resize(grey, [shapes.SIZE, shapes.SIZE], "area") / 255


def describe(flags):
    return lt.Inference(
        shapes.inference,
        preprocess=preprocess,
        classes=shapes.CLASSES,
        validation=shapes.draw(300, seed=1),
    )


def main(flags):
    images, labels = shapes.draw(2000, seed=0)
    trainer = lt.TowerTrainer(
        tower_loss,
        shapes.optimizer,
        lt.array_inputs(images, labels, batch_size=flags.batch_size),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size, every=50, line="step {step}, loss = {loss:.2f}")],
        inference=describe(flags),
    )
    trainer.train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, inference=describe, num_gpus=2, batch_size=16, max_steps=200, shuffle=False)
