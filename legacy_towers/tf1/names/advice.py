"""The nearest replacement for what we lack, by the name or by the package that holds it."""

from ..versions import pass_version
from .older import LAST_VERSION_WITH

_CONTRIB = "tensorflow.contrib"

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

_REPLACEMENTS = {f"tensorflow.{name}": f"Use tf.{today}. " for name, today in _RENAMED.items()}

ADVICE = {
    **{name: _REPLACEMENTS.get(name, "") + pass_version(last) for name, last in LAST_VERSION_WITH.items()},
    "tensorflow.nn.deconv2d": "Use tf.nn.conv2d_transpose.",
    "tensorflow.models": "The tutorials' models moved to github.com/tensorflow/models. Put the file beside the script.",
    "tensorflow.python": "That was private to TensorFlow. Look for a public name in tf.compat.v1.",
    _CONTRIB: "docs/compatibility.md says which parts of contrib are covered.",
    f"{_CONTRIB}.gan": "Use the package tensorflow_gan, or a TowerTrainer with two updates.",
    "numpy": "See NumPy 2's migration guide.",
    "scipy.misc": "Use Pillow for images, and scipy.datasets for samples.",
}
