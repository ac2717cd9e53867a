"""Sessions under `legacy-towers run`."""

from pathlib import Path

from processes import run


def test_a_variable_starts_from_a_resource_variables_initialized_value():
    Path("old.py").write_text("""
import tensorflow as tf
w = tf.get_variable("w", initializer=3.0, use_resource=True)
twice = tf.Variable(w.initialized_value() * 2)
session = tf.Session()
session.run(twice.initializer)
print(session.run(twice))
w.load(5.0, session)
session.run(twice.initializer)
print(session.run(twice))
""")
    assert run("run", "old.py").out.split() == ["6.0", "10.0"]
