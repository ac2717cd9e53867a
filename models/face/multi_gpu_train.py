"""Trains a face net on several towers. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("face", "multi_gpu_train.py")
