"""Captcha records and image files."""

from pathlib import Path

import tensorflow.compat.v1 as tf

from ...inputs import images
from ...inputs.examples import Example
from ...inputs.records import AnyFeatures, Decoder, Features
from .settings import Format

# The original read its images with Pillow, which leaves them as they are stored.
EXIF_ORIENTATION = False


def decoder(form: Format) -> Decoder:
    """Gives int16 grey values and one-hot labels."""

    def decode(features: AnyFeatures) -> Example:
        return (
            features.array("image_raw", "<i2", (form.image_height, form.image_width)),
            features.array("label_raw", "u1", (form.string_length, len(form.alphabet))),
        )

    return decode


def decoder_like(first: Features) -> Decoder:
    """For records whose flags are unknown: each must have the first one's sizes."""
    size = (Format.image_height, Format.image_width)
    if "height" in first and "width" in first:
        size = (first.integer("height"), first.integer("width"))
    label_shape = (len(first.raw("label_raw")),)

    def decode(features: AnyFeatures) -> Example:
        return features.array("image_raw", "<i2", size), features.array("label_raw", "u1", label_shape)

    return decode


def preprocess(rgb: tf.Tensor, form: Format) -> tf.Tensor:
    small = images.resize_nearest(rgb, form.image_height, form.image_width)
    return tf.reshape(tf.cast(images.to_grey(small), tf.int16), [form.image_height, form.image_width])


def label_of(image: Path) -> str:
    return image.stem.split("_")[0]
