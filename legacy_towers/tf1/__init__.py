"""Old code on today's TensorFlow, and every private TensorFlow name that we use."""
