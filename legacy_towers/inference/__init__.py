"""A model's inference, described once, and what follows from it: evaluation, prediction and export."""
