"""What 1.15's Keras and Keras 2.2.4 expect of TensorFlow's private modules, where today's have lost it."""

import weakref
from typing import Any

from tensorflow.python.checkpoint import checkpoint, graph_view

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
