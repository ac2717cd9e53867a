"""Who gets NumPy 1's arithmetic, and who is told that they do not."""

from pathlib import Path

import numpy as np
import pytest
from processes import program, run

OLD = "import numpy as np\nimport numpy.random\nscaled = lambda: (np.ones(2, np.float32) / np.sqrt(2)).dtype.name\n"
PORT = """
    from concurrent.futures import ThreadPoolExecutor
    sys.path.insert(0, ".")
    with lt.tf1_imports():
        import old
    own = lambda: (np.ones(2, np.float32) / np.sqrt(2)).dtype.name
    print(old.scaled(), own(), ThreadPoolExecutor().submit(own).result(), repr(np.int64(1)))
    assert np.array is not old.np.array
"""


def warnings_of(process):
    return [line for line in process.err.splitlines() if line.startswith("warning: ")]


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy 1 has the old rules for everyone")
@pytest.mark.parametrize(
    ("env", "printed", "warnings"),
    [
        ({}, "float64 float64 float64 np.int64(1)\n", 1),
        ({"NPY_PROMOTION_STATE": "weak"}, "float64 float64 float64 np.int64(1)\n", 0),
        ({"NPY_PROMOTION_STATE": "legacy"}, "float32 float32 float32 1\n", 0),
    ],
)
def test_a_port_keeps_its_arithmetic_unless_its_user_chooses(env, printed, warnings):
    Path("old.py").write_text(OLD)
    process = run(program(PORT), env=env)
    assert process.out == printed
    assert ["NPY_PROMOTION_STATE=legacy" in line for line in warnings_of(process)] == [True] * warnings


def test_a_numpy_without_the_old_rules_gets_one_warning():
    Path("old.py").write_text(OLD + "print([np.int64(1)])")
    launch = """
        from legacy_towers.commands import run
        del np._set_promotion_state
        run.run(["old.py"])
    """
    process = run(program(launch))
    assert process.out == "[1]\n"
    (warning,) = warnings_of(process)
    assert "lacks the arithmetic" in warning


def test_forked_workers_have_the_old_rules_and_nothing_is_said():
    script = """
import multiprocessing
import numpy as np

multiprocessing.current_process().daemon = False  # the tests' processes may otherwise have no children
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(sum, [np.uint8([200, 100])]), pool.map(np.shape, [[[1], []]]), int(np.ones(1)))
"""
    Path("old.py").write_text(script)
    process = run("run", "old.py")
    assert process.out == "[300] [(2,)] 1\n"
    assert "NumPy" not in process.err


def test_a_script_may_replace_a_random_function():
    script = """
import functools
import numpy as np

np.random.choice = functools.partial(np.random.choice, p=[0, 1])
print(np.random.choice([[1], [2, 3]]))
"""
    Path("old.py").write_text(script)
    assert run("run", "old.py").out == "[2, 3]\n"
