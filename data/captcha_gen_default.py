"""Draws captchas. See --help."""

from legacy_towers.commands import drop_in

if __name__ == "__main__":
    drop_in("captcha", "captcha_gen_default.py")
