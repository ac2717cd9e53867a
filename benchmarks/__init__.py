"""Speed and memory, beside PyTorch and Keras. docs/speed.md has the method."""
