"""`run notebook.ipynb`, and real Jupyter kernels."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import tensorflow as tf
from jupyter_client.manager import start_new_kernel
from launching import OLD_NET, write
from processes import PATIENCE, Process, refusal, run


def notebook(*sources, name="old.ipynb", kernel="python3", encoding="utf-8"):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["not code"]}]
    cells += [{"cell_type": "code", "metadata": {}, "outputs": [], "source": text.splitlines(True)} for text in sources]
    content = {"nbformat": 4, "nbformat_minor": 0, "metadata": {"kernelspec": {"name": kernel}}, "cells": cells}
    write(name, "").write_text(json.dumps(content, indent=1), encoding)
    return name


@pytest.fixture(autouse=True)
def environment(home, monkeypatch):
    """Neither IPython nor Jupyter may write to the real home folder."""
    names = {"IPYTHONDIR": str(home / "ipython"), "JUPYTER_DATA_DIR": str(home / "jupyter")}
    for name, value in names.items():
        monkeypatch.setenv(name, value)
    return names | {"PYTHONHASHSEED": "0"}


def test_a_notebook_runs_in_its_folder_and_is_not_changed(environment):
    write("book/half.py", "print 7 / 2")
    cells = [OLD_NET, "%run half.py\nprint 9 / 2", "import half", "from __future__ import division", "print 7 / 2"]
    name = notebook("from __future__ import absolute_import", *cells, name="book/old.ipynb", kernel="python2")
    before = Path(name).read_bytes()

    process = run("run", name, env=environment)
    assert process.out.splitlines() == ["(array([[1.]], dtype=float32), False)", "3", "4", "3", "3.5"]
    assert "read as Python 2" in process.err and Path(name).read_bytes() == before


def test_a_notebook_stops_at_the_cell_that_fails(environment):
    name = notebook("x = 1", "x.absent", "open('after', 'w')", encoding="utf-8-sig")
    process = Process("run", name, env=environment)
    process.wait_until(lambda: False)
    assert process.status == 1 and "error: old.ipynb, cell 2: AttributeError" in process.err
    assert not Path("after").exists()


@pytest.mark.slow
def test_a_notebook_from_2014_with_magics_and_an_exit(environment):
    sources = ["%matplotlib inline", "!python -c 'print 9 / 2'", "%time print 7 / 2", "import sys; sys.exit(3)", "1"]
    cells = [{"cell_type": "code", "input": [text], "outputs": [], "language": "python"} for text in sources]
    write("old.ipynb", json.dumps({"nbformat": 3, "metadata": {"name": ""}, "worksheets": [{"cells": cells}]}))
    process = run("run", "--python2", "old.ipynb", status=3, env=environment)
    assert process.out.split()[:2] == ["4", "3"] and "Cell 4 called sys.exit" in process.err


@pytest.mark.parametrize("text", ["", "[]", '{"nbformat": 4}'])
def test_what_is_not_a_notebook_is_refused(text):
    assert "old.ipynb is not a Jupyter notebook" in refusal("run", write("old.ipynb", text))


@contextmanager
def kernel(name):
    """Yields a function that runs a cell, and returns what it printed or raised."""
    manager, client = start_new_kernel(kernel_name=name, startup_timeout=PATIENCE)

    def execute(source):
        messages = []
        client.execute_interactive(source, output_hook=messages.append, timeout=PATIENCE)
        return "".join(message["content"].get("text") or message["content"].get("evalue", "") for message in messages)

    try:
        yield execute
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_the_kernels_cells_see_tensorflow1(environment):
    assert "TensorFlow 1.15 (legacy-towers-python2)" in run("kernel", "--python2", env=environment).out
    with kernel("legacy-towers-python2") as execute:
        assert execute("import sys\nprint 7 / 2, 'tensorflow' in sys.modules") == "3 False\n"
        assert execute("from __future__ import print_function\n" + OLD_NET).endswith("[[1.]] False\n")
        assert execute("%reset -f\nprint(range(2), 7 / 2)") == "[0, 1] 3\n"


def test_a_kernels_flags_are_checked():
    assert "cannot take --verify" in refusal("kernel", "--verify=old", status=2)
    assert "--name takes" in refusal("kernel", "--name=../elsewhere", status=2)


@pytest.mark.slow
def test_an_ordinary_kernel_runs_a_port_and_explains_tf1_imports():
    with kernel("python3") as execute:
        execute("import legacy_towers as lt, toy")
        assert "legacy-towers kernel" in execute("with lt.tf1_imports():\n    import tensorflow as tf")
        assert "legacy-towers kernel" not in execute("with lt.tf1_imports():\n    import tensorflow.compat.v1 as tf")

        train = "lt.run_script(lambda flags: toy.train(flags.max_steps), max_steps={})"
        for steps in (2, 3):
            execute(train.format(steps))
            assert tf.train.latest_checkpoint("run").endswith(f"-{steps - 1}")
        assert "--max_steps must be" in execute(train.format(-1))
