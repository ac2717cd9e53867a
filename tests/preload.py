"""Imported once by the fork server, so that a test's process starts without importing TensorFlow again."""

from legacy_towers import runtime
from legacy_towers.recipes import MODELS, recipe_of

runtime.start_tensorflow()
for model in MODELS:
    recipe_of(model)
