"""Installed libraries that were written for TensorFlow 1."""

import pytest
from launching import shell, write
from processes import Process, program, refusal, run

INSTALLED = "lib/site-packages"
FIND = f"import sys\nsys.path.append({INSTALLED!r})\n"


@pytest.fixture(autouse=True)
def library():
    write(f"{INSTALLED}/oldlib/__init__.py", "def late():\n    from . import nets\n    return nets.name")
    write(f"{INSTALLED}/oldlib/nets.py", "import tensorflow as tf\nname = tf.contrib.slim.flatten.__name__")
    write(f"{INSTALLED}/slimlib.py", "from tensorflow.contrib import slim")
    write(f"{INSTALLED}/halflib.py", "print(7 / 2)")


def failure(*words):
    process = Process(*words)
    process.wait_until(lambda: False)
    assert process.status == 1
    return process.err


@pytest.mark.parametrize(
    ("statement", "name"), [("import oldlib; oldlib.late()", "oldlib"), ("import slimlib", "slimlib")]
)
def test_the_message_gives_the_flag(statement, name):
    assert f"pass --old_packages={name} " in failure("run", write("train.py", FIND + statement))


def test_another_error_in_a_package_gets_no_such_advice():
    assert "old_packages" not in failure("run", write("train.py", FIND + "import oldlib; oldlib.absent"))


def test_a_marked_package_is_old_code_in_its_late_imports_too():
    train = write("train.py", "import oldlib\nprint(oldlib.late())")
    launcher = program(FIND + "from legacy_towers.commands import run\nrun.run(sys.argv[1:])")
    assert run(launcher, "--old_packages", "oldlib,slimlib", train).out == "flatten\n"


def test_children_inherit_the_marks():
    write("train.py", FIND + "import halflib")
    assert shell("python2 train.py").out == "3.5\n"
    assert shell("python2 train.py", flags=["--old_packages=halflib"]).out == "3\n"


def test_tf1_imports_takes_them_too():
    block = "with lt.tf1_imports({}):\n    import oldlib, slimlib\nprint(oldlib.late(), hasattr(tf, 'contrib'))"
    assert run(program(FIND + block.format("old_packages=['oldlib', 'slimlib']"))).out == "flatten False\n"
    assert "old_packages=['slimlib']" in failure(program(FIND + block.format("")))
    assert "already been imported" in failure(
        program(f"{FIND}import oldlib\n" + block.format("old_packages=['oldlib']"))
    )


def test_names_that_cannot_be_meant_are_refused():
    train = write("train.py", "")
    assert "as it is imported" in refusal("run", "--old_packages=tensorflow-hub", train, status=2)
    assert "numpy cannot be" in refusal("run", "--old_packages=numpy", train, status=2)
    assert "absent is not installed" in refusal("run", "--old_packages=absent", train)
