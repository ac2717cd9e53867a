"""Files for the tests of the ways to start old code."""

from pathlib import Path
from textwrap import dedent

from processes import run

HALF = "print(7 / 2)"
OLD_NET = """import sys, tensorflow as tf
print(tf.Session().run(tf.contrib.slim.flatten(tf.ones([1, 1, 1]))), tf.executing_eagerly())
"""


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n") + "\n")
    return path


def shell(text, *arguments, flags=(), **options):
    return run("run", *flags, write("train.sh", text), *arguments, **options)
