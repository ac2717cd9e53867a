"""TowerTrainer and its parts. Nothing here knows a model."""
