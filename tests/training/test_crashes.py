"""Real processes, stopped and killed."""

import random
import signal
import time
from pathlib import Path

import pinned
import pytest
from processes import ROOT, SCRIPTS, Process, run
from samples import TINY_CAPTCHA, assert_same_run, put, saved, steps_logged, write_tiny_captcha
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

CAPTCHA = [SCRIPTS["captcha"], *TINY_CAPTCHA, "--num_gpus=2"]
# Each has its steps and the seconds that one lasts, roughly. Between them: dropout, batch norm, EMA and Adam.
MODELS = {
    "captcha": (CAPTCHA, 40, 0.03),
    "cifar": ([ROOT / "examples/cifar_style.py", "--num_gpus=2", "--batch_size=8"], 60, 0.02),
    "replicated": ([*CAPTCHA, "--num_gpus=4", "--logical_devices=3", "--variable_update=replicated"], 20, 0.05),
    "resnet": ([SCRIPTS["face"], "--num_gpus=1", "--batch_size=1", "--num_classes=10", "--summary_every=0"], 10, 0.5),
}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_the_step_and_saves(stop):
    write_tiny_captcha()
    process = Process(*CAPTCHA)
    assert process.wait_until(lambda: steps_logged("captcha_train") > 3)
    process.signal(stop)
    process.wait(128 + stop)
    done = steps_logged("captcha_train")
    assert saved("captcha_train") == [0, done - 1] and f"saved with {done} steps done" in process.err
    for folder in ("captcha_train", "unbroken"):
        run(*CAPTCHA, f"--max_steps={done + 5}", f"--train_dir={folder}")
    assert_same_run("captcha_train", "unbroken")


def kill_once(command, folder, chance, step_seconds):
    """Kills at start-up, inside a step, or inside a save. Returns whether the process was still alive."""
    logged, launches = steps_logged(folder), len(list(folder.glob("events*")))
    moment, steps, delay = (
        chance.choice(["start", "step", "step", "save", "save"]),
        chance.randint(1, 5),
        chance.random(),
    )

    def due():
        if moment == "start":
            return len(list(folder.glob("events*"))) != launches or (not launches and folder.exists())
        return steps_logged(folder) >= logged + steps and (moment == "step" or any(folder.glob(".unfinished-*")))

    process = Process(*command)
    if process.wait_until(due):
        time.sleep(delay * step_seconds * (0.3 if moment == "save" else 1))
        process.signal(signal.SIGKILL)
    assert process.wait(None).status in (0, -signal.SIGKILL), process.err
    return process.status != 0


@pytest.mark.parametrize(
    ("model", "kills"),
    [
        ("cifar", 4),
        pytest.param("cifar", 28, marks=pytest.mark.slow),
        pytest.param("captcha", 19, marks=pytest.mark.slow),
        pytest.param("resnet", 3, marks=pytest.mark.slow),
        pytest.param("replicated", 2, marks=pytest.mark.slow),
    ],
)
def test_fault_campaign(model, kills):
    pinned.write_examples("face", 4) if model == "resnet" else write_tiny_captcha()
    script, steps, step_seconds = MODELS[model]
    command = [script[0], "--summary_every=1", *script[1:], f"--max_steps={steps}", "--checkpoint_every=3"]
    command += ["--max_checkpoints=2"]
    run(*command, "--train_dir=unbroken")
    chance, rounds = random.Random(f"{model} {kills}"), 0
    while kills:
        folder, rounds = Path(f"killed{rounds}"), rounds + 1
        for _ in range(min(kills, 7)):
            if not kill_once([*command, f"--train_dir={folder}"], folder, chance, step_seconds):
                break
            kills -= 1
        run(*command, f"--train_dir={folder}")
        assert_same_run(folder, "unbroken")
        if model != "resnet":
            tensorboard = EventAccumulator(str(folder), {"tensors": 0}).Reload()
            assert [event.step for event in tensorboard.Tensors("loss")] == list(range(steps))


MEMORY_SCRIPT = """
import runpy, sys, legacy_towers as lt
from legacy_towers import PrintProgress

def report(self, run, step):
    if step.number % 500 == 499:
        print(open("/proc/self/statm").read().split()[1], flush=True)

PrintProgress.after_step = report
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.slow
def test_memory_is_flat_over_5000_steps():
    flags = ["--num_gpus=2", "--batch_size=2", "--max_steps=5000", "--checkpoint_every=100", "--summary_every=10"]
    pages = list(map(int, run(put("watch.py", MEMORY_SCRIPT), MODELS["cifar"][0][0], *flags).out.split()))
    print("resident megabytes every 500 steps:", [round(count * 4096 / 1e6, 1) for count in pages])
    assert len(pages) == 10 and pages[-1] < 1.01 * pages[1]
