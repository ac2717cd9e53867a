"""The net and the loss of a user's capsnet_slim.py."""

import tensorflow.compat.v1 as tf

from ..user_code.repository import UserRepository
from .net import scaled, with_channels
from .settings import Settings


def loss(code: UserRepository, images: tf.Tensor, labels: tf.Tensor, settings: Settings) -> tf.Tensor:
    pixels = with_channels(scaled(images))
    one_hot = tf.one_hot(labels, settings.classes)
    with code.running_model(settings) as model:
        lengths, reconstruction = model.build_arch(pixels, one_hot, is_train=True)
        returned = model.loss(lengths, reconstruction, pixels, one_hot)

    # The script minimised the first loss in the collection.
    collected = tf.get_collection(tf.GraphKeys.LOSSES)
    return collected[0] if collected else returned


def scores(code: UserRepository, images: tf.Tensor, settings: Settings) -> tf.Tensor:
    no_labels = tf.zeros([images.shape[0], settings.classes])
    with code.running_model(settings) as model:
        lengths, _ = model.build_arch(with_channels(scaled(images)), no_labels, is_train=False)
    return lengths
