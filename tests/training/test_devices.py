"""Where TowerTrainer runs its towers, and in what order."""

import json
import re
import time
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf
import toy
from samples import assert_same_run

from legacy_towers import Failure
from legacy_towers.towers import placement


def test_a_gpu_that_tensorflow_cannot_see_is_pointed_out(monkeypatch, capsys):
    monkeypatch.setattr(placement, "_NVIDIA_DEVICE", Path("."))
    monkeypatch.setattr(placement, "count_gpus", lambda: 0)
    toy.train(1)
    assert 'pip install ".[gpu]"' in capsys.readouterr().err


def placements(**options):
    """Where each op really ran."""
    toy.train(1, profile=True, **options)
    events = json.loads(Path("run/profile.json").read_text())["traceEvents"]
    return {event["args"]["op"]: re.search(r"[CG]PU:\d+", event["pid"])[0] for event in events}


@pytest.mark.parametrize(("variable_device", "holder"), [("cpu", "CPU:0"), ("gpu", "CPU:1")])
def test_placement_on_logical_devices(variable_device, holder, capsys):
    devices = placements(towers=3, logical_devices=2, variable_device=variable_device)
    assert [devices[f"tower_{t}/Square"] for t in range(3)] == ["CPU:1", "CPU:2", "CPU:1"]
    assert devices["w"] == holder
    assert (
        f"3 towers on CPU:1, CPU:2, taking turns (gradient accumulation); variables on {holder}\n"
        in capsys.readouterr().err
    )


@pytest.mark.gpu
def test_placement_on_gpus():
    gpus = len(tf.config.get_visible_devices("GPU"))
    devices = placements(towers=gpus or 1, require_gpus=True)
    for tower in range(gpus):
        assert f"GPU:{tower}" in {device for name, device in devices.items() if name.startswith(f"tower_{tower}/")}
    assert devices["w"] == "CPU:0"


def test_gradient_accumulation_gives_the_run_of_towers_side_by_side():
    for folder, devices in (("turns", 1), ("together", 4)):
        toy.train(10, toy.noisy_line, toy.adam, folder=folder, towers=4, logical_devices=devices)
    assert_same_run("turns", "together")


def test_towers_on_one_device_run_one_after_another():
    def loss(tower, batch):
        def log(event, x):
            return tf.numpy_function(lambda x: events.append(event) or time.sleep(0.02) or x, [x], tf.float32)

        x = log((tower.index, "late"), log((tower.index, "early"), batch[0]))
        return toy.line(tower, (x, batch[1]))

    events = []
    toy.train(1, loss, towers=3)
    assert events == [(tower, when) for tower in range(3) for when in ("early", "late")]


def test_require_gpus():
    with pytest.raises(Failure, match="--require_gpus: 1000 towers"):
        toy.train(1, towers=1000, require_gpus=True)
