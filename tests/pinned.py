"""The recorded runs, and the weights and examples that they started from. See docs/parity.md."""

import json
import zlib
from pathlib import Path

import numpy as np
import samples

from legacy_towers.checkpoints.write import write_bundle

RECORDED = Path(__file__).parent / "recorded"
IMAGE_SHAPES = {"captcha": (48, 128, 1), "capsnet": (28, 28, 1), "face": (224, 224, 3), "crnn": (32, 100, 1)}


def load(name):
    return json.loads((RECORDED / f"curves/{name}.json").read_text())


def names(folded):
    """`{i}` stands for each of CapsNet's 1152 capsules."""
    return [folded.replace("{i}", str(i)) for i in range(1152 if "{i}" in folded else 1)]


def _stream(key, seed):
    return np.random.RandomState((zlib.crc32(key.encode()) + seed) & 0xFFFFFFFF)


def weights(case):
    return {
        name: np.float32(_stream(name, case["seed"]).standard_normal(v["shape"]) * v["std"] + v["mean"])
        for v in case["variables"]
        for name in names(v["name"])
    }


def sample_tensor(name, shape):
    """What the recorded checkpoints hold: a sawtooth whose phase comes from the tensor's name."""
    teeth = np.roll(np.arange(1, 252), -(zlib.crc32(name.encode()) % 251)) / 25100
    return np.resize(teeth.astype(np.float32), shape)


def examples(model, count, seed):
    stream, (height, width, depth) = _stream(model, seed), IMAGE_SHAPES[model]
    blocks = stream.randint(224, size=(count, height // 4, width // 4, depth))
    images = np.uint8(
        np.kron(blocks, np.ones((1, 4, 4, 1), int)) + stream.randint(32, size=(count, height, width, depth))
    )
    if model == "crnn":
        letters = np.array(list("0123456789abcdefghijklmnopqrstuvwxyz"))
        return images, ["".join(letters[stream.randint(36, size=n)]) for n in stream.randint(1, 11, count)]
    return images, stream.randint(59, size=(count, 5)) if model == "captcha" else stream.randint(10, size=count)


def write_examples(model, count, seed=1):
    """Puts them where the model's script looks by default."""
    getattr(samples, f"write_{model}")(*examples(model, count, seed))


def lay_out(case):
    write_examples(case["model"], case["examples"], case["seed"])
    write_bundle(Path("pinned/start"), weights(case))


def sizes(case, workers=1):
    """The legacy flags that give a case's towers and batch."""
    towers, batch = case["towers"] // workers, case["batch_per_tower"]
    return {
        "captcha": {"num_gpus": towers, "batch_size": batch},
        "capsnet": {"num_gpu": towers, "batch_size_per_gpu": batch},
        "face": {"num_gpus": towers, "batch_size": batch},
        "crnn": {"n_gpus": towers, "batch_size": case["towers"] * batch},
    }[case["model"]]


def settings(case):
    """The legacy flags that describe the rest of a case."""
    recorded = {"model", "tensorflow", "towers", "batch_per_tower", "steps", "examples", "seed", "tower_losses"}
    recorded |= {"variables", "checkpoint_tensors", "summary_tags"}
    no_splits = {"val_ratio": 0, "test_ratio": 0} if case["model"] == "crnn" else {}
    return no_splits | {name: value for name, value in case.items() if name not in recorded}


def as_flags(values):
    return [f"--{name}={value}" for name, value in values.items()]


def flags(case, workers=1):
    """The legacy flags that describe a case, and ours that pin it."""
    no_dropout = {"dropout_keep_prob": 1} if case["model"] in ("captcha", "face") else {}
    legacy = sizes(case, workers) | no_dropout | settings(case)
    return [*as_flags(legacy), "--noshuffle", "--init_checkpoint=pinned/start"]


def run_folder(model, net=None):
    return Path(
        {"captcha": "captcha_train", "capsnet": "logdir", "crnn": "checkpoint"}.get(model, f"train_data/casia_{net}")
    )


def check_losses(case, rows):
    assert [row["step"] for row in rows] == list(range(case["steps"]))
    for step, (row, legacy) in enumerate(zip(rows, case["tower_losses"])):
        tolerance = next(t for last, t in ((0, 1e-5), (2, 2e-4), (9, 2e-3), (step, 2e-2)) if step <= last)
        ours = row["tower_losses"]
        assert len(ours) == len(legacy) and np.allclose(ours, legacy, tolerance, 0), (
            f"step {step}: {ours}, legacy {legacy}"
        )
