"""What 1.15's Keras and Keras 2.2.4 expect of TensorFlow's private modules, where today's have lost it."""

import weakref
from functools import wraps
from types import SimpleNamespace
from typing import Any

from tensorflow.python.checkpoint import checkpoint, graph_view
from tensorflow.python.eager import wrap_function

# Two settings that were constants of their modules.
OFF = False
SAVED_MODEL_FILENAME_JSON = "saved_model.json"


def saver_with_op_caching(model: Any) -> Any:
    return checkpoint.TrackableSaver(graph_view.ObjectGraphView(weakref.ref(model)))


def without_shuffle_warning(training_utils: Any) -> None:
    """The warning goes by the private classes of datasets."""
    training_utils.verify_dataset_shuffled = lambda dataset: None


def no_profile(*arguments: Any) -> None:
    """The TensorBoard callback profiles a model's second batch unless it is told not to."""


def with_graph_loops(training: Any) -> None:
    """In a port that runs eagerly, `fit` would otherwise take a loop that needs 1.15's distribution strategies."""
    compile_model = training.Model.compile

    @wraps(compile_model)
    def compile_for_graph_loops(*arguments: Any, **options: Any) -> None:
        compile_model(*arguments, **options | {"experimental_run_tf_function": False})

    training.Model.compile = compile_for_graph_loops


def with_todays_functions(backend: Any) -> None:
    """In such a port, Keras makes a function of each graph that it runs."""
    backend.eager_function = SimpleNamespace(ConcreteFunction=_GraphFunction)


class _GraphFunction:
    def __init__(self, graph: Any) -> None:
        graph.structured_outputs = list(graph.outputs)
        self._function = wrap_function.WrappedFunction(graph, wrap_function.VariableHolder())

    def __call__(self, *inputs: Any) -> Any:
        return self._function._call_flat(list(inputs), self._function.captured_inputs)
