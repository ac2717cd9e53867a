"""Switching TensorFlow 1's behaviour back on, for the whole process, without the notices that it is deprecated."""

import logging
import sys
from collections.abc import Callable
from traceback import walk_stack
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from . import patches, slim

_SAVED_SHAPES = "_output_shapes"
_SHAPES_SET_ASIDE = "_saved_output_shapes"

_LIBRARIES = ("tensorflow.", "tf_keras.", "tf_slim.", "legacy_towers.tf1.original.")
_LOGGING_MODULES = (__name__, "logging", "tensorflow.python.platform.tf_logging")


def for_old_modules() -> None:
    """What old code needs, and a program for today's TensorFlow can live with."""
    patches.V1_SHAPES()
    patches.WHOLE_FLOAT_SIZES.apply(_accepting_whole_floats)
    patches.OUTDATED_SHAPES.apply(_accepting_outdated_shapes)
    slim.repair_slim()
    slim.repair_metric_learning()

    # Each old layer and cell would tell the user to rewrite it for Keras.
    patches.WARNING_FILTER("ignore", message=r"`(tf|layer)\.\S+` is deprecated(,? and will be rem|\. This class)")


def for_old_script() -> None:
    """The rest: graph mode, and a logger that shows what it did then, such as a script's own `tf.logging` lines."""
    patches.DEPRECATED_FUNCTIONS.apply(lambda _: False)
    patches.DEPRECATED_NAMES.apply(lambda _: 0)
    patches.LOG_LEVEL(logging.NOTSET)
    patches.LOG_FILTER(lambda record: not _is_notice(record))
    patches.V1_BEHAVIOUR()
    patches.INITIALIZED_VALUE.apply(lambda _: _initialized_value)


def _initialized_value(variable: tf.Variable) -> tf.Tensor:
    """Resource variables have lost this method, by which one variable starts from another."""
    with tf.init_scope():
        return tf.cond(variable.is_initialized(), variable.read_value, lambda: variable.initial_value)


def _accepting_whole_floats(initialize: Callable[..., None]) -> Callable[..., None]:
    """A size such as `channels / 2` was accepted as long as it was whole, and `True` was 1."""

    def initialize_whole(dimension: tf.Dimension, value: Any) -> None:
        is_whole_float = isinstance(value, (float, np.floating)) and value.is_integer()
        initialize(dimension, int(value) if is_whole_float or isinstance(value, (bool, np.bool_)) else value)

    return initialize_whole


def _accepting_outdated_shapes(import_strictly: Callable[..., Any]) -> Callable[..., Any]:
    """A saved graph lists its tensors' shapes, and an import refuses any that has changed, as fused batch norm's have.

    The others are kept, since they are all that is known of what a loop or a `py_func` returns.
    """

    def import_leniently(graph_def: tf.GraphDef, *arguments: Any, **options: Any) -> Any:
        if not any(_SAVED_SHAPES in node.attr for node in getattr(graph_def, "node", ())):
            return import_strictly(graph_def, *arguments, **options)
        graph = tf.get_default_graph()
        with graph._mutation_lock():
            earlier = len(graph.get_operations())
            elements = import_strictly(_with_shapes_set_aside(graph_def), *arguments, **options)
            for op in graph.get_operations()[earlier:]:
                _restore_shapes(op)
        return elements

    return import_leniently


def _with_shapes_set_aside(graph_def: tf.GraphDef) -> tf.GraphDef:
    copy = tf.GraphDef()
    copy.CopyFrom(graph_def)
    for node in copy.node:
        if _SAVED_SHAPES in node.attr:
            node.attr[_SHAPES_SET_ASIDE].CopyFrom(node.attr[_SAVED_SHAPES])
            del node.attr[_SAVED_SHAPES]
    return copy


def _restore_shapes(op: tf.Operation) -> None:
    try:
        shapes = op.get_attr(_SHAPES_SET_ASIDE)
    except ValueError:
        return
    op._clear_attr(_SHAPES_SET_ASIDE)
    for tensor, shape in zip(op.outputs, map(tf.TensorShape, shapes)):
        if tensor.shape.is_compatible_with(shape):
            tensor.set_shape(shape)


def _is_notice(record: logging.LogRecord) -> bool:
    """Scripts write to TensorFlow's logger too, so this looks at who called it."""
    message = str(record.msg)
    if " is deprecated" not in message and "Instructions for" not in message:
        return False
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    caller = next((module for module in modules if module not in _LOGGING_MODULES), "")
    return f"{caller}.".startswith(_LIBRARIES)
