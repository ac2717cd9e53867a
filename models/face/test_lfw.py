"""Verifies LFW pairs with a face net's features. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("face", "test_lfw.py")
