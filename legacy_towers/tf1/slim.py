"""Makes all of tf-slim work: it still uses private names that TensorFlow has since moved."""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType

from .._tf.compat import repair_slim
from .names import views_for

_CHANGED = {
    "tensorflow.python.framework.ops",
    "tensorflow.python.ops.array_ops",
    "tensorflow.python.ops.control_flow_ops",
    "tensorflow.python.ops.variable_scope",
}


@cache
def restore_slim() -> None:
    """Gives tf-slim the same views of TensorFlow's private modules that old code gets."""
    import_module("tf_slim.losses.metric_learning")
    views = views_for(python2=False)

    slim_modules = [module for name, module in sys.modules.items() if name.startswith("tf_slim.")]
    for module in slim_modules:
        for name, value in list(vars(module).items()):
            if type(value) is ModuleType and value.__name__ in _CHANGED:
                vars(module)[name] = views.view(value.__name__)
    repair_slim()


def use_core_batch_norm() -> None:
    """Sends `slim.batch_norm` through the layer class again, as TensorFlow 1 did, in place of `repair_slim`.

    That brings back `renorm`, and the order in which gamma and beta are made.
    """
    restore_slim()
    views = views_for(python2=False)
    layers = vars(import_module("tf_slim.layers.layers"))
    layers["ops"] = views.view("tensorflow.python.framework.ops")
    layers["normalization_layers"] = views.view("tensorflow.python.layers.normalization")
