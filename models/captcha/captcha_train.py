"""Trains the captcha net on one tower, without end. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("captcha", "captcha_train.py")
