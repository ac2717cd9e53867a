"""Aligns listed faces into records. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("face", "make_tfrecords.py")
