"""The net and the loss of a user's model.py."""

import inspect
from typing import Any

import tensorflow.compat.v1 as tf

from ..._tf import compat
from ...errors import Failure
from ...towers.tower import Tower
from ..user_code.repository import UserRepository
from . import ctc
from .net import scaled
from .settings import Settings


def logits(code: UserRepository, images: tf.Tensor, settings: Settings) -> tf.Tensor:
    net = _build(code, images, settings)
    compat.reroute(net.image, scaled(images))
    return net._infer


def logits_and_loss(
    code: UserRepository, tower: Tower, images: tf.Tensor, labels: tf.Tensor, settings: Settings
) -> tuple[tf.Tensor, tf.Tensor]:
    net = _build(code, images, settings)
    tower.feed({net.image: scaled(images), net.label: ctc.sparse(labels)})
    return net._infer, net.loss


def _build(code: UserRepository, images: tf.Tensor, settings: Settings) -> Any:
    """The class makes its own placeholders, for one batch size."""
    batch_size = images.shape[0]
    classes = len(settings.alphabet) + 1
    arguments: dict[str, Any] = {"with_spatial_transform": settings.with_spatial_transform}

    with code.running_model(settings) as model:
        # The scripts left the number of classes to the class, which may have some to spare.
        parameter = inspect.signature(model.CRNN).parameters.get("n_classes")
        has_enough = parameter and isinstance(parameter.default, int) and parameter.default >= classes
        if parameter and not has_enough:
            arguments["n_classes"] = classes
        net = model.CRNN(batch_size, **arguments)
        takes = net.image.shape.as_list()
        gives = net._infer.shape.as_list()

    if not images.shape.is_compatible_with(takes):
        raise Failure(
            f"{model.__file__}: the net takes images of the shape {takes}, and ours are {images.shape.as_list()}. "
            "`legacy-towers run` runs your own script, with its input code."
        )
    if gives[-1] < classes:
        raise Failure(f"{model.__file__}: the net has {gives[-1]} classes, and the alphabet and blank need {classes}.")
    return net
