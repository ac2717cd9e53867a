"""tf-keras, for the names that 1.15's Keras lacks. Only the use of such a name imports this."""

from tf_keras.api._v1 import keras

from .tf_keras_objects import adapt_calls

__all__ = ["keras"]

adapt_calls()
