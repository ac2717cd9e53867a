"""`tf.contrib`: tf-slim, tf-keras and `tf.compat.v1` wherever they have a name, and our own code for the rest."""

from ..views import OURS, OldModule, old, picked
from .core import CELLS, KERAS, V1

_OWN = f"{OURS}.contrib"
_PRIVATE = "tensorflow.python"
_NETS = "alexnet inception inception_v1 inception_v2 inception_v3 overfeat resnet_utils resnet_v1 resnet_v2 vgg"
_SLIM_DATA = "data_decoder data_provider dataset dataset_data_provider parallel_reader prefetch_queue tfexample_decoder"
_SLIM_LAYERS = "initializers layers normalization optimizers regularizers rev_block_lib summaries utils"


def _same(public: str, parent: str, children: str = "") -> dict[str, OldModule]:
    """Deep paths that offer what the public module does."""
    paths = [parent, *(f"{parent}.{child}" for child in children.split())]
    return dict.fromkeys(paths, _MODULES[public])


def _each(parent: str, today: str, children: str) -> dict[str, OldModule]:
    """Deep paths that are modules of tf-slim."""
    return {f"{parent}.{child}": old(f"{today}.{child}") for child in children.split()}


_ARG_SCOPE = picked("tf_slim", "arg_scope add_arg_scope current_arg_scope has_arg_scope arg_scoped_arguments")
_DATASETS = picked(f"{V1}:data", "Dataset Iterator TFRecordDataset TextLineDataset FixedLengthRecordDataset")

_MODULES = {
    "slim": old(f"{_OWN}.layers", "tf_slim"),
    "slim.nets": old(),
    "layers": old(f"{_OWN}.layers", "tf_slim.layers", summaries="tf_slim.layers.summaries"),
    "framework": old(
        f"{_OWN}.framework",
        "tf_slim.ops.variables",
        **_ARG_SCOPE,
        **picked(V1, "TensorSpec argsort sort is_tensor assert_same_float_dtype assert_scalar CriticalSection"),
        **picked(V1, "convert_to_tensor_or_sparse_tensor"),
        **picked(f"{V1}:train", "get_global_step create_global_step get_or_create_global_step assert_global_step"),
        **picked(f"{_PRIVATE}.framework.ops", "get_name_scope prepend_name_scope strip_name_scope"),
        **picked(f"{_PRIVATE}.framework.smart_cond", "smart_cond smart_case smart_constant_value"),
        **picked(f"{_PRIVATE}.util.deprecation", "deprecated deprecated_args deprecated_arg_values"),
        **picked(f"{_PRIVATE}.ops.init_ops", "convolutional_delta_orthogonal convolutional_orthogonal_1d"),
        **picked(f"{_PRIVATE}.ops.init_ops", "convolutional_orthogonal_2d convolutional_orthogonal_3d"),
        BoundedTensorSpec=f"{_PRIVATE}.framework.tensor_spec:BoundedTensorSpec",
        RecordInput=f"{_PRIVATE}.ops.data_flow_ops:RecordInput",
    ),
    "framework.nest": OldModule(same_as=f"{_PRIVATE}.util.nest"),
    "rnn": old(
        f"{_OWN}.cells",
        f"{_OWN}.sequences",
        *CELLS,
        **picked(f"{V1}:nn", "static_rnn static_bidirectional_rnn static_state_saving_rnn"),
        LayerRNNCell="tf_keras.src.layers.rnn.legacy_cells:LayerRNNCell",
        transpose_batch_time=f"{_PRIVATE}.ops.rnn:_transpose_batch_time",
        best_effort_input_batch_size=f"{_PRIVATE}.ops.rnn:_best_effort_input_batch_size",
    ),
    "seq2seq": old(f"{_OWN}.seq2seq"),
    "legacy_seq2seq": old(f"{_OWN}.legacy_seq2seq"),
    "losses": old("tf_slim.losses"),
    "losses.metric_learning": old("tf_slim.losses.metric_learning"),
    "metrics": old(
        "tf_slim.metrics",
        confusion_matrix=f"{V1}:confusion_matrix",
        **picked(f"{V1}:sets", "set_difference set_intersection set_size set_union"),
    ),
    "data": old(f"{_OWN}.data", f"{V1}:data.experimental", **_DATASETS),
    "opt": old(f"{_OWN}.optimizers", f"{_OWN}.optimizer_wrappers"),
    "nn": old(f"{_OWN}.nn", conv1d_transpose=f"{V1}:nn.conv1d_transpose"),
    "nccl": old(f"{_OWN}.nccl"),
    "training": old(
        f"{_OWN}.hparams",
        **picked("tf_slim.training.training", "add_gradients_summaries clip_gradient_norms clip_gradient_norms_fn"),
        **picked("tf_slim.training.training", "create_train_op multiply_gradients train"),
        **picked("tf_slim.training.evaluation", "StopAfterNEvalsHook SummaryAtEndHook checkpoints_iterator"),
        **picked("tf_slim.training.evaluation", "evaluate_once evaluate_repeatedly get_or_create_eval_step"),
        **picked("tf_slim.training.evaluation", "wait_for_new_checkpoint"),
    ),
    "gan": old(f"{_OWN}.gan"),
    "gan.eval": old(image_grid=f"{_OWN}.gan:image_grid"),
    "gan.eval.classifier_metrics": old(),
    "image": old(f"{_OWN}.image"),
    "distributions": old(f"{V1}:distributions"),
    "keras": old(KERAS),
    "lookup": old(
        **picked(f"{V1}:lookup", "KeyValueTensorInitializer TextFileInitializer TextFileIndex"),
        **picked(f"{_PRIVATE}.ops.lookup_ops", "HashTable index_table_from_file index_to_string_table_from_file"),
    ),
    "staging": old(StagingArea=f"{_PRIVATE}.ops.data_flow_ops:StagingArea"),
    "util": old(
        constant_value=f"{V1}:get_static_value",
        **picked(V1, "make_tensor_proto make_ndarray"),
    ),
    "learn.python.learn.datasets.mnist": old(f"{_OWN}.mnist"),
    "learn.datasets.mnist": old(f"{_OWN}.mnist"),
}

_DEEP_PATHS = {
    **_same("slim", "slim.python.slim"),
    **_each("slim.nets", "tf_slim.nets", _NETS),
    **_each("slim.python.slim.nets", "tf_slim.nets", _NETS),
    **_each("slim.python.slim.data", "tf_slim.data", _SLIM_DATA),
    **_each("slim.python.slim", "tf_slim", "evaluation learning model_analyzer queues summaries"),
    **_same("layers", "layers.python.layers", "embedding_ops encoders"),
    **_each("layers.python.layers", "tf_slim.layers", _SLIM_LAYERS),
    **_same("framework", "framework.python.framework", "checkpoint_utils tensor_util"),
    **_same("framework", "framework.python.ops", "arg_scope ops sort_ops variables"),
    **_same("rnn", "rnn.python.ops", "core_rnn fused_rnn_cell gru_ops lstm_ops rnn rnn_cell"),
    **dict.fromkeys(
        ["rnn.python.ops.core_rnn_cell", "rnn.python.ops.core_rnn_cell_impl"],
        old(*_MODULES["rnn"].sources, _linear=f"{_OWN}.cells:linear"),
    ),
    **_same("seq2seq", "seq2seq.python.ops", "loss"),
    **_same("legacy_seq2seq", "legacy_seq2seq.python.ops", "seq2seq"),
    **_same("losses", "losses.python.losses", "loss_ops"),
    **_same("losses.metric_learning", "losses.python.metric_learning", "metric_loss_ops"),
    **_same("metrics", "metrics.python.ops", "confusion_matrix_ops histogram_ops metric_ops set_ops"),
    **_same("metrics", "metrics.python.metrics", "classification"),
    **_same("data", "data.python.ops", "batching dataset_ops error_ops grouping interleave_ops prefetching_ops"),
    **_same("data", "data.python.ops", "readers resampling scan_ops shuffle_ops sliding"),
    **_same("opt", "opt.python.training", "adamax lars_optimizer lazy_adam_optimizer moving_average_optimizer"),
    **_same("opt", "opt.python.training", "nadam_optimizer weight_decay_optimizers"),
    **_same("nccl", "nccl.python.ops", "nccl_ops"),
    **_same("training", "training.python.training", "evaluation hparam training"),
    **_same("image", "image.python.ops", "image_ops"),
}

PUBLIC = [f"tensorflow.contrib.{name}" for name in _MODULES]
MODULES = {f"tensorflow.contrib.{name}": module for name, module in {**_MODULES, **_DEEP_PATHS}.items()}
