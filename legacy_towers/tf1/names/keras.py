"""`tf.keras`: 1.15's, and then the names that only tf-keras has."""

from ..views import OldModule, old, original

KERAS = original("tensorflow.python.keras")
_THEN = f"{KERAS}.api._v1.keras"
LATER = "legacy_towers._tf.later_keras:keras"
_PACKAGES = """activations applications backend callbacks constraints experimental initializers layers
    layers.experimental losses metrics mixed_precision models optimizers optimizers.schedules preprocessing
    preprocessing.image regularizers utils"""


def _public(path: str) -> OldModule:
    return old(_THEN + path, rest=LATER + path)


MODULES = {
    "tensorflow.keras": _public(""),
    **{f"tensorflow.keras.{package}": _public(f".{package}") for package in _PACKAGES.split()},
    "tensorflow.keras.optimizers.legacy": OldModule(same_as="tensorflow.keras.optimizers"),
    "tensorflow.contrib.keras": old(original("tensorflow.contrib.keras"), rest=_THEN),
}
