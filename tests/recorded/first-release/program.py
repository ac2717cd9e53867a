"""A program that uses every public name of the first release. It must keep working as it is, so never edit it."""

import sys
from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

import legacy_towers as lt


@dataclass(frozen=True, kw_only=True)
class Flags(lt.ScriptFlags):
    source: str = lt.flag("arrays", "Where the data comes from.", choices=("arrays", "records", "function", "dataset"))


def make_inputs(flags):
    x = np.random.RandomState(0).rand(24, 3).astype("f4")
    if flags.source == "arrays":
        return lt.array_inputs(x, batch_size=flags.batch_size)
    if flags.source == "dataset":
        return tf.compat.v2.data.Dataset.from_tensor_slices((x,)).batch(flags.num_gpus * flags.batch_size)
    if flags.source == "records":
        with tf.io.TFRecordWriter("x.tfrecord") as writer:
            for row in x:
                writer.write(row.tobytes())
        return lt.record_inputs("x.tfrecord", lambda raw: (tf.io.decode_raw(raw, tf.float32),), batch_size=2)

    def inputs(share: lt.Share):
        rows = [x[share.positions(step, flags.batch_size) % len(x)] for step in range(share.first_step, 99)]
        return tf.data.Dataset.from_tensor_slices((np.array(rows),))

    return inputs


def tower_loss(tower: lt.Tower, batch):
    x = tf.cast(tf.reshape(batch[0], [-1, 3]), tower.dtype)
    noisy = tower.dropout(x, 0.8) + 0.1 * tf.random.stateless_normal(tf.shape(x), tower.seed())
    tower.outputs["y"] = noisy @ tf.get_variable("w", [3, 1])
    return tf.reduce_mean(tf.square(tower.outputs["y"] - 1)) + 1e-3 * tf.cast(tower.step + tower.index, tf.float32)


class Watch(lt.Hook):
    def build(self, graph):
        ((mean, _),) = lt.average_gradients([graph.gradients, graph.gradients])
        self.wanted = {"y": graph.towers[0].outputs["y"], "gradient": mean}

    def begin(self, run):
        print("begin", run.first_step, bool(run.resumed_from), isinstance(run.session, tf.Session))

    def fetches(self, run, number):
        return self.wanted if run.summary_is_due(number) else ()

    def after_step(self, run, step):
        if step.fetched:
            run.write_summary(step.number, {"seconds": step.seconds}, step.fetched)
        print("step", step.number, f"{step.loss:.4f} {step.tower_losses[1]:.4f} {step.learning_rate:.4f}")

    def before_save(self, run, step):
        print("save", step.number)

    def end(self, run):
        print("end")


def main(flags):
    lt.TowerTrainer(
        tower_loss,
        lambda step: tf.train.AdamOptimizer(0.1),
        make_inputs(flags),
        train_dir=flags.train_dir,
        num_towers=flags.num_gpus,
        learning_rate=lambda step: 0.1,
        ema_decay=0.9,
        options=flags,
        hooks=[Watch(), lt.PrintProgress(flags.batch_size, every=4, line="progress {step} {loss:.3f}")],
    ).train(flags.max_steps)
    print(lt.compare_curves(flags.train_dir, flags.train_dir, method="steps").same)
    try:
        lt.Options(seed=-1)
    except lt.Failure as failure:
        print(isinstance(failure, ValueError), file=sys.stdout)


lt.run_script(main, Flags, num_gpus=2, batch_size=2, summary_every=2)
