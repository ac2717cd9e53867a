"""What versions of TensorFlow before 1.15 did otherwise. `names/older.py` says which version gets what."""
