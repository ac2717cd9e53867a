"""What old code sees if it was written for a version before 1.15. Names that came later stay visible."""

from collections.abc import Mapping
from dataclasses import replace

from ..versions import Version
from ..views import OURS, OldModule, old, picked
from .core import V1

_OPS = f"{OURS}.older.ops"
_VARIABLES = f"{OURS}.older.variables"
_LAYERS = f"{OURS}.older.layers"
_CELLS = f"{OURS}.older.cells"
_LOOPS = f"{OURS}.older.loops"
_FLAGS = f"{OURS}.older.flags"
_SEQ2SEQ = f"{OURS}.older.seq2seq:MODULE"


def _in(modules: str, names: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """The same names in several modules. A dot stands for `tensorflow` itself."""
    return [(f"tensorflow.{module}".rstrip("."), names) for module in modules.split()]


def _renamed(**today: str) -> dict[str, str]:
    return {name: f"{V1}:{place}" for name, place in today.items()}


_WRAPPERS = picked(_CELLS, "EmbeddingWrapper InputProjectionWrapper OutputProjectionWrapper")
_CORE_CELLS = picked(_CELLS, "RNNCell BasicRNNCell BasicLSTMCell GRUCell LSTMCell MultiRNNCell")
_OTHER_CELLS = "LayerNormBasicLSTMCell NASCell GRUBlockCell LSTMBlockCell CoupledInputForgetGateLSTMCell"
_LINEAR = {"_linear": f"{_CELLS}:linear"}
_DEEP_CELLS = "contrib.rnn.python.ops.core_rnn_cell contrib.rnn.python.ops.core_rnn_cell_impl"
_SUMMARIES = "scalar_summary histogram_summary image_summary audio_summary merge_summary merge_all_summaries"
_CROSS_ENTROPIES = " ".join(
    f"{kind}_cross_entropy_with_logits" for kind in ("softmax", "sparse_softmax", "sigmoid", "weighted")
)
_LOSSES = """absolute_difference compute_weighted_loss cosine_distance hinge_loss log_loss mean_pairwise_squared_error
    mean_squared_error sigmoid_cross_entropy softmax_cross_entropy sparse_softmax_cross_entropy"""
_MODELS = """attention_decoder basic_rnn_seq2seq embedding_attention_decoder embedding_attention_seq2seq
    embedding_rnn_decoder embedding_rnn_seq2seq embedding_tied_rnn_seq2seq model_with_buckets one2many_rnn_seq2seq
    rnn_decoder sequence_loss sequence_loss_by_example tied_rnn_seq2seq"""

# Names that 1.15 lacks, by the last version that had them.
_GONE = {
    (0, 12): [
        *_in(". python.ops.math_ops", _renamed(mul="multiply", sub="subtract", neg="negative", complex_abs="abs")),
        *_in(". python.ops.math_ops", picked(_OPS, "batch_matmul select")),
        *_in(". python.ops.array_ops", _renamed(pack="stack", unpack="unstack", concat_v2="concat")),
        *_in(". python.ops.array_ops", picked(_OPS, "split_v")),
        *_in(".", picked("tensorflow.python.ops.logging_ops", _SUMMARIES)),
        *_in("train", _renamed(SummaryWriter="summary.FileWriter", SummaryWriterCache="summary.FileWriterCache")),
        *_in("train", _renamed(SyncReplicasOptimizerV2="train.SyncReplicasOptimizer")),
        *_in("nn python.ops.rnn", picked(_LOOPS, "rnn bidirectional_rnn state_saving_rnn")),
        *_in("nn.rnn_cell", {**_WRAPPERS, **_LINEAR}),
        *_in("nn python.ops", {"seq2seq": _SEQ2SEQ}),
    ],
    (0, 11): [
        *_in(". python.ops.math_ops", _renamed(inv="reciprocal")),
        *_in(".", _renamed(listdiff="setdiff1d", list_diff="setdiff1d")),
        *_in("image", _renamed(per_image_whitening="image.per_image_standardization")),
    ],
}

# Names that have changed their meaning, by the last version before the change.
_CHANGED = {
    (1, 4): [
        *_in("flags", picked(_FLAGS, "FLAGS DEFINE_string DEFINE_integer DEFINE_float DEFINE_bool DEFINE_boolean")),
        *_in("flags", picked(_FLAGS, "mark_flag_as_required mark_flags_as_required")),
        *_in("flags", {"_global_parser": f"{_FLAGS}:parser", "_FlagValues": f"{_FLAGS}:FlagValues"}),
        *_in("app python.platform.app", picked(_FLAGS, "run")),
    ],
    (1, 3): [
        *_in("contrib.slim contrib.layers contrib.layers.python.layers", picked(_LAYERS, "batch_norm")),
        *_in("contrib.layers.python.layers.layers", picked(_LAYERS, "batch_norm")),
        *_in("layers", picked(_LAYERS, "batch_normalization")),
    ],
    (1, 1): [
        *_in(f"nn.rnn_cell python.ops.rnn_cell_impl contrib.rnn {_DEEP_CELLS}", _CORE_CELLS),
        *_in(f"python.ops.rnn_cell_impl contrib.rnn {_DEEP_CELLS}", {**_WRAPPERS, **_LINEAR}),
        *_in("python.ops.rnn_cell_impl", {"_RNNCell": f"{_CELLS}:RNNCell"}),
        *_in("contrib.rnn contrib.rnn.python.ops.rnn_cell", picked(_CELLS, f"{_OTHER_CELLS} AttentionCellWrapper")),
        *_in("contrib.legacy_seq2seq", picked(_SEQ2SEQ, _MODELS)),
    ],
    (0, 12): [
        *_in(". python.ops.array_ops", picked(_OPS, "concat split reverse")),
        *_in(". python.ops.sparse_ops", picked(_OPS, "sparse_split")),
        *_in(". python.ops.math_ops", {**_renamed(mod="truncatemod"), **picked(_OPS, "div floordiv")}),
        *_in(". python.ops.variable_scope", picked(_VARIABLES, "get_variable")),
        *_in(". python.ops.array_ops python.ops.init_ops", picked(_VARIABLES, "zeros_initializer")),
        *_in(". python.ops.init_ops", picked(_VARIABLES, "uniform_unit_scaling_initializer orthogonal_initializer")),
        *_in("nn python.ops.nn python.ops.nn_ops", picked(_OPS, _CROSS_ENTROPIES)),
        *_in("nn python.ops.nn", picked(_OPS, "sampled_softmax_loss nce_loss log_poisson_loss")),
        *_in("nn python.ops.ctc_ops", picked(_OPS, "ctc_loss")),
        *_in("nn python.ops.rnn", picked(_LOOPS, "dynamic_rnn bidirectional_dynamic_rnn raw_rnn")),
        *_in("image", picked(_OPS, "resize_images")),
        *_in("contrib.losses contrib.slim.losses", picked(_LAYERS, _LOSSES)),
        *_in("train python.training.moving_averages", {"ExponentialMovingAverage": f"{_VARIABLES}:DebiasedAverage"}),
        *_in("python.training.moving_averages", {"assign_moving_average": f"{_VARIABLES}:assign_debiased_average"}),
    ],
    (0, 11): [
        *_in(". python.ops.array_ops python.ops.init_ops", picked(_VARIABLES, "ones_initializer")),
        *_in("train python.training.moving_averages", picked(f"{V1}:train", "ExponentialMovingAverage")),
        *_in("python.training.moving_averages", {"assign_moving_average": f"{_VARIABLES}:assign_plain_average"}),
        *_in("train", {"Saver": f"{_VARIABLES}:OneFileSaver"}),
    ],
}

# The modules above that 1.15's tables do not list, and that are not at the same path today.
_UNLISTED = {
    "tensorflow.contrib.slim.losses": old("tf_slim.losses"),
    "tensorflow.contrib.legacy_seq2seq": old(rest=f"{OURS}.original.tensorflow.contrib.legacy_seq2seq"),
}

LAST_VERSION_WITH = {
    f"{module}.{name}": f"{major}.{minor}"
    for (major, minor), changes in _GONE.items()
    for module, names in changes
    for name in names
}


def as_of(version: Version, modules: Mapping[str, OldModule]) -> dict[str, OldModule]:
    """1.15's table of modules, with each change undone back to `version`."""
    table = dict(modules)
    for last in sorted({*_GONE, *_CHANGED}, reverse=True):
        if version <= last:
            for path, names in (*_GONE.get(last, ()), *_CHANGED[last]):
                module = table.get(path) or _UNLISTED.get(path) or old(path)
                table[path] = replace(module, names={**module.names, **names})
    return table
