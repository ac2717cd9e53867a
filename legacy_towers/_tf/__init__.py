"""Every private TensorFlow name that we use, and every process-wide patch."""
