"""Which modules are loaded from the official wheels, and what those modules find when they import others."""

from .. import wheels
from ..views import OURS, OldModule, old, original, picked
from . import core
from .core import V1

_PRIVATE = "tensorflow.python"
_CONTRIB = "tensorflow.contrib"
_GONE = "legacy_towers._tf.originals"
_OLDER = f"{OURS}.contrib.older_arguments"
_NOTICES = "deprecated deprecated_args deprecated_arg_values"
_FOR_KERAS = "legacy_towers._tf.old_keras"
_TF_KERAS = "legacy_towers._tf.tf_keras_objects"
_ABSENT = f"{_GONE}:Absent"
_UNREGISTERED = f"{_GONE}:Unregistered"

# Each package's wheel, and its folder there. The longest name that fits a module decides.
FOLDERS = {
    "tensorflow": (wheels.TENSORFLOW, "tensorflow_core"),
    "tensorflow_estimator": (wheels.ESTIMATOR, "tensorflow_estimator"),
    "keras": (wheels.KERAS, "keras"),
    "keras_applications": (wheels.KERAS_APPLICATIONS, "keras_applications"),
    "keras_preprocessing": (wheels.KERAS_PREPROCESSING, "keras_preprocessing"),
}

# The modules and packages that are loaded from there. All others are today's.
SERVED = (
    _CONTRIB,
    "tensorflow._api.v1.feature_column",
    "tensorflow._api.v1.layers",
    "tensorflow._api.v1.nn.rnn_cell",
    "tensorflow.core.framework.remote_fused_graph_execute_info_pb2",
    "tensorflow.core.kernels",
    f"{_PRIVATE}.data.experimental.ops.threadpool",
    f"{_PRIVATE}.distribute.all_reduce",
    f"{_PRIVATE}.distribute.estimator_training",
    f"{_PRIVATE}.estimator",
    f"{_PRIVATE}.feature_column",
    f"{_PRIVATE}.framework.composite_tensor_utils",
    f"{_PRIVATE}.keras",
    f"{_PRIVATE}.layers",
    f"{_PRIVATE}.ops.distributions.transformed_distribution",
    f"{_PRIVATE}.ops.losses.loss_reduction",
    f"{_PRIVATE}.ops.rnn",
    f"{_PRIVATE}.ops.rnn_cell",
    f"{_PRIVATE}.ops.rnn_cell_impl",
    f"{_PRIVATE}.ops.rnn_cell_wrapper_impl",
    *(f"{_PRIVATE}.tpu.{name}" for name in ["async_checkpoint", "error_handling", "tpu_config", "tpu_context"]),
    *(f"{_PRIVATE}.tpu.{name}" for name in ["tpu_embedding", "tpu_embedding_gradient", "tpu_estimator", "util"]),
    *(f"{_PRIVATE}.tpu.{name}" for name in ["_tpu_estimator_embedding", "session_support"]),
    f"{_PRIVATE}.training.tracking.layer_utils",
    f"{_PRIVATE}.util.compat_internal",
    "tensorflow_estimator",
    "keras",
    "keras_applications",
    "keras_preprocessing",
)


def is_served(name: str) -> bool:
    return f"{name}.".startswith(tuple(f"{served}." for served in SERVED))


ROOTS = {name: old(rest=original(name)) for name in SERVED}
ROOTS.update(dict.fromkeys(["tensorflow._api", "tensorflow._api.v1", "tensorflow._api.v1.nn"], old()))
ROOTS[f"{_PRIVATE}.training.tracking"] = old()

# By a served module's name, the places of functions that are given the module once it has run, and may change it.
REPAIRS = {
    f"{_CONTRIB}.copy_graph.python.util.copy_elements": f"{_GONE}:with_operation_constructor",
    f"{_CONTRIB}.graph_editor.transform": f"{_GONE}:with_operation_constructor",
    f"{_PRIVATE}.keras.utils.tf_utils": f"{_GONE}:accept_composite_inputs",
    f"{_CONTRIB}.distribute.python.mirrored_strategy": f"{_GONE}:with_collective_keys",
    f"{_CONTRIB}.learn.python.learn.datasets.base": f"{OURS}.contrib.downloads:stay_offline",
    f"{_PRIVATE}.keras.engine.base_layer_utils": f"{_GONE}:without_autocast {_GONE}:announce_layers",
    f"{_CONTRIB}.opt.python.training.weight_decay_optimizers": f"{OURS}.contrib.weight_decay:decay_after_the_gradient",
    f"{_PRIVATE}.ops.rnn_cell_impl": f"{_OLDER}:accept_input_size {_TF_KERAS}:accept_state_tuples",
    f"{_CONTRIB}.seq2seq.python.ops.loss": f"{_OLDER}:accept_positional_losses",
    f"{_CONTRIB}.legacy_seq2seq.python.ops.seq2seq": f"{_OLDER}:accept_positional_losses",
    f"{_PRIVATE}.keras.saving.hdf5_format": f"{OURS}.keras_files:read_attributes_as_bytes",
    f"{_PRIVATE}.keras.backend": f"{_FOR_KERAS}:with_todays_functions",
    f"{_PRIVATE}.keras.engine.training": f"{_FOR_KERAS}:with_graph_loops",
    f"{_PRIVATE}.keras.engine.training_utils": f"{_FOR_KERAS}:without_shuffle_warning",
    f"{_PRIVATE}.keras.engine.input_layer": f"{_TF_KERAS}:watch_inputs",
    f"{_PRIVATE}.keras.engine.input_spec": f"{_TF_KERAS}:accept_input_specs",
    f"{_PRIVATE}.keras.engine.sequential": f"{_TF_KERAS}:accept_layers",
    f"{_PRIVATE}.keras.optimizer_v2.learning_rate_schedule": f"{_TF_KERAS}:accept_schedules",
    f"{_PRIVATE}.keras.saving.save": f"{OURS}.keras_files:with_todays_saved_models",
    f"{_PRIVATE}.keras.utils.generic_utils": f"{_TF_KERAS}:accept_names",
    "keras.engine.saving": f"{OURS}.keras_files:read_attributes_as_bytes",
}


def _private(name: str, *sources: str, **names: str) -> dict[str, OldModule]:
    """A private module as old code sees it, with more names."""
    path = f"{_PRIVATE}.{name}"
    seen = core.MODULES.get(path, old(path))
    return {path: old(*seen.sources, *sources, **{**seen.names, **names})}


def _moved(name: str, *sources: str, **names: str) -> dict[str, OldModule]:
    """A private module that is gone. Its sources are written without `tensorflow.python`."""
    return {f"{_PRIVATE}.{name}": old(*(f"{_PRIVATE}.{source}" for source in sources), **names)}


def _absent(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), _ABSENT)


def _slim(package: str, today: str, children: str) -> dict[str, OldModule]:
    return {f"{_CONTRIB}.{package}.{child}": old(f"tf_slim.{today}{child}") for child in children.split()}


# There is one copy of each of these, tf-slim's, so that an `arg_scope` holds for every path to a function.
SLIM = {
    **_slim("framework.python.ops", "ops.", "arg_scope"),
    f"{_CONTRIB}.framework.python.ops.variables": old(
        "tf_slim.ops.variables", original(f"{_CONTRIB}.framework.python.ops.variables")
    ),
    **_slim("layers.python.layers", "layers.", "initializers layers normalization regularizers summaries utils"),
}

# What the served modules see in place of what old code sees.
MODULES = {
    **SLIM,
    f"{_CONTRIB}.util.loader": old(load_op_library=f"{OURS}.contrib.compiled:OpLibrary"),
    **_private("util.tf_export", **dict.fromkeys(["tf_export", "keras_export", "estimator_export"], _UNREGISTERED)),
    **_private("util.deprecation", **dict.fromkeys(_NOTICES.split(), _UNREGISTERED)),
    # In a port, TensorFlow 2's behaviour is on, and they would choose its layers, initialisers and casts.
    **_private("tf2", enabled=f"{_GONE}:never"),
    **_private("util.all_util", remove_undocumented=f"{_GONE}:remove_undocumented"),
    **_private("util.lazy_loader", LazyLoader=f"{_GONE}:lazy_module"),
    # A public module wraps itself to warn of deprecated names, unless it is already an instance of this.
    **_private("util.module_wrapper", TFModuleWrapper="builtins:object"),
    **_private(
        "framework.ops",
        RegisterGradient=f"{_GONE}:register_gradient",
        NotDifferentiable=f"{_GONE}:no_gradient",
        NoGradient=f"{_GONE}:no_gradient",
        _TensorLike=f"{_PRIVATE}.types.internal:NativeObject",
        RegisterShape=_UNREGISTERED,
        register_dense_tensor_like_type=_UNREGISTERED,
        convert_n_to_tensor_or_indexed_slices=(
            f"{_PRIVATE}.framework.indexed_slices:convert_n_to_tensor_or_indexed_slices"
        ),
    ),
    **_private("framework.common_shapes", **_absent("call_cpp_shape_fn")),
    **_private("framework.load_library", load_file_system_library=_UNREGISTERED),
    **_private("framework.op_def_registry", get_registered_ops=f"{_GONE}:RegisteredOps"),
    **_private("framework.device", DeviceSpec=f"{V1}:DeviceSpec"),
    **_private("ops.resource_variable_ops", **picked(f"{_PRIVATE}.ops.ref_variable", "_to_proto_fn _from_proto_fn")),
    **_private("ops.variables", Variable=f"{_PRIVATE}.ops.variables:Variable"),
    **_private("ops.random_ops", **picked(V1, "random_crop")),
    **_private("ops.summary_ops_v2", **_absent("create_db_writer")),
    **_private("data.ops.iterator_ops", IteratorV2=f"{_PRIVATE}.data.ops.iterator_ops:OwnedIterator"),
    **_private("eager.context", list_devices=f"{_GONE}:list_devices"),
    **_private("eager.function", defun=f"{V1}:function", Function=f"{_PRIVATE}.eager.def_function:Function"),
    **_private("pywrap_tensorflow", **_absent("DeleteStatSummarizer NewStatSummarizer StatSummarizer")),
    **_private("tpu.tpu", **picked(f"{_PRIVATE}.tpu.tpu_replication", "_TPU_REPLICATE_ATTR outside_compilation")),
    **_moved("distribute.distribution_strategy_context", "distribute.distribute_lib"),
    **_moved("eager.profiler", **dict.fromkeys(["start", "stop", "save"], f"{_FOR_KERAS}:no_profile")),
    **_private("module.module", Module=f"{_TF_KERAS}:Module"),
    **_moved(
        "eager.execution_callbacks",
        **_absent("ExecutionCallback add_execution_callback clear_execution_callbacks errstate seterr"),
        **_absent("inf_callback inf_nan_callback nan_callback"),
    ),
    **_moved("profiler.profile_context", **_absent("ProfileContext")),
    **_moved("training.tracking.base", "trackable.base"),
    **_moved("training.tracking.data_structures", "trackable.data_structures"),
    **_moved("training.tracking.graph_view", "checkpoint.graph_view"),
    **_moved("training.tracking.python_state", "trackable.python_state"),
    **_moved(
        "training.tracking.tracking",
        *("trackable.autotrackable", "trackable.resource", "trackable.asset"),
        cached_per_instance=f"{_PRIVATE}.keras.utils.layer_utils:cached_per_instance",
        delete_tracking=f"{_GONE}:delete_tracking",
    ),
    **_moved("tpu.profiler"),
    "tensorflow.tools.graph_transforms": old(**_absent("TransformGraph")),
    **_private("tpu.tpu_strategy_util", initialize_tpu_system=f"{V1}:tpu.experimental.initialize_tpu_system"),
    **_private("data.experimental.ops.iterator_ops", **_absent("CheckpointInputPipelineHook")),
    **_private("distribute.distribute_lib", **picked(f"{V1}:distribute", "get_loss_reduction")),
    **_moved("training.checkpoint_management", "checkpoint.checkpoint_management"),
    **_private("ops.boosted_trees_ops", **_absent("TreeEnsemble")),  # its ops have lost their kernels
    **_private("distribute.input_lib", DatasetIterator=f"{_PRIVATE}.distribute.v1.input_lib:DatasetIterator"),
    **_private(
        "distribute.parameter_server_strategy",
        ParameterServerStrategy=f"{V1}:distribute.experimental.ParameterServerStrategy",
    ),
    **_moved("training.tracking.util", "checkpoint.checkpoint", **picked(_FOR_KERAS, "saver_with_op_caching")),
    **_private("eager.def_function", RUN_FUNCTIONS_EAGERLY=f"{_FOR_KERAS}:OFF"),
    **_private("platform.build_info", is_rocm_build=f"{_FOR_KERAS}:OFF"),
    **_private("util.nest", _sorted="builtins:sorted"),
    **_private("saved_model.constants", **picked(_FOR_KERAS, "SAVED_MODEL_FILENAME_JSON")),
    **_private("saved_model.utils_impl", f"{_PRIVATE}.saved_model.path_helpers"),
}
