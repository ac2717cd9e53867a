"""The parts of `tf.contrib.framework` that have other argument names today, or no twin."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import ops

__all__ = [
    *("get_graph_from_inputs", "init_from_checkpoint", "list_variables", "load_checkpoint", "load_variable"),
    "reduce_sum_n",
]


def load_checkpoint(filepattern: str) -> Any:
    return tf.train.load_checkpoint(filepattern)


def load_variable(checkpoint_dir: str, name: str) -> Any:
    return tf.train.load_variable(checkpoint_dir, name)


def list_variables(checkpoint_dir: str) -> Any:
    return tf.train.list_variables(checkpoint_dir)


def init_from_checkpoint(checkpoint_dir: str, assignment_map: Mapping[str, Any]) -> None:
    tf.train.init_from_checkpoint(checkpoint_dir, assignment_map)


def get_graph_from_inputs(op_input_list: Sequence[Any], graph: Any = None) -> Any:
    return ops._get_graph_from_inputs(op_input_list, graph)


def reduce_sum_n(tensors: Sequence[Any], name: str | None = None) -> Any:
    return tf.add_n([tf.reduce_sum(tensor) for tensor in tensors], name=name or "reduce_sum_n")
