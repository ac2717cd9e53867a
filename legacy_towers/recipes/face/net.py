"""The five nets, all from tf_slim.nets."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim as slim
from tf_slim.nets import resnet_v1, resnet_v2, vgg

from .settings import Settings


def build(
    images: tf.Tensor,
    settings: Settings,
    *,
    batch_statistics: bool,
    dtype: tf.DType = tf.float32,
    dropout: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
) -> dict[str, tf.Tensor]:
    """From uint8 BGR images to the `logits`, and the layers that serve as features."""
    x = tf.cast(images, dtype)
    if settings.net.startswith("vgg"):
        logits, features = _vgg(x, settings, dropout)
    else:
        logits, features = _resnet(x, settings, batch_statistics)
    logits = tf.reshape(tf.cast(logits, tf.float32), [-1, settings.num_classes])
    return features | {"logits": logits}


def _vgg(
    images: tf.Tensor, settings: Settings, dropout: Callable[[tf.Tensor], tf.Tensor]
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    def relu_then_dropout(x: tf.Tensor) -> tf.Tensor:
        # slim's own dropout is stateful, and would start again in a resumed run.
        x = tf.nn.relu(x)
        has_dropout = tf.get_variable_scope().name.endswith(("/fc6", "/fc7"))
        return dropout(x) if has_dropout else x

    net = getattr(vgg, settings.net)
    with (
        slim.arg_scope(vgg.vgg_arg_scope(settings.weight_decay)),
        slim.arg_scope([slim.conv2d], activation_fn=relu_then_dropout),
    ):
        logits, end_points = net(images, settings.num_classes, is_training=False)
    return logits, {layer: end_points[f"{settings.net}/{layer}"] for layer in ("fc6", "fc7", "fc8")}


def _resnet(images: tf.Tensor, settings: Settings, batch_statistics: bool) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    family: Any = resnet_v2 if "_v2_" in settings.net else resnet_v1
    net = getattr(family, settings.net)
    with slim.arg_scope(family.resnet_arg_scope(settings.weight_decay, settings.batch_norm_decay)):
        logits, end_points = net(images, settings.num_classes, is_training=batch_statistics)
    return logits, {"block": end_points[f"{settings.net}/block4"]}
