"""What TensorFlow knows about each type of op, which has no public name."""

from typing import Any

from tensorflow.core.framework.variable_pb2 import VariableDef as VariableDef
from tensorflow.python.framework import op_def_registry


def op_definition(op_type: str) -> Any:
    """The OpDef, or None for a type that this TensorFlow lacks."""
    return op_def_registry.get(op_type)
