"""An LSTM language model that carries its state from one step to the next. It needs the `layers` extra.

python examples/language_model.py --num_gpus=2 --train_dir=runs/language
"""

import numpy as np
import tensorflow.compat.v1 as tf

import legacy_towers as lt

WORDS = 8
STEPS = 3  # the words of a row in one batch
HIDDEN = 64


def text(rows: int) -> np.ndarray:
    """Stand-in data: each row counts with a stride of its own, so a batch's first word needs the carried state."""
    starts, strides = np.random.RandomState(0).randint(WORDS, size=(2, rows, 1))
    return (starts + strides * np.arange(100 * WORDS * STEPS + 1)) % WORDS


def inputs(share: lt.Share, batch_size: int) -> tf.data.Dataset:
    """Each row goes on where it stopped, so a step's words follow from its number."""
    first_row = share.first_tower * batch_size
    streams = text(share.total_towers * batch_size)[first_row : first_row + share.local_towers * batch_size]

    def window(step: tf.Tensor) -> tf.Tensor:
        start = step * STEPS % (streams.shape[1] - 1)
        return tf.gather(streams, start + tf.range(STEPS + 1, dtype=tf.int64), axis=1)

    return tf.data.Dataset.counter(share.first_step).map(window)


def tower_loss(tower: lt.Tower, words: tf.Tensor) -> tf.Tensor:
    cell = tf.nn.rnn_cell.BasicLSTMCell(HIDDEN)
    cell = tf.nn.rnn_cell.DropoutWrapper(cell, output_keep_prob=0.9)
    state = tower.state("lstm", cell.zero_state(words.shape[0], tf.float32))
    outputs, state = tf.nn.dynamic_rnn(cell, tf.one_hot(words[:, :-1], WORDS), initial_state=state)
    tower.set_state("lstm", state)
    tower.outputs["hidden"] = outputs
    logits = outputs @ tf.get_variable("softmax", [HIDDEN, WORDS])
    return tf.losses.sparse_softmax_cross_entropy(words[:, 1:], logits)


def main(flags: lt.ScriptFlags) -> None:
    lt.TowerTrainer(
        tower_loss,
        lambda _global_step: tf.train.AdamOptimizer(0.02),
        lambda share: inputs(share, flags.batch_size),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size, every=50)],
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, batch_size=16, max_steps=200, clip_norm=5.0)
