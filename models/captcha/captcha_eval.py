"""Scores the captcha net on the validation records. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("captcha", "captcha_eval.py")
