"""Each way in which a job starts Python. Most children here never import TensorFlow, which keeps them quick."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from launching import HALF, OLD_NET, shell, write
from processes import Process, refusal, run

from legacy_towers.launchers.python import split_options
from legacy_towers.tf1.deletion import SET_ASIDE


def test_a_module_runs_as_python_would_run_it():
    write("package/__init__.py", "")
    write("package/net.py", "import tensorflow as tf\nname = tf.contrib.slim.flatten.__name__")
    write(
        "package/__main__.py", "import sys\nfrom . import net\nprint __name__, net.name, sys.argv[1:], 7 / 2\nexit(4)"
    )
    assert run("run", "--python2", "-m", "package", "-m", "x", status=4).out == "__main__ flatten ['-m', 'x'] 3\n"

    assert "Did you mean -m package.net?" in refusal("run", "-m", "package/net.py")
    assert "there is no module absent.net" in refusal("run", "-m", "absent.net")
    assert "a script is needed" in refusal("run", "-m", status=2)


def test_a_flag_of_run_after_the_scripts_name_is_not_ignored_in_silence():
    write("old_run/model.ckpt-5.meta", "")
    write("echo.py", "import sys\nprint(sys.argv[1:])")
    for words in (["--verify=old_run"], ["--verify", "old_run/model.ckpt-5"]):
        assert "--verify comes after the script's name" in refusal("run", "echo.py", *words, status=2)

    warned = run("run", "echo.py", "--python2")
    assert warned.out == "['--python2']\n" and "--python2 comes after the script's name" in warned.err
    meant = run("run", "--", "echo.py", "--verify=old_run")
    assert meant.out == "['--verify=old_run']\n" and "comes after" not in meant.err

    write("own.py", "import sys\nprint(sys.argv[1].removeprefix('--verify='))")
    assert run("run", "own.py", "--verify=old_run").out == "old_run\n"


def test_a_shell_scripts_python_sees_tensorflow1_with_the_jobs_flags():
    write("statistics.py", "raise SystemExit('TensorFlow took the wrong module')")
    write("train.py", OLD_NET + "print(tf.__version__, sys.argv[1:])")
    out = shell('PYTHONPATH=/nowhere python -u train.py "$@"', "a b", flags=["--tensorflow=1.4"]).out
    assert out == "[[1.]] False\n1.4.1 ['a b']\n"


def test_a_child_that_does_not_import_tensorflow_does_not_load_it():
    imports = "import importlib.util, os, pickle, random, shutil, sys, numpy, cPickle, StringIO, struct\n"
    write("light.py", imports + "importlib.util.find_spec('tensorflow')\nprint 7 / 2, 'tensorflow' in sys.modules")
    assert shell("python2 light.py").out == "3 False\n"


@pytest.mark.parametrize(("flags", "inherited"), [([], "3.5"), (["--python2"], "3")])
def test_python2_and_python3_choose_the_mode_and_python_inherits_it(flags, inherited):
    write("half.py", HALF)
    out = shell("python2 half.py; python3 half.py; python half.py", flags=flags).out
    assert out.split() == ["3", "3.5", inherited]


def test_every_way_of_naming_the_program():
    write("half.py", "#!/usr/bin/env python\n" + HALF).chmod(0o755)
    write("folder/__main__.py", HALF)
    lines = ["./half.py", "python -uBm half", f"python -Wignore -c '{HALF}'", "python < half.py", "python folder"]
    lines += [f"{sys.executable} half.py", "python -c 'import runpy; runpy.run_path(\"half.py\")'"]
    lines += ["python -m cProfile -o times half.py"]
    assert shell("\n".join(lines), flags=["--python2"]).out.split() == ["3"] * len(lines)


def test_python2_orders_sets_alike_in_every_process():
    write("order.py", "print(hash('a'))")
    first, second = shell("unset PYTHONHASHSEED; python2 order.py; python2 order.py").out.split()
    assert first == second


def test_subprocesses_threads_and_spawned_workers_inherit():
    write("half.py", HALF)
    write("late.py", HALF)
    parent = """
        import importlib, multiprocessing, os, subprocess, sys, threading, pkgutil

        def half(number):
            return number / 2

        if __name__ == "__main__":
            subprocess.check_call([sys.executable, "half.py"], env={})
            os.system("python half.py")
            thread = threading.Thread(target=pkgutil.resolve_name, args=["late"])
            thread.start()
            thread.join()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print pool.apply(half, [7])
    """
    write("parent.py", parent)
    assert shell("python2 -u parent.py").out.split() == ["3"] * 4


@pytest.mark.slow
def test_spawned_workers_of_a_script_see_tensorflow1():
    parent = """
        import multiprocessing, tensorflow as tf

        def work():
            return tf.contrib.slim.flatten.__name__, tf.executing_eagerly()

        if __name__ == "__main__":
            for method in ("spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(*pool.apply_async(work).get(600))
    """
    command = [sys.executable, "-m", "legacy_towers", "run", write("parent.py", parent)]
    assert subprocess.check_output(command, text=True) == "flatten False\n" * 2


@pytest.mark.slow
def test_joblibs_workers_get_the_scripts_functions_as_old_code():
    parent = """
        import joblib, numpy as np

        def halves(count):
            return [np.int(number) / 2 for number in range(count) + [7]]

        print joblib.Parallel(2)(joblib.delayed(halves)(count) for count in (0, 2))
    """
    write("parent.py", parent)
    assert shell("python2 parent.py").out == "[[3], [0, 0, 3]]\n"


@pytest.mark.slow
@pytest.mark.parametrize("first", ["tf_slim", "legacy_towers.towers.step", "tensorflow.python.framework.ops"])
def test_tensorflow_is_set_up_whatever_imports_it_first(first):
    write("train.py", f"import {first}\n{OLD_NET}")
    assert shell("python train.py").out == "[[1.]] False\n"


def test_pytest_runs_old_tests_and_explains_their_asserts():
    write(
        "conftest.py",
        "def seven():\n    return 7 / 1\n\nimport pytest\nhalf = pytest.fixture(lambda: seven() / 2, name='half')",
    )
    tests = """
        import tensorflow as tf

        def test_right(half):
            print "fine"
            assert half == 7 / 2 == 3 and tf.contrib.slim and not tf.executing_eagerly()

        def test_wrong(half):
            assert half == 4
    """
    write("test_old.py", tests)
    out = run("run", "--python2", "-m", "pytest", "-p", "no:xdist", status=1).out
    assert "1 failed, 1 passed" in out and "assert 3 == 4" in out
    assert not list(Path().rglob("*.pyc"))


@pytest.mark.slow
def test_pytest_as_a_command():
    write("test_old.py", "def test_half():\n    assert 7 / 2 == 3")
    assert "1 passed" in run("run", "--python2", "pytest").out


def test_a_child_sets_older_files_aside_and_deletes_what_the_job_made():
    write("old/kept.txt", "kept")
    write("clean.py", "import shutil\nshutil.rmtree('old')\nshutil.rmtree('new')")
    shell("sleep 0.02; mkdir new; touch new/file; python clean.py")
    assert [path.name for path in Path(SET_ASIDE).rglob("*") if path.is_file()] == ["kept.txt"]
    assert not Path("old").exists() and not Path("new").exists()


def test_exit_statuses_pass_through():
    write("fails.py", "import sys\nsys.exit(7)")
    assert (
        shell("python fails.py; echo $?; python absent.py; echo $?; yes | head -1; exit 5", status=5).out == "7\n2\ny\n"
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_pass_through(number):
    write("waits.py", "import signal, time\nsignal.signal(2, signal.default_int_handler)\nprint(1)\ntime.sleep(600)")
    process = Process("run", write("train.sh", "exec python -u waits.py"))
    assert process.wait_until(lambda: process.out)
    process.signal(number)
    process.wait_until(lambda: False)
    assert process.status == -number


@pytest.mark.parametrize("text", [b"#!/bin/sh -e\n", b"#!/usr/bin/env bash\r\n", b"\xef\xbb\xbf#!/absent/bash\r"])
def test_a_shell_script_needs_no_suffix_and_may_be_saved_on_windows(text):
    ending = text[len(text.rstrip()) :]
    Path("my train").write_bytes(text + b'echo "$0" \\' + ending + b' "$1"' + ending)
    assert run("run", "my train", "x").out == "my train x\n"


def test_our_own_command_and_pip_are_left_outside_the_job():
    write("pip", "import os, sys\nprint(7 / 2, sys.executable, 'legacy-towers-job' in os.environ['PATH'])")
    assert shell("python2 pip").out == f"3.5 {sys.executable} False\n"


def test_the_users_own_sitecustomize_still_runs():
    write("custom/sitecustomize.py", "print('customised')")
    path = os.pathsep.join([os.path.abspath("custom"), os.environ["PYTHONPATH"]])
    assert shell("python -c pass", env={"PYTHONPATH": path}).out == "customised\n"


def test_a_job_runs_without_a_cache_that_can_be_written(home):
    write("half.py", "import time\ntime.clock()\n" + HALF)
    env = {"XDG_CACHE_HOME": str(write("a file", "").absolute()), "TMPDIR": str(home)}
    assert shell("python half.py", env=env).out == "3.5\n"


def test_pythons_options_are_told_from_the_program_however_they_are_joined():
    generator = random.Random(0)
    spellings = {"-u": ["-u"], "-OB": ["-OB"], "-Wignore": ["-W", "ignore"], "-uX dev": ["-u", "-X", "dev"]}
    programs = {"a.py": ["a.py"], "-m a": ["-m", "a"], "-ma": ["-m", "a"], "-c -u": ["-c", "-u"], "-": ["-"]}
    for _ in range(200):
        options = generator.choices(list(spellings), k=generator.randrange(4))
        program = generator.choice(list(programs))
        arguments = generator.choices([*spellings, *programs, "--"], k=generator.randrange(3))
        expected = [word for option in options for word in spellings[option]], [*programs[program], *arguments]
        assert split_options([*" ".join([*options, program]).split(), *arguments]) == expected
