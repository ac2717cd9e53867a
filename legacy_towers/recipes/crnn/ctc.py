"""Words as class numbers, the CTC loss, and reading words from frames."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..._tf import compat
from .alphabet import ALPHABET

FRAMES = 24
_PADDING = -1
_BEAM_WIDTH = 100
# How a class beyond the alphabet is spelt. A user's net may have some.
_SPARE = "?"


def in_case_of(alphabet: str, word: str) -> str:
    """A word is read in the alphabet's case, unless that has both."""
    in_that_case = _case_of(alphabet)
    return in_that_case(word)


@cache
def _case_of(alphabet: str) -> Callable[[str], str]:
    for case in (str.lower, str.upper):
        if alphabet == case(alphabet):
            return case
    return str


def fault_in(word: str, alphabet: str = ALPHABET, frames: int = FRAMES) -> str | None:
    """Why a word cannot be a label, if it cannot."""
    if not word:
        return "the word is empty"
    unknown = [character for character in word if character not in alphabet]
    if unknown:
        which = "the alphabet 0-9 a-z" if alphabet == ALPHABET else "--alphabet"
        return f"the word {word[:40]!r} has {unknown[0]!r}, which is outside {which}"

    # A blank must come between two equal letters.
    doubled = sum(letter == following for letter, following in zip(word, word[1:]))
    needed = len(word) + doubled
    if needed > frames:
        return f"the word {word[:40]!r} needs {needed} frames, and the net has {frames}; --image_width gives more"
    return None


def encode(word: str, alphabet: str = ALPHABET, frames: int = FRAMES) -> np.ndarray:
    classes = [alphabet.index(character) for character in word]
    padding = [_PADDING] * (frames - len(word))
    return np.array(classes + padding, np.int32)


def classes_in(padded: Iterable[int]) -> list[int]:
    return [int(number) for number in padded if number != _PADDING]


def spell(padded: Iterable[int], alphabet: str = ALPHABET) -> str:
    return "".join(alphabet[number : number + 1] or _SPARE for number in classes_in(padded))


def loss(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.ctc_loss(sparse(labels), logits, _lengths(logits)))


class Reading(NamedTuple):
    classes: tf.Tensor  # padded, as `encode` pads
    probability: tf.Tensor


def read(logits: tf.Tensor) -> Reading:
    # merge_repeated would join letters that a blank had kept apart, and read "book" as "bok".
    (best,), log_probability = tf.nn.ctc_beam_search_decoder(
        tf.nn.log_softmax(logits), _lengths(logits), _BEAM_WIDTH, merge_repeated=False
    )
    shape = tf.stack([tf.shape(logits, out_type=tf.int64)[1], logits.shape[0]])
    classes = tf.sparse.to_dense(tf.SparseTensor(best.indices, tf.cast(best.values, tf.int32), shape), _PADDING)
    return Reading(classes, tf.exp(log_probability[:, 0]))


def text(classes: tf.Tensor, alphabet: str = ALPHABET) -> tf.Tensor:
    spellings = ["", *alphabet, _SPARE]
    places = tf.minimum(classes - _PADDING, len(spellings) - 1)
    return tf.strings.reduce_join(tf.gather(spellings, places), -1)


def error(found: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The edit distance over the label's length, for a padded word or for each of a batch."""
    found = np.atleast_2d(found).astype(np.int32)
    labels = np.atleast_2d(labels).astype(np.int32)
    with compat.eager_on_cpu():
        distances = tf.edit_distance(sparse(found), sparse(labels), normalize=False).numpy()
    # Dividing here keeps the twelve digits that the log prints.
    return distances.astype(np.float64) / (labels != _PADDING).sum(-1)


def sparse(padded: tf.Tensor) -> tf.SparseTensor:
    places = tf.where_v2(tf.not_equal(padded, _PADDING))
    return tf.SparseTensor(places, tf.gather_nd(padded, places), tf.shape(padded, out_type=tf.int64))


def _lengths(logits: tf.Tensor) -> tf.Tensor:
    return tf.fill([tf.shape(logits)[1]], logits.shape[0])
