"""Skip-gram word vectors, whose gradients are sparse, with flags of the script's own.

python examples/embedding.py --num_gpus=2 --train_dir=runs/embedding
"""

from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf

import legacy_towers as lt

WORDS, TOPICS = 1000, 20


@dataclass(frozen=True, kw_only=True)
class Flags(lt.ScriptFlags):
    dimensions: int = lt.flag(16, "The length of a word's vector.", at_least=1)
    negatives: int = lt.flag(4, "Random words to contrast with each true neighbour.", at_least=1)


def neighbours(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Stand-in data: pairs of words that share a topic."""
    random = np.random.RandomState(0)
    words, others = random.randint(WORDS // TOPICS, size=(2, count)) * TOPICS + random.randint(TOPICS, size=count)
    return words, others


def main(flags: Flags) -> None:
    def tower_loss(tower: lt.Tower, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        words, others = batch
        # A stateless op with the tower's seed draws the same words again in a resumed run.
        noise = tf.random.stateless_uniform([flags.batch_size, flags.negatives], tower.seed(), 0, WORDS, tf.int64)
        candidates = tf.concat([others[:, None], noise], 1)
        vectors = tf.gather(tf.get_variable("words", [WORDS, flags.dimensions]), words)
        contexts = tf.gather(tf.get_variable("contexts", [WORDS, flags.dimensions]), candidates)
        scores = tf.einsum("bd,bcd->bc", vectors, contexts)
        return tf.losses.sparse_softmax_cross_entropy(tf.zeros_like(words), scores)

    lt.TowerTrainer(
        tower_loss,
        lambda _global_step: tf.train.AdamOptimizer(0.03),
        lt.array_inputs(*neighbours(50_000), batch_size=flags.batch_size),
        num_towers=flags.num_gpus,
        train_dir=flags.train_dir,
        options=flags,
        hooks=[lt.PrintProgress(flags.batch_size, every=50)],
    ).train(flags.max_steps)


if __name__ == "__main__":
    lt.run_script(main, Flags, max_steps=300)
