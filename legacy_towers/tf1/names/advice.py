"""The nearest replacement for what we lack, by the name or by the package that holds it."""

_CONTRIB = "tensorflow.contrib"
_COLUMNS = (
    "bucketized_column crossed_column embedding_column one_hot_column real_valued_column shared_embedding_columns "
    "sparse_column_with_hash_bucket sparse_column_with_integerized_feature sparse_column_with_keys "
    "sparse_column_with_vocabulary_file weighted_sparse_column input_from_feature_columns feature_column"
)
_ESTIMATOR = "Estimators ended with TensorFlow 2.15. Call the model function from a TowerTrainer's tower_loss."

# Names that were gone by TensorFlow 1.0, or soon after.
_RENAMED = {
    "pack": "stack",
    "unpack": "unstack",
    "mul": "multiply",
    "sub": "subtract",
    "neg": "negative",
    "inv": "reciprocal",
    "select": "where",
    "concat_v2": "concat",
    "batch_matmul": "matmul",
    "complex_abs": "abs",
    "scalar_summary": "summary.scalar",
    "histogram_summary": "summary.histogram",
    "image_summary": "summary.image",
    "merge_summary": "summary.merge",
    "merge_all_summaries": "summary.merge_all",
}

ADVICE = {
    **{f"tensorflow.{name}": f"Use tf.{today}." for name, today in _RENAMED.items()},
    **{f"{_CONTRIB}.layers.{name}": "Use tf.feature_column." for name in _COLUMNS.split()},
    "tensorflow.estimator": _ESTIMATOR,
    "tensorflow.models": "The tutorials' models moved to github.com/tensorflow/models. Put the file beside the script.",
    "tensorflow.python": "That was private to TensorFlow. Look for a public name in tf.compat.v1.",
    _CONTRIB: "docs/old-code.md lists the parts of contrib that are covered.",
    f"{_CONTRIB}.crf": "Use the CRF functions of tensorflow_addons.text, copied into your project.",
    f"{_CONTRIB}.cudnn_rnn": "Use tf.contrib.rnn.LSTMBlockFusedCell or tf.nn.dynamic_rnn. The variables' names differ.",
    f"{_CONTRIB}.data": "Look in tf.data and tf.data.experimental.",
    f"{_CONTRIB}.distribute": "Use tf.distribute, or a TowerTrainer.",
    f"{_CONTRIB}.distributions": "Use tf.distributions or tensorflow_probability.distributions.",
    f"{_CONTRIB}.eager": "Eager execution is TensorFlow 2's default: run this file with plain Python.",
    f"{_CONTRIB}.estimator": _ESTIMATOR,
    f"{_CONTRIB}.framework": "Look in tf.train and tf.contrib.slim.",
    f"{_CONTRIB}.gan": "Use the package tensorflow_gan, or a TowerTrainer with two updates.",
    f"{_CONTRIB}.image": "Use tf.image or tf.raw_ops.ImageProjectiveTransformV3.",
    f"{_CONTRIB}.layers": "Look in tf.layers and tf.nn.",
    f"{_CONTRIB}.learn": _ESTIMATOR,
    f"{_CONTRIB}.legacy_seq2seq": "Only the losses and rnn_decoder are covered. Build a decoder on tf.nn.static_rnn.",
    f"{_CONTRIB}.lookup": "Use tf.lookup.",
    f"{_CONTRIB}.losses": "Look in tf.losses.",
    f"{_CONTRIB}.metrics": "Look in tf.metrics.",
    f"{_CONTRIB}.nn": "Look in tf.nn.",
    f"{_CONTRIB}.opt": "Use an optimizer of tf.train, such as tf.train.AdamOptimizer.",
    f"{_CONTRIB}.quantize": "Use the package tensorflow_model_optimization.",
    f"{_CONTRIB}.rnn": "Use tf.nn.rnn_cell.LSTMCell or GRUCell, or subclass tf.nn.rnn_cell.RNNCell.",
    f"{_CONTRIB}.seq2seq": "Only sequence_loss, tile_batch and hardmax are covered. Build a decoder on tf.nn.raw_rnn.",
    f"{_CONTRIB}.slim": "Look in the package tf_slim.",
    f"{_CONTRIB}.summary": "Use tf.summary.",
    f"{_CONTRIB}.tensorboard": "Use tensorboard.plugins.projector.",
    f"{_CONTRIB}.tfprof": "Use tf.profiler.",
    f"{_CONTRIB}.tpu": "Use tf.tpu.",
    f"{_CONTRIB}.training": "Look in tf.train and tf.data.",
    "numpy": "See NumPy 2's migration guide.",
    "scipy.misc": "Use Pillow for images, and scipy.datasets for samples.",
}
