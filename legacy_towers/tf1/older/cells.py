"""RNN cells until TensorFlow 1.1, when a cell owned no variables.

Each call looked its variables up in the current scope. So `MultiRNNCell([cell] * 2)` had two sets of weights, where
1.15 gives it one. Here each call makes a new cell of 1.15's, and gives its variables the names of the time.
"""

from abc import ABCMeta
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import tensorflow.compat.v1 as tf

from ..rnn_checkpoints import snake_case
from ..versions import callers_version
from ..views import fetch, original
from .variables import default_initializer, get_variable

# By 1.15's name for a variable inside its cell: its name before 1.0, and in 1.0 and 1.1.
_Names = Mapping[str, tuple[str, str]]
_LINEAR: _Names = {"kernel": ("Linear/Matrix", "weights"), "bias": ("Linear/Bias", "biases")}


def _linear_in(*scopes: str) -> _Names:
    return {
        f"{snake_case(scope)}/{name}": (f"{scope}/{before_1}", f"{snake_case(scope)}/{in_1}")
        for scope in scopes
        for name, (before_1, in_1) in _LINEAR.items()
    }


_LSTM: _Names = {
    "kernel": ("W_0", "weights"),
    "bias": ("B", "biases"),
    "projection/kernel": ("W_P_0", "projection/weights"),
    **{f"w_{gate}_diag": (f"W_{gate.upper()}_diag", f"w_{gate}_diag") for gate in "fio"},
}


def _of_the_time(before_1: Any, in_1: Any) -> Any:
    return before_1 if callers_version() < (1, 0) else in_1


def renaming(scope: str, rename: Callable[[str], str]) -> Callable[..., Any]:
    """A custom getter that renames what follows `scope` in a variable's name."""

    def get(getter: Callable[..., Any], name: str, **options: Any) -> Any:
        is_inside = name.startswith(f"{scope}/")
        return getter(f"{scope}/{rename(name[len(scope) + 1 :])}" if is_inside else name, **options)

    return get


def linear(args: Any, output_size: int, bias: bool, bias_start: float = 0.0, scope: Any = None) -> tf.Tensor:
    inputs = tf.concat(tf.nest.flatten(args), 1)
    dtype = inputs.dtype.base_dtype
    with tf.variable_scope(_of_the_time(scope or "Linear", tf.get_variable_scope())):
        weights = get_variable(_of_the_time("Matrix", "weights"), [inputs.shape[1], output_size], dtype)
        product = tf.matmul(inputs, weights)
        if not bias:
            return product
        start = tf.constant_initializer(bias_start)
        return product + get_variable(_of_the_time("Bias", "biases"), [output_size], dtype, start)


class RNNCell(metaclass=ABCMeta):
    """A plain class, whose subclasses need not call `__init__` and may have attributes of any name."""

    state_size: Any
    output_size: Any

    @classmethod
    def __subclasshook__(cls, subclass: type) -> Any:
        return (cls is RNNCell and hasattr(subclass, "zero_state")) or NotImplemented

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        def zeros(size: Any) -> tf.Tensor:
            shape = tf.TensorShape(size).as_list()
            return tf.zeros([batch_size, *shape], dtype)

        return tf.nest.map_structure(zeros, self.state_size)

    def _scope_name(self) -> str:
        """Before 1.0 a subclass gave its own name to the scope."""
        ours = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        return _of_the_time(type(self).__name__, snake_case(ours.__name__))


class _Stateless(RNNCell):
    """The cell of 1.15 that has the same name."""

    _names: ClassVar[_Names] = _LINEAR
    _defaults: ClassVar[Mapping[str, Any]] = {}
    _input_size_at: ClassVar[int | None] = None  # the position of an argument that was ignored, and is gone

    def __init__(self, *arguments: Any, **options: Any) -> None:
        kept = [value for position, value in enumerate(arguments) if position != self._input_size_at]
        self._new_cell = partial(self._original(), *kept, **{**self._defaults, **options})
        self._settings = vars(self._new_cell())

    @classmethod
    def _original(cls) -> Any:
        ours = next(kind for kind in cls.__mro__ if kind.__module__ == __name__)
        return fetch(original(f"tensorflow.contrib.rnn:{ours.__name__}"))

    def __getattr__(self, name: str) -> Any:
        """Subclasses read settings such as `_num_units`."""
        settings = vars(self).get("_settings", {})
        if name not in settings:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return settings[name]

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Stateless":
        return self

    @property
    def state_size(self) -> Any:
        return self._original().state_size.fget(self)

    @property
    def output_size(self) -> Any:
        return self._original().output_size.fget(self)

    def __call__(self, inputs: tf.Tensor, state: Any, scope: Any = None) -> tuple[tf.Tensor, Any]:
        names = {name: _of_the_time(*older) for name, older in self._names.items()}
        with tf.variable_scope(scope or self._scope_name()) as outer:
            getter = renaming(outer.name, lambda name: names.get(name, name))
            with tf.variable_scope(outer, initializer=default_initializer(), custom_getter=getter) as inner:
                return self._new_cell()(inputs, state, scope=inner)


class BasicRNNCell(_Stateless):
    _input_size_at = 1


class BasicLSTMCell(_Stateless):
    _input_size_at = 2


class GRUCell(_Stateless):
    _names = _linear_in("Gates", "Candidate")
    _input_size_at = 1


class LSTMCell(_Stateless):
    _names = _LSTM
    _input_size_at = 1


class LayerNormBasicLSTMCell(_Stateless):
    _names: ClassVar[_Names] = {"kernel": ("linear/weights", "weights")}


class NASCell(_Stateless):
    _names: ClassVar[_Names] = {}


class GRUBlockCell(_Stateless):
    pass


class LSTMBlockCell(_Stateless):
    _names: ClassVar[_Names] = {"kernel": ("W", "weights"), "bias": ("b", "biases")}

    def _scope_name(self) -> str:
        return _of_the_time(type(self).__name__, "lstm_cell")


class CoupledInputForgetGateLSTMCell(_Stateless):
    _defaults: ClassVar[Mapping[str, Any]] = {"state_is_tuple": False}


class AttentionCellWrapper(_Stateless):
    _names: ClassVar[_Names] = {
        **_LINEAR,
        **_linear_in("Attention", "AttnOutputProjection"),
        "attention/attn_w": ("Attention/AttnW", "attention/attn_w"),
        "attention/attn_v": ("Attention/AttnV", "attention/attn_v"),
    }
    _defaults: ClassVar[Mapping[str, Any]] = {"state_is_tuple": False}


class MultiRNNCell(RNNCell):
    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        self._cells = cells
        self._state_is_tuple = state_is_tuple
        sizes = tuple(cell.state_size for cell in cells)
        self.state_size = sizes if state_is_tuple else sum(sizes)
        self.output_size = cells[-1].output_size

    def __call__(self, inputs: tf.Tensor, state: Any, scope: Any = None) -> tuple[tf.Tensor, Any]:
        if not self._state_is_tuple:
            state = tf.split(state, [cell.state_size for cell in self._cells], 1)

        new_states = []
        with tf.variable_scope(scope or self._scope_name()):
            for number, cell in enumerate(self._cells):
                with tf.variable_scope(_of_the_time(f"Cell{number}", f"cell_{number}")):
                    inputs, new_state = cell(inputs, state[number])
                new_states.append(new_state)
        return inputs, tuple(new_states) if self._state_is_tuple else tf.concat(new_states, 1)


class _Wrapper(RNNCell):
    """The wrapped cell's variables lay beside the wrapper's scope. On 1.15 they lie inside it."""

    def __init__(self, cell: Any, reuse: bool | None = None) -> None:
        self._cell = cell
        self._reuse = reuse
        self.state_size = cell.state_size
        self.output_size = cell.output_size

    def _own_scope(self, scope: Any) -> Any:
        return tf.variable_scope(scope or self._scope_name(), reuse=self._reuse)


class OutputProjectionWrapper(_Wrapper):
    def __init__(self, cell: Any, output_size: int, reuse: bool | None = None) -> None:
        super().__init__(cell, reuse)
        self.output_size = output_size

    def __call__(self, inputs: tf.Tensor, state: Any, scope: Any = None) -> tuple[tf.Tensor, Any]:
        output, state = self._cell(inputs, state)
        with self._own_scope(scope):
            return linear(output, self.output_size, bias=True), state


class InputProjectionWrapper(_Wrapper):
    def __init__(self, cell: Any, num_proj: int, input_size: int | None = None) -> None:
        super().__init__(cell)
        self._num_proj = num_proj

    def __call__(self, inputs: tf.Tensor, state: Any, scope: Any = None) -> tuple[tf.Tensor, Any]:
        with self._own_scope(scope):
            projected = linear(inputs, self._num_proj, bias=True)
        return self._cell(projected, state)


class EmbeddingWrapper(_Wrapper):
    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None, reuse: bool | None = None
    ) -> None:
        super().__init__(cell, reuse)
        self._shape = [embedding_classes, embedding_size]
        self._initializer = initializer

    def __call__(self, inputs: tf.Tensor, state: Any, scope: Any = None) -> tuple[tf.Tensor, Any]:
        with self._own_scope(scope) as own:
            unit_variance = tf.random_uniform_initializer(-(3**0.5), 3**0.5)
            initializer = self._initializer or own.initializer or unit_variance
            table = tf.get_variable("embedding", self._shape, tf.nest.flatten(state)[0].dtype, initializer)
        return self._cell(tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1])), state)
