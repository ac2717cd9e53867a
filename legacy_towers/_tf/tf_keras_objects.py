"""Lets tf-keras's objects work among 1.15's: a port may hand them to old code, and some names only tf-keras has."""

import re
import sys
from abc import ABCMeta
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from typing import Any

import tensorflow.compat.v1 as tf

from . import patches

_ORIGINAL = "legacy_towers.tf1.original.tensorflow.python"
_PACKAGE_OF_KIND = {
    "activation function": "activations",
    "layer": "layers",
    "loss function": "losses",
    "initializer": "initializers",
    "regularizer": "regularizers",
}


def _stands_for(original: type, other: type) -> Any:
    """A class of tf-keras counts as 1.15's class of the same name. `tf.layers` and `keras.layers` are told apart."""
    if not original.__module__.startswith(_ORIGINAL):
        return NotImplemented
    is_legacy = not original.__module__.startswith(f"{_ORIGINAL}.keras.")
    namesakes = [base for base in other.__mro__ if base.__name__ == original.__name__ and _is_tf_keras(base)]
    return any((".legacy_" in base.__module__) == is_legacy for base in namesakes) or NotImplemented


def _is_tf_keras(kind: type) -> bool:
    return any(base.__module__.startswith(("tf_keras.", "keras.src.")) for base in kind.__mro__)


class Module(tf.Module, metaclass=ABCMeta):
    """The base of 1.15's layers and cells, which makes `isinstance` accept their namesakes."""

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return issubclass(other, tf.Module) if cls is Module else _stands_for(cls, other)


def accept_state_tuples(cells: Any) -> None:
    """Dropout, for one, spares an LSTM's memory only in a state of this class."""
    cells.LSTMStateTuple = _accepting_namesakes(cells.LSTMStateTuple)


def accept_input_specs(input_spec: Any) -> None:
    input_spec.InputSpec = _accepting_namesakes(input_spec.InputSpec)


def _accepting_namesakes(kind: type) -> type:
    """Takes the place of a class, whose instances and subclasses may exist already."""

    def accepts(cls: type, other: type) -> Any:
        return NotImplemented if cls.__base__ is not kind else issubclass(other, kind) or _stands_for(cls, other)

    members = {"__slots__": (), "__module__": kind.__module__, "__subclasshook__": classmethod(accepts)}
    return ABCMeta(kind.__name__, (kind,), members)


def accept_schedules(schedules: Any) -> None:
    schedules.LearningRateSchedule = _accepting_namesakes(schedules.LearningRateSchedule)


def accept_names(generic_utils: Any) -> None:
    """Such as the activation "gelu", or a layer's class in a saved model."""
    deserialize = generic_utils.deserialize_keras_object

    @wraps(deserialize)
    def deserialize_either(identifier: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return deserialize(identifier, *arguments, **options)
        except ValueError as error:
            kind = options.get("printable_module_name", "")
            name = identifier.get("class_name") if isinstance(identifier, dict) else identifier
            is_unknown = str(error).replace(": ", ":") == f"Unknown {kind}:{name}"
            if not (is_unknown and kind in _PACKAGE_OF_KIND and find_spec("tf_keras")):
                raise
            found: Any = getattr(import_module(f"tf_keras.{_PACKAGE_OF_KIND[kind]}"), str(name), None)
            if found is None:
                raise
        config = identifier["config"] if isinstance(identifier, dict) else {}
        found = found.from_config(config) if hasattr(found, "from_config") else found
        return _adapted(found) if kind == "layer" else found

    generic_utils.deserialize_keras_object = deserialize_either


def accept_layers(sequential: Any) -> None:
    add = sequential.Sequential.add
    sequential.Sequential.add = wraps(add)(lambda model, layer: add(model, _adapted(layer)))


def watch_inputs(input_layer: Any) -> None:
    """From the first `Input` on, a tf-keras layer may be called on the tensors of a 1.15 model."""
    initialize = input_layer.InputLayer.__init__

    @wraps(initialize)
    def initialize_watched(layer: Any, *arguments: Any, **options: Any) -> None:
        if "tf_keras" in sys.modules:
            adapt_calls()
        initialize(layer, *arguments, **options)

    input_layer.InputLayer.__init__ = initialize_watched


def adapt_calls() -> None:
    patches.TF_KERAS_CALLS.apply(_through_adapter)


def _through_adapter(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def call_either(layer: Any, *arguments: Any, **options: Any) -> Any:
        histories = (getattr(tensor, "_keras_history", None) for tensor in tf.nest.flatten(arguments[:1]))
        is_in_model = any(type(history).__module__.startswith(_ORIGINAL) for history in histories)
        if is_in_model and not import_module(f"{_ORIGINAL}.keras.engine.base_layer_utils").call_context().in_call:
            return _adapted(layer)(*arguments, **options)
        return call(layer, *arguments, **options)

    return call_either


def _adapted(layer: Any) -> Any:
    if not _is_tf_keras(type(layer)):
        return layer
    if "_adapter" not in vars(layer):
        vars(layer)["_adapter"] = _adapter_class(type(layer).__name__)(layer)  # past the tracking of attributes
    return layer._adapter


@cache
def _adapter_class(name: str) -> type:
    """A model's summary and its saved description name a layer by its class."""
    base: Any = import_module(f"{_ORIGINAL}.keras.engine.base_layer").Layer
    layers = import_module(f"{_ORIGINAL}.keras.layers")
    backend = import_module(f"{_ORIGINAL}.keras.backend")

    class Adapter(base):
        """A 1.15 layer around one of tf-keras, which has another learning phase and initialises other variables."""

        def __init__(self, layer: Any) -> None:
            shape = getattr(layer, "_batch_input_shape", None)
            first = {"batch_input_shape": shape} if shape else {}
            # Each Keras numbers its own layers, and two in one model must not both be `dense`.
            is_numbered = re.fullmatch(rf"{name}\d*", layer.name.replace("_", ""), re.IGNORECASE)
            own_name = None if is_numbered and hasattr(layers, name) else layer.name
            super().__init__(name=own_name, dtype=layer.dtype, trainable=layer.trainable, **first)
            object.__setattr__(self, "layer", layer)
            self._layers.append(layer)
            self._track_trackable(layer, "layer")

        def _name_scope(self) -> str:
            """Stays in the caller's scope, so that the layer's variables keep their names."""
            scope = tf.get_default_graph().get_name_scope()
            return scope and f"{scope}/"

        def call(self, inputs: Any, *arguments: Any, training: Any = None, **options: Any) -> Any:
            if "training" in signature(self.layer.call).parameters:
                options["training"] = backend.learning_phase() if training is None else training
            outputs = self.layer(inputs, *arguments, **options)
            for weight in self.layer.weights:
                backend.track_variable(weight)
            return outputs

        def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
            return self.layer.compute_mask(inputs, mask)

        def compute_output_shape(self, input_shape: Any) -> Any:
            return self.layer.compute_output_shape(input_shape)

        def get_config(self) -> Any:
            return self.layer.get_config() | {"name": self.name}

    return type(name, (Adapter,), {})
