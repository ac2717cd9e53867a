"""What recorded programs cannot show of Python 2: a real launch, a port's imports, and its strings' properties."""

import os
import pickle
import random
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
from processes import program, run

from legacy_towers.tf1.python2.strings import ByteString, as_bytes, as_text


def test_sets_have_one_order_and_any_byte_can_be_printed():
    Path("old.py").write_text('import sys\nprint list(set("abcdefghijklmnop")), sys.argv[1:], "\\xff"\n')
    env = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}
    command = [sys.executable, "-m", "legacy_towers", "run", "--python2", "old.py", "a b"]
    ours = subprocess.check_output(command, env={**env, "PYTHONIOENCODING": "utf-8"})

    seeded = [sys.executable, "-c", 'print(list(set("abcdefghijklmnop")), end="")']
    assert ours == subprocess.check_output(seeded, env={**env, "PYTHONHASHSEED": "0"}) + b" ['a b'] \xff\n"


def test_an_imported_model_keeps_its_bytes_and_the_port_gets_plain_ones():
    Path("zeros").write_bytes(b"a\0\0")
    model = """
        import tensorflow as tf
        BYTE = chr(200)
        def marker(): return tf.constant("\\xff" + BYTE)
        def length(): return tf.strings.length(open("zeros", "rb").read())
    """
    Path("model.py").write_text(dedent(model))
    port = program("""
        sys.path.insert(0, ".")
        with lt.tf1_imports(python2=True):
            import model
        print(model.marker().numpy(), model.length().numpy())
        with tf.Graph().as_default():
            fed = tf.placeholder(tf.string)
            print(tf.Session().run(model.marker() + fed, {fed: model.BYTE}))
    """)
    assert run(port).out == "b'\\xff\\xc8' 3\nb'\\xff\\xc8\\xc8'\n"


def test_any_bytes_survive_as_text_and_equal_it():
    generator = random.Random(0)
    for _ in range(500):
        data = bytes(generator.choices(b"\0 1a\xc3\xa9\xff", k=generator.randrange(5)))
        string, text = ByteString(data), as_text(data)

        assert as_bytes(text) == bytes(string) == bytes(memoryview(string)) == data
        assert {text: 1}[string] == {string: 1}[text]
        assert np.array([string]).dtype.kind == "S"
        assert pickle.dumps(string).count(b"legacy_towers") == 0
        assert pickle.loads(pickle.dumps(string)) == data
