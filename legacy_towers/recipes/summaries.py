"""Pictures for TensorBoard."""

import tensorflow.compat.v1 as tf

_SHOWN = 2


def show_images(name: str, images: tf.Tensor) -> None:
    """Adds the first few of a batch, grey or RGB and from 0 to 255, to the summaries."""
    with tf.get_default_graph().name_scope(""), tf.device("/cpu:0"):
        pixels = tf.saturate_cast(images[:_SHOWN], tf.uint8)
        tf.summary.image(name, pixels[..., None] if pixels.shape.rank == 3 else pixels, _SHOWN)
