"""--verify on each drop-in, against a graph that TensorFlow 1.15 saved. See tests/recorded/drop-ins/README.md."""

import json
import lzma

import numpy as np
import pinned
import pytest
from processes import SCRIPTS, run
from samples import contents, metrics, tensors

from legacy_towers.checkpoints.write import write_bundle

# After four steps each recording is back at its first example, so the next loss is the recorded first one.
STEPS_DONE = 4
PREFIXES = {"captcha": "captcha", "face": "resnet_v1_50.ckpt"}
# For each recording, a flag that makes the drop-in another program, and the causes that the report may give first.
MISTAKES = {
    "captcha-2x8": ("--dropout_keep_prob=0.6", {"net"}),
    "capsnet-2x4": ("--lambda_val=0.4", {"loss"}),
    "crnn-stn-2x4": ("--learning_rate=1.1e-4", {"optimizer"}),
    "face-resnet_v1_50-3x2": ("--num_epochs_per_decay=4", {"schedule"}),
}
RECORDINGS = [pytest.param(name, marks=() if name == "captcha-2x8" else pytest.mark.slow) for name in MISTAKES]


def old_tensors(case):
    """What the old script would have saved: the recording's starting weights, and a state that is not a fresh one."""
    values = pinned.weights(case)
    counters = {"global_step": STEPS_DONE, "beta1_power": 0.9**5, "beta2_power": 0.999**5}
    for folded, form in case["checkpoint_tensors"].items():
        shape = json.loads(form.removeprefix("float32"))
        for name in set(pinned.names(folded)) - values.keys():
            if name in counters:
                values[name] = np.float32(counters[name])
            elif name.endswith(("/moving_mean", "/moving_variance")):
                values[name] = np.full(shape, name.endswith("variance"), np.float32)
            else:
                values[name] = pinned.sample_tensor(name, shape)
    return values


def old_run(name):
    """Writes the examples and an old run folder where the script looks by default."""
    case = pinned.load(name)
    pinned.write_examples(case["model"], case["examples"], case["seed"])
    folder = pinned.run_folder(case["model"], case.get("net"))
    folder.mkdir(parents=True)
    prefix = folder / f"{PREFIXES.get(case['model'], 'model.ckpt')}-{STEPS_DONE - 1}"
    write_bundle(prefix, old_tensors(case))
    graph = lzma.decompress((pinned.RECORDED / f"drop-ins/{name}.meta.xz").read_bytes())
    prefix.with_name(f"{prefix.name}.meta").write_bytes(graph)
    return case, folder, prefix


def verify(case, folder, *flags, status):
    command = [SCRIPTS[case["model"]], *pinned.as_flags(pinned.settings(case)), *flags]
    return json.loads(run(*command, f"--verify={folder}", "--json", status=status).out)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_drop_in_is_the_same_and_resumes_what_was_verified(name):
    case, folder, prefix = old_run(name)
    before = contents(folder)
    # It is given no sizes, so it must take the old graph's.
    assert verify(case, folder, status=0)["verdict"] == "SAME"
    assert contents(folder) == before

    flags = [flag for flag in pinned.flags(case) if not flag.startswith("--init_checkpoint")]
    run(SCRIPTS[case["model"]], *flags, f"--max_steps={STEPS_DONE + 1}")
    (row,) = metrics(folder)
    assert row["step"] == STEPS_DONE
    np.testing.assert_allclose(row["tower_losses"], case["tower_losses"][0], rtol=1e-5)
    check_state_went_on(tensors(prefix), tensors(folder))


def check_state_went_on(old, new):
    for name, value in old.items():
        variable, _, slot = name.rpartition("/")
        if slot == "Adam_1":
            # Each moment has taken in the same gradient, which a moment that started afresh would belie.
            gradient = (new[f"{variable}/Adam"] - 0.9 * old[f"{variable}/Adam"]) / 0.1
            np.testing.assert_allclose(new[name], 0.999 * value + 0.001 * gradient**2, rtol=1e-3, err_msg=name)
        elif slot == "ExponentialMovingAverage":
            decay = (1 + new["global_step"]) / (10 + new["global_step"])
            np.testing.assert_allclose(new[name], decay * value + (1 - decay) * new[variable], atol=1e-6, err_msg=name)
        elif name == "beta1_power":
            assert new[name] == pytest.approx(0.9 * value)


@pytest.mark.parametrize("name", RECORDINGS)
def test_one_changed_flag_is_different(name):
    case, folder, _ = old_run(name)
    mistake, causes = MISTAKES[name]
    report = verify(case, folder, *pinned.as_flags(pinned.sizes(case)), mistake, status=1)
    assert report["verdict"] == "DIFFERENT", report
    assert report["differences"][0]["cause"] in causes, report
