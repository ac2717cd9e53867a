"""Trains the captcha net on several towers. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("captcha", "captcha_multi_gpu_train.py")
