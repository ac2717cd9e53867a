"""What TensorFlow 1.15's Python files expect of private modules, where today's have nothing that would do.

Those files share a process with today's TensorFlow, so they must not register anything over its own.
"""

from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, TypeVar

from tensorflow.python.autograph.core.config import DoNotConvert
from tensorflow.python.framework import config, op_def_registry, ops
from tensorflow.python.framework.composite_tensor import CompositeTensor
from tensorflow.python.framework.tensor import Tensor
from tensorflow.python.ops.variables import Variable
from tensorflow.python.trackable import autotrackable
from tensorflow.python.util import all_util, nest

from ..errors import Failure
from . import patches

T = TypeVar("T")


def keep_autograph_out(package: str) -> None:
    """AutoGraph knows TensorFlow's own functions, which it must not convert, by their module's name."""
    patches.AUTOGRAPH_RULES.apply(lambda rules: (DoNotConvert(package), *rules))


class Unregistered:
    """Stands for a decorator that would register or export something, or say that it is deprecated."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __call__(self, function: T) -> T:
        return function

    def export_constant(self, module_name: str, name: str) -> None:
        pass


def register_gradient(op_type: str) -> Callable[[Any], Any]:
    """An op that has moved into TensorFlow's core keeps the gradient that it has there."""
    return Unregistered() if op_type in ops._gradient_registry.list() else ops.RegisterGradient(op_type)


def no_gradient(op_type: str) -> None:
    register_gradient(op_type)(None)


def remove_undocumented(module_name: str, *arguments: Any, **options: Any) -> None:
    """`contrib.framework` would strip today's `nest` too."""
    if not module_name.startswith("tensorflow."):
        all_util.remove_undocumented(module_name, *arguments, **options)


def accept_composite_inputs(tf_utils: Any) -> None:
    """A sparse or ragged tensor no longer says whether it is in a graph, so its parts are asked."""
    is_symbolic = tf_utils.is_symbolic_tensor

    def has_symbolic_part(value: Any) -> bool:
        if isinstance(value, CompositeTensor) and not isinstance(value, Variable):
            return any(map(is_symbolic, nest.flatten(value, expand_composites=True)))
        return is_symbolic(value)

    tf_utils.is_symbolic_tensor = has_symbolic_part


def with_collective_keys(mirrored_strategy: Any) -> None:
    """Contrib's MirroredStrategy builds on today's, which asks its strategy for this."""
    mirrored_strategy.MirroredStrategy._collective_key_base = 0


def delete_tracking(owner: Any, name: str) -> None:
    autotrackable.AutoTrackable._delete_tracking(owner, name)


def never() -> bool:
    return False


def list_devices() -> list[str]:
    return [device.name for device in config.list_logical_devices()]


def without_autocast(base_layer_utils: Any) -> None:
    """Every layer would tell its graph the type in which to read variables, which graphs no longer keep."""
    base_layer_utils.autocast_context_manager = nullcontext


def announce_layers(base_layer_utils: Any) -> None:
    """A v2 `cond` or loop in a Keras layer keeps what its gradient needs, as a Session cannot add that later."""

    def or_an_original(is_building: Callable[[], bool]) -> Callable[[], bool]:
        return lambda: is_building() or base_layer_utils.call_context().layer is not None

    patches.KERAS_CONTROL_FLOW.apply(or_an_original)


class _OperationType(type):
    def __call__(cls, *arguments: Any) -> Any:
        return ops.Operation.from_node_def(*arguments)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, ops.Operation)


def with_operation_constructor(module: Any) -> None:
    """For the modules that copy an op by calling `Operation` on a NodeDef, which it no longer takes."""
    old_ops = SimpleNamespace(**vars(ops) | {"Operation": _OperationType("Operation", (), {}), "Tensor": Tensor})
    vars(module).update(dict.fromkeys(vars(module).keys() & {"ops", "tf_ops"}, old_ops))


def lazy_module(local_name: str, importer: dict[str, Any], name: str, **options: Any) -> Any:
    """TensorFlow's LazyLoader imports by name, and would find today's module."""
    return _LazyModule(lambda: importer["__builtins__"]["__import__"].import_module(name))


class _LazyModule:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)


class RegisteredOps:
    def __getitem__(self, op_type: str) -> Any:
        return op_def_registry.get(op_type)


class Absent:
    """Stands for something that is gone, which 1.15's files name but need only for features that cannot work."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise Failure("this needs a private part of TensorFlow 1.15 that today's TensorFlow does not have.")
