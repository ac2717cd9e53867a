"""The benchmark at a tiny size. Its timings are not judged."""

import re
import subprocess
import sys
from importlib.util import find_spec

import pytest
from processes import ROOT

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the bench extra")


def benchmark(*flags):
    command = [sys.executable, "-m", "benchmarks", "--batch=2", "--steps=2", "--launches=1", *flags]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.mark.slow
def test_the_sweep():
    printed = benchmark("--workloads=slim", "--parts=sweep", "--sweep_sizes=1,2")
    assert re.search(r"batch +1 +2\n +\d+ +\d+\n", printed)


@pytest.mark.slow
def test_start_up():
    printed = benchmark("--workloads=slim", "--parts=start_up")
    assert re.search(r"slim 2 x 2, launch to first step .* times the import", printed)


@pytest.mark.slow
def test_the_input_rates():
    printed = benchmark("--workloads=crnn", "--parts=inputs", "--input_examples=256")
    assert re.search(r"one core: [1-9][\d,]* per second, [1-9][\d,]* per CPU-second", printed)


def test_a_cliff_is_told_from_noise(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.sweep import cliffs

    assert cliffs({1: [10, 11, 30], 2: [9, 10, 11], 4: [20]}) == []
    assert cliffs({1: [25, 26, 27], 2: [9, 10, 11], 4: [20], 8: [40]}) == [(1, 2), (1, 4)]


@pytest.mark.slow
@needs_torch
def test_pytorch_starts_at_our_loss():
    printed = benchmark("--workloads=captcha,slim", "--parts=speed", "--modes=avx2")
    assert printed.count("The better PyTorch") == 2


@pytest.mark.slow
def test_the_other_parts():
    sizes = ["--checkpoints=2", "--huge_batch=8", "--state_megabytes=4"]
    printed = benchmark("--workloads=captcha", "--parts=overhead,memory,workers,growth", *sizes)
    for words in ("bare_loop", "keras_mirrored", "with eight", "twice the speed", "AVX2, export", "more copies"):
        assert words in printed


@pytest.mark.slow
def test_old_code(monkeypatch):
    monkeypatch.delenv("TF1_PYTHON", raising=False)
    printed = benchmark("--parts=old_code", "--old_lines=200")
    assert printed.count("its own modules alone") == 3 and "times TensorFlow's import" in printed


@pytest.mark.slow
def test_kernels():
    printed = benchmark("--parts=kernels", "--modes=float32")
    assert printed.count("of what steps add") == 2 and printed.count("NCHW and dilated") == 6
