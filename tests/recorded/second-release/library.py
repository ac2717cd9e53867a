"""The second release's other names, used without a command line. It must keep working as it is, so never edit it."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

import legacy_towers as lt

OLD_NET = """
import tensorflow as tf

def net(x):
    hidden = tf.contrib.layers.fully_connected(x, 7 / 2, tf.tanh, scope="body")
    return tf.contrib.layers.fully_connected(hidden, 1, None, scope="head")
"""
Path("old_net.py").write_text(OLD_NET)
sys.path.insert(0, ".")
with lt.tf1_imports(python2=True):
    import old_net

ROWS = np.random.RandomState(0).rand(24, 3).astype("f4")
OPTIONS = replace(lt.Options(cpu_forms=False), seed=3)


class Rows(lt.Examples):
    name = "the rows"
    fingerprint = "1"

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        if index == 5:
            raise lt.UnusableExample("it is the sixth")
        return (ROWS[index],)


INPUTS = {
    "examples": lambda: lt.example_inputs(Rows(), batch_size=2, shuffle_block=2, readers=1),
    "traced": lambda: lt.example_inputs(
        list(ROWS), batch_size=2, parse=lambda row, seed: (row + tf.random.stateless_uniform([3], seed),)
    ),
    "python": lambda: lt.example_inputs(list(ROWS), batch_size=2, parse=lambda row, _seed: (np.sort(row),)),
    "padded": lambda: lt.example_inputs(
        [(row[: 3 - n % 5 // 4],) for n, row in enumerate(ROWS)], batch_size=2, padding=1
    ),
    "generator": lambda: lt.generator_inputs(lambda: ((rows,) for rows in ROWS.reshape(6, 4, 3))),
}


def tower_loss(tower, batch):
    x = tf.placeholder(tf.float32, [None, 3])
    y = old_net.net(x)
    tower.feed({x: batch[0]})
    return {"fit": tf.reduce_mean(tf.square(y - 1)), "size": tf.reduce_mean(tf.abs(y))}


def rate(_step):
    return tf.get_variable("rate", initializer=0.2, trainable=False)


def by_hand(_step):
    return lambda gradients: [variable.assign_sub(0.1 * gradient) for gradient, variable in gradients]


def clipped(gradients):
    return [(tf.clip_by_value(gradient, -0.5, 0.5), variable) for gradient, variable in gradients]


class Steer(lt.Hook):
    def after_step(self, run, step):
        print(step.number, f"{step.losses['fit']:.4f} {step.losses['size']:.4f} {step.learning_rate:.4f}")
        run.assign("rate", step.learning_rate / 2)
        if step.number == 0:
            run.request_save()
        if step.number == 4:
            run.request_stop()


def migrate(checkpoint: lt.Checkpoint):
    print("migrating", checkpoint.step, checkpoint.step_variable, "Body/weights" in checkpoint.tensors)
    return checkpoint


def train(name, steps):
    policy = lt.CheckpointPolicy(prefix="net", step_variable="iteration", renames={"body/": "Body/"}, migrate=migrate)
    lt.TowerTrainer(
        tower_loss,
        [
            lt.Update(lambda step: tf.train.MomentumOptimizer(rate(step), 0.5), loss="fit", transform=clipped),
            lt.Update(by_hand, loss="size", scopes=["head"], when=lambda step: step % 2, reduction="sum"),
        ],
        INPUTS[name](),
        train_dir=name,
        num_towers=2,
        learning_rate=rate,
        ema_decay=lt.Ema(0.9, warm_up=False),
        options=OPTIONS,
        hooks=[Steer()],
        checkpoint_policy=policy,
        bridge=lt.Bridge(inputs=lambda batch: batch),
    ).train(steps)
    print(*sorted(path.stem for path in Path(name).glob("*.index")))


cluster = lt.find_cluster(OPTIONS)
print(cluster.size, cluster.index, cluster.is_chief, OPTIONS.cpu_forms)
for name in INPUTS:
    train(name, 2)
train("examples", 9)

rows = lt.Inference(
    lambda x: {"y": old_net.net(x)},
    input_spec=tf.TensorSpec([3], tf.float32),
    checkpoint_policy=lt.CheckpointPolicy(step_variable="iteration", renames={"body/": "Body/"}),
)
with lt.load("examples", rows, ema=True) as model:
    print(*model.outputs, *(f"{y:.4f}" for y in model.predict(ROWS[:3])["y"].ravel()))
