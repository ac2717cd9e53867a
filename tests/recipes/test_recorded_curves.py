"""Each drop-in script against a recorded run of the script that it replaces."""

import json

import numpy as np
import pinned
import pytest
from processes import SCRIPTS, run
from samples import metrics, summaries, tensors

from legacy_towers.towers.placement import count_gpus

QUICK = ["captcha-2x8", "capsnet-2x4", "crnn-stn-2x4", "face-resnet_v2_50-2x2"]
ALL = sorted(path.stem for path in (pinned.RECORDED / "curves").glob("*.json"))
# Rounding alone moves these by more than the usual tolerance; see docs/parity.md.
MOVED_TOLERANCES = {"crnn-stn-2x4": {"conv1_loc/kernel": 0.3, "conv1_loc/bias": 0.3}}


def check_norms(case, quantity, usual_tolerance, norm_of, tolerances=None):
    floor = 1e-4 * max(variable[quantity] for variable in case["variables"])
    for variable in case["variables"]:
        ours, legacy = np.linalg.norm([norm_of(name) for name in pinned.names(variable["name"])]), variable[quantity]
        tolerance = (tolerances or {}).get(variable["name"], usual_tolerance)
        assert abs(ours - legacy) <= tolerance * (legacy + floor), (
            f"{variable['name']}: {quantity} {ours}, legacy {legacy}"
        )


def check_case(name, *flags):
    case = pinned.load(name)
    model, folder = case["model"], pinned.run_folder(case["model"], case.get("net"))
    pinned.lay_out(case)
    command = [SCRIPTS[model], *pinned.flags(case), "--checkpoint_every=1000", *flags]
    if model != "face":
        run(*command, "--max_steps=1")
        # After one step, Adam's first moment is a tenth of the averaged gradient.
        first = tensors(folder)
        check_norms(case, "grad_norm", 2e-2, lambda name: 10 * np.linalg.norm(first[f"{name}/Adam"].astype(float)))
    run(*command, f"--max_steps={case['steps']}")
    pinned.check_losses(case, metrics(folder))

    written = {value.tag: value for step, value in summaries(folder) if step == 0}
    for tag, kind in case["summary_tags"].items():
        assert tag in written and written[tag].HasField({"scalar": "simple_value", "histogram": "histo"}[kind]), tag
    if model == "face":
        check_norms(case, "grad_norm", 2e-2, lambda name: written[f"{name}/gradients"].histo.sum_squares ** 0.5)

    start, end = pinned.weights(case), tensors(folder)
    for folded, legacy in case["checkpoint_tensors"].items():
        for tensor in pinned.names(folded):
            assert tensor in end and f"{end[tensor].dtype}{list(end[tensor].shape)}".replace(" ", "") == legacy, tensor

    def moved(variable):
        return np.linalg.norm(end[variable].astype(float) - start[variable])

    check_norms(case, "moved", 0.15, moved, MOVED_TOLERANCES.get(name))
    return case, folder


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in ALL])
def test_curve(name):
    check_case(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["captcha-2x8", "capsnet-2x4", "crnn-2x4", "face-resnet_v1_50-3x2"])
def test_curve_with_replicated_variables(name):
    check_case(name, "--variable_update=replicated", f"--logical_devices={pinned.load(name)['towers']}")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["captcha-2x8", "capsnet-2x4", "crnn-stn-2x4"])
def test_curve_with_the_plain_convolutions_that_gpus_use(name):
    check_case(name, "--nocpu_kernels", "--logical_devices=2")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ALL)
def test_curve_on_gpus(name):
    gpus = count_gpus()
    assert gpus, "TensorFlow sees no GPU"
    case, folder = check_case(name)
    devices = json.loads((folder / "run.json").read_text())["devices"]
    assert devices["towers"] == [f"/device:GPU:{tower % gpus}" for tower in range(case["towers"])]
    assert devices["variables"] == ("/device:CPU:0" if case["model"] in ("captcha", "capsnet") else "/device:GPU:0")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ALL)
def test_curve_on_gpus_with_replicated_variables(name):
    check_case(name, "--variable_update=replicated", "--require_gpus")
