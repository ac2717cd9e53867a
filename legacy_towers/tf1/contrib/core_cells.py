"""tf-keras's four plain RNN cells, taking the unused `input_size` argument that they had until TensorFlow 1.1."""

from typing import Any

from ..views import fetch

__all__ = ["BasicLSTMCell", "BasicRNNCell", "GRUCell", "LSTMCell"]

_cells: Any = fetch("tf_keras.src.layers.rnn.legacy_cells")


class _IgnoresInputSize:
    def __init__(self, *arguments: Any, input_size: Any = None, **options: Any) -> None:
        super().__init__(*arguments, **options)


# Each keeps its parent's name, which is the scope of its variables.
class BasicRNNCell(_IgnoresInputSize, _cells.BasicRNNCell):
    pass


class BasicLSTMCell(_IgnoresInputSize, _cells.BasicLSTMCell):
    pass


class GRUCell(_IgnoresInputSize, _cells.GRUCell):
    pass


class LSTMCell(_IgnoresInputSize, _cells.LSTMCell):
    pass
