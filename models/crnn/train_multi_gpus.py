"""Trains the CRNN on several towers. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("crnn", "train_multi_gpus.py")
