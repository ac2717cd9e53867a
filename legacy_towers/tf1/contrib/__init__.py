"""The parts of `tf.contrib` that neither tf-slim, tf-keras nor `tf.compat.v1` has kept."""
