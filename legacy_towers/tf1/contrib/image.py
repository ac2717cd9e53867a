"""The geometric transformations of `tf.contrib.image`. What comes from outside the image is zero."""

from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["angles_to_projective_transforms", "rotate", "transform", "translate"]


def _as_batch(images: Any) -> Any:
    """Takes one grey image, one image with channels, or a batch."""
    if images.shape.ndims == 2:
        return images[tf.newaxis, :, :, tf.newaxis]
    if images.shape.ndims == 3:
        return images[tf.newaxis]
    images.shape.assert_has_rank(4)
    return images


def transform(
    images: Any, transforms: Any, interpolation: str = "NEAREST", output_shape: Any = None, name: str | None = None
) -> Any:
    with tf.name_scope(name, "transform"):
        images = tf.convert_to_tensor(images)
        if images.shape.ndims is None:
            raise TypeError("the rank of the images must be known.")
        batch = _as_batch(images)

        moved = tf.raw_ops.ImageProjectiveTransformV2(
            images=batch,
            transforms=tf.reshape(tf.cast(transforms, tf.float32), [-1, 8]),
            output_shape=tf.shape(batch)[1:3] if output_shape is None else output_shape,
            interpolation=interpolation.upper(),
        )
        if output_shape is None:
            moved.set_shape(batch.shape)

        added_axes = {2: [0, 3], 3: [0]}.get(images.shape.ndims)
        return tf.squeeze(moved, added_axes) if added_axes else moved


def angles_to_projective_transforms(angles: Any, image_height: Any, image_width: Any, name: str | None = None) -> Any:
    with tf.name_scope(name, "angles_to_projective_transforms"):
        angles = tf.reshape(tf.cast(angles, tf.float32), [-1])
        cos = tf.cos(angles)
        sin = tf.sin(angles)
        zero = tf.zeros_like(angles)

        # The offsets keep the centre where it is.
        right = image_width - 1
        bottom = image_height - 1
        x_offset = (right - (cos * right - sin * bottom)) / 2
        y_offset = (bottom - (sin * right + cos * bottom)) / 2
        return tf.stack([cos, -sin, x_offset, sin, cos, y_offset, zero, zero], axis=1)


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: str | None = None) -> Any:
    """Anticlockwise, in radians."""
    with tf.name_scope(name, "rotate"):
        size = tf.cast(tf.shape(_as_batch(tf.convert_to_tensor(images))), tf.float32)
        return transform(images, angles_to_projective_transforms(angles, size[1], size[2]), interpolation)


def translate(images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None) -> Any:
    with tf.name_scope(name, "translate"):
        x, y = tf.unstack(tf.reshape(tf.cast(translations, tf.float32), [-1, 2]), axis=1)
        zero = tf.zeros_like(x)
        one = tf.ones_like(x)
        return transform(images, tf.stack([one, zero, -x, zero, one, -y, zero, zero], axis=1), interpolation)
