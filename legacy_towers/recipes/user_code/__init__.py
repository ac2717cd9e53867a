"""Following a user's edited copy of a model's original repository. See docs/model-code.md."""
