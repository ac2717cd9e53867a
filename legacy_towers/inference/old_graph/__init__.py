"""A model from a saved graph alone. `model.py` goes through the stages: reading, cutting, modes and batches."""
