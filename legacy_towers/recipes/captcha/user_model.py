"""The net and the loss of a user's captcha_model.py."""

import tensorflow.compat.v1 as tf

from ...errors import Failure
from ..user_code.repository import UserRepository
from .net import scaled
from .settings import Settings


def logits(code: UserRepository, images: tf.Tensor, settings: Settings, keep_prob: float) -> tf.Tensor:
    with code.running_model(settings) as model:
        result = model.inference(scaled(images), keep_prob)

    expected = [images.shape[0], settings.string_length, len(settings.alphabet)]
    if not result.shape.is_compatible_with(expected):
        raise Failure(
            f"{model.__file__}: inference() gives the shape {result.shape}, where the batch size, "
            f"--string_length and --alphabet call for {expected}."
        )
    return result


def loss(
    code: UserRepository, logits: tf.Tensor, one_hot: tf.Tensor, settings: Settings, *, one_device: bool
) -> tf.Tensor:
    """The one-device script minimised what `loss` returned, and the other the sum of the collection."""
    with code.running_model(settings) as model:
        returned = model.loss(logits, tf.cast(one_hot, tf.float32))
    collected = tf.get_collection("losses")
    return returned if one_device or not collected else tf.add_n(collected)
