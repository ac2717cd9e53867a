"""The five nets, all from tf_slim.nets."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim as slim
from tf_slim.nets import resnet_v1, resnet_v2, vgg

from .settings import Settings

SIZE = 224


def build(
    images: tf.Tensor,
    settings: Settings,
    *,
    batch_statistics: bool,
    dtype: tf.DType = tf.float32,
    dropout: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
) -> dict[str, tf.Tensor]:
    """From uint8 BGR images to the `logits`, and the layers that serve as features."""
    name, x = settings.net, tf.cast(images, dtype)
    if name.startswith("vgg"):

        def relu_then_dropout(units: tf.Tensor) -> tf.Tensor:
            # slim's own dropout is stateful, and would start again in a resumed run.
            drops = tf.get_variable_scope().name.endswith(("/fc6", "/fc7"))
            return dropout(tf.nn.relu(units)) if drops else tf.nn.relu(units)

        with (
            slim.arg_scope(vgg.vgg_arg_scope(settings.weight_decay)),
            slim.arg_scope([slim.conv2d], activation_fn=relu_then_dropout),
        ):
            logits, ends = getattr(vgg, name)(x, settings.num_classes, is_training=False)
        features = {layer: ends[f"{name}/{layer}"] for layer in ("fc6", "fc7", "fc8")}
    else:
        family: Any = resnet_v2 if "_v2_" in name else resnet_v1
        with slim.arg_scope(family.resnet_arg_scope(settings.weight_decay, settings.batch_norm_decay)):
            logits, ends = getattr(family, name)(x, settings.num_classes, is_training=batch_statistics)
        features = {"block": ends[f"{name}/block4"]}
    return features | {"logits": tf.reshape(tf.cast(logits, tf.float32), [-1, settings.num_classes])}
