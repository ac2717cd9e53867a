"""Old code on today's TensorFlow."""
