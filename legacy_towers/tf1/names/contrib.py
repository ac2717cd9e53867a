"""`tf.contrib`, where it is not simply 1.15's: slim is tf-slim, and some names and paths were gone by 1.15.

Only a name that is found in an `original` place needs 1.15's sources.
"""

from dataclasses import replace

from ..views import OURS, OldModule, old, original, picked
from .core import LINEAR, V1

_OWN = f"{OURS}.contrib"
_PRIVATE = "tensorflow.python"
_CONTRIB = original("tensorflow.contrib")
_NETS = "alexnet inception inception_v1 inception_v2 inception_v3 overfeat resnet_utils resnet_v1 resnet_v2 vgg"
_SLIM_DATA = "data_decoder data_provider dataset dataset_data_provider parallel_reader prefetch_queue tfexample_decoder"
_SLIM_LAYERS = "initializers layers normalization optimizers regularizers rev_block_lib summaries utils"


def _paths(parent: str, children: str) -> list[str]:
    return [parent, *(f"{parent}.{child}" for child in children.split())]


def _slims(public: str, parent: str, children: str = "") -> dict[str, OldModule]:
    """Deep paths that offer what tf-slim has of the public module, and then what they had in 1.15."""
    return {path: replace(_MODULES[public], rest=f"{_CONTRIB}.{path}") for path in _paths(parent, children)}


def _widened(public: str, parent: str, children: str) -> dict[str, OldModule]:
    """Deep paths that also offer what the public module does, since names moved between them over the years."""
    return {path: old(f"{_CONTRIB}.{path}", rest=f"{_CONTRIB}.{public}") for path in _paths(parent, children)}


def _gone(public: str, *paths: str) -> dict[str, OldModule]:
    """Deep paths that 1.15 no longer had."""
    return dict.fromkeys(paths, _MODULES[public])


def _each(parent: str, today: str, children: str) -> dict[str, OldModule]:
    """Deep paths that are modules of tf-slim."""
    return {f"{parent}.{child}": old(f"{today}.{child}") for child in children.split()}


_ARG_SCOPE = picked("tf_slim", "arg_scope add_arg_scope current_arg_scope has_arg_scope arg_scoped_arguments")
_DATASETS = picked(f"{V1}:data", "Dataset Iterator TFRecordDataset TextLineDataset FixedLengthRecordDataset")
_MNIST = old(f"{_OWN}.mnist", rest=f"{_CONTRIB}.learn.python.learn.datasets.mnist")

_MODULES = {
    "slim": old("tf_slim", rest=f"{_CONTRIB}.slim"),
    "slim.nets": old(),
    "layers": old("tf_slim.layers", rest=f"{_CONTRIB}.layers", summaries="tf_slim.layers.summaries"),
    "framework": old(
        "tf_slim.ops.variables",
        rest=f"{_CONTRIB}.framework",
        **_ARG_SCOPE,
        **picked(V1, "CriticalSection TensorSpec argsort sort is_tensor"),
        **picked(f"{V1}:train", "get_global_step create_global_step get_or_create_global_step assert_global_step"),
        **picked(f"{_PRIVATE}.framework.ops", "get_name_scope prepend_name_scope strip_name_scope"),
        **picked(f"{_PRIVATE}.util.deprecation", "deprecated deprecated_args deprecated_arg_values"),
    ),
    "framework.nest": OldModule(same_as=f"{_PRIVATE}.util.nest"),
    "losses": old("tf_slim.losses", rest=f"{_CONTRIB}.losses"),
    "losses.metric_learning": old("tf_slim.losses.metric_learning"),
    "metrics": old("tf_slim.metrics", rest=f"{_CONTRIB}.metrics"),
    "training": old(
        rest=f"{_CONTRIB}.training",
        **picked("tf_slim.training.training", "add_gradients_summaries clip_gradient_norms clip_gradient_norms_fn"),
        **picked("tf_slim.training.training", "create_train_op multiply_gradients train"),
        **picked("tf_slim.training.evaluation", "StopAfterNEvalsHook SummaryAtEndHook checkpoints_iterator"),
        **picked("tf_slim.training.evaluation", "evaluate_once evaluate_repeatedly get_or_create_eval_step"),
        **picked("tf_slim.training.evaluation", "wait_for_new_checkpoint"),
    ),
    "rnn": old(f"{_CONTRIB}.rnn"),
    "data": old(f"{_CONTRIB}.data", f"{V1}:data.experimental", **_DATASETS),
    "distributions": old(f"{_CONTRIB}.distributions", f"{V1}:distributions"),
    "nccl": old(f"{_OWN}.nccl"),
    "gan": old(f"{_OWN}.gan"),
    "gan.eval": old(image_grid=f"{_OWN}.gan:image_grid"),
    "gan.eval.classifier_metrics": old(),
    "learn.python.learn.datasets.mnist": _MNIST,
    "learn.datasets.mnist": _MNIST,
}

_DEEP_PATHS = {
    "slim.python.slim": _MODULES["slim"],
    **_each("slim.nets", "tf_slim.nets", _NETS),
    **_each("slim.python.slim.nets", "tf_slim.nets", _NETS),
    **_each("slim.python.slim.data", "tf_slim.data", _SLIM_DATA),
    **_each("slim.python.slim", "tf_slim", "evaluation learning model_analyzer queues summaries"),
    **_slims("layers", "layers.python.layers", "embedding_ops encoders"),
    **_each("layers.python.layers", "tf_slim.layers", _SLIM_LAYERS),
    **_slims("framework", "framework.python.framework", "checkpoint_utils tensor_util"),
    **_slims("framework", "framework.python.ops", "arg_scope ops sort_ops variables"),
    **_slims("losses", "losses.python.losses", "loss_ops"),
    **_gone("losses.metric_learning", *_paths("losses.python.metric_learning", "metric_loss_ops")),
    **_slims("metrics", "metrics.python.ops", "confusion_matrix_ops histogram_ops metric_ops set_ops"),
    **_slims("metrics", "metrics.python.metrics", "classification"),
    **_slims("training", "training.python.training", "evaluation hparam training"),
    **_widened("rnn", "rnn.python.ops", "core_rnn_cell fused_rnn_cell gru_ops lstm_ops rnn rnn_cell"),
    **_gone("rnn", "rnn.python.ops.core_rnn"),
    "rnn.python.ops.core_rnn_cell_impl": old(f"{_CONTRIB}.rnn", _linear=LINEAR),
    **_gone("data", "data.python.ops.dataset_ops"),
    **_gone("nccl", *_paths("nccl.python.ops", "nccl_ops")),
    "nccl.python": old(),
    "learn.datasets": old(rest=f"{_CONTRIB}.learn.python.learn.datasets"),
}

# Packages whose public names were in a module further down.
_ALIASES = {
    "eager": "eager.python.tfe",
    "optimizer_v2": "optimizer_v2.optimizer_v2_symbols",
    "receptive_field": "receptive_field.receptive_field_api",
    "recurrent": "recurrent.python.recurrent_api",
    "remote_fused_graph": "remote_fused_graph.pylib",
    "specs": "specs.python",
    "summary": "summary.summary",
}

MODULES = {
    "tensorflow.contrib": old(rest=_CONTRIB, **{name: f"{_CONTRIB}.{path}" for name, path in _ALIASES.items()}),
    **{f"tensorflow.contrib.{name}": module for name, module in {**_MODULES, **_DEEP_PATHS}.items()},
}
