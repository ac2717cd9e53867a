"""Trains CapsNet on several towers. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("capsnet", "distributed_train.py")
