"""TensorFlow 1 outside contrib. Nearly all of it is `tf.compat.v1`."""

from ..views import OURS, OldModule, old, original, picked

V1 = "tensorflow.compat.v1"
LINEAR = original("tensorflow.contrib.rnn.python.ops.core_rnn_cell:_linear")
_PRIVATE = "tensorflow.python"
RNN_LOOPS = original(f"{_PRIVATE}.ops.rnn")
_SPELLINGS = f"{OURS}.spellings"


def _private(name: str, *more_sources: str, **names: str) -> dict[str, OldModule]:
    """A private module that has lost some names."""
    path = f"{_PRIVATE}.{name}"
    return {path: old(path, *more_sources, **names)}


_CROSS_ENTROPIES = (
    "softmax_cross_entropy_with_logits sparse_softmax_cross_entropy_with_logits sigmoid_cross_entropy_with_logits"
)
_RNNS = "dynamic_rnn bidirectional_dynamic_rnn raw_rnn static_rnn static_bidirectional_rnn static_state_saving_rnn"

MODULES = {
    "tensorflow": old(
        V1,
        **picked(_SPELLINGS, "matmul scatter_nd concat split reverse name_scope"),
    ),
    "tensorflow.version": old(f"{V1}:version"),
    "tensorflow.compat": old(f"{V1}:compat"),
    "tensorflow.compat.v1": OldModule(same_as="tensorflow"),
    "tensorflow.layers": old(rest=original("tensorflow._api.v1.layers")),
    "tensorflow.nn": old(
        f"{V1}:nn",
        **picked(_SPELLINGS, f"conv2d_transpose top_k ctc_loss nce_loss sampled_softmax_loss {_CROSS_ENTROPIES}"),
        **picked(RNN_LOOPS, _RNNS),
    ),
    "tensorflow.nn.rnn_cell": old(rest=original("tensorflow._api.v1.nn.rnn_cell")),
    "tensorflow.estimator": old(rest=original("tensorflow_estimator.python.estimator.api._v1.estimator")),
    "tensorflow.feature_column": old(rest=original("tensorflow._api.v1.feature_column")),
    "tensorflow.train": old(f"{V1}:train"),
    "tensorflow.image": old(f"{V1}:image"),
    "tensorflow.app": old(f"{V1}:app"),
    "tensorflow.flags": old(f"{OURS}.flags", f"{V1}:flags"),
    "tensorflow.app.flags": OldModule(same_as="tensorflow.flags"),
    "tensorflow.gfile": old(f"{V1}:gfile"),
    "tensorflow.io": old(f"{V1}:io"),
    "tensorflow.io.gfile": old(f"{V1}:io.gfile"),
    "tensorflow.pywrap_tensorflow": OldModule(same_as=f"{_PRIVATE}.pywrap_tensorflow"),
    "tensorflow.core": old("tensorflow.core"),
    "tensorflow.tools": old("tensorflow.tools"),
    **dict.fromkeys(["tensorflow.examples", "tensorflow.examples.tutorials"], old()),
    "tensorflow.examples.tutorials.mnist": old(),
    "tensorflow.examples.tutorials.mnist.input_data": old(f"{OURS}.contrib.mnist"),
    # Private modules that old code commonly imports.
    f"{_PRIVATE}.platform.flags": OldModule(same_as="tensorflow.flags"),
    f"{_PRIVATE}.ops.rnn_cell": OldModule(same_as=f"{_PRIVATE}.ops.rnn_cell_impl"),
    f"{_PRIVATE}.ops.rnn_cell_impl": old(original(f"{_PRIVATE}.ops.rnn_cell_impl"), _linear=LINEAR),
    f"{_PRIVATE}.ops.gen_cudnn_rnn_ops": old(f"{OURS}.contrib.cudnn"),
    f"{_PRIVATE}.ops.nccl_ops": old(f"{OURS}.contrib.nccl"),
    f"{_PRIVATE}.training.training_ops": old(f"{_PRIVATE}.ops.gen_training_ops"),
    **_private("pywrap_tensorflow", NewCheckpointReader=f"{V1}:train.NewCheckpointReader"),
    **_private(
        "framework.ops",
        **picked(V1, "Tensor IndexedSlices convert_to_tensor_or_indexed_slices register_tensor_conversion_function"),
    ),
    **_private("framework.graph_util", f"{V1}:graph_util"),
    **_private("ops.array_ops", **picked(V1, "stack unstack")),
    **_private("ops.control_flow_ops", **picked(V1, "cond case switch_case while_loop Assert")),
    **_private("ops.variable_scope", variable=f"{V1}:Variable", **picked(V1, "enable_resource_variables")),
    **_private(
        "ops.variables", VariableV1=f"{V1}:Variable", Variable=f"{V1}:Variable", **picked(V1, "is_variable_initialized")
    ),
    **_private("util.nest", is_sequence=f"{_PRIVATE}.util.nest:is_nested"),
}
