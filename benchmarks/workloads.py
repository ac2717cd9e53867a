"""The four workloads: their data on disk, their starting weights and their flags."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_STEPS_OF_DATA = 4


@dataclass(frozen=True)
class Workload:
    model: str
    towers: int
    batch: int

    def flags(self) -> dict[str, Any]:
        """Dropout is off for all, so that first losses can be compared."""
        return {
            "captcha": {"num_gpus": self.towers, "batch_size": self.batch, "dropout_keep_prob": 1, "train_dir": "run"},
            "capsnet": {"num_gpu": self.towers, "batch_size_per_gpu": self.batch, "logdir": "run"},
            "crnn": {"n_gpus": self.towers, "batch_size": self.towers * self.batch, "checkpoint_dir": "run"},
            "face": {"num_gpus": self.towers, "batch_size": self.batch, "train_dir": "run"},
        }[self.model]


WORKLOADS = {
    "captcha": Workload("captcha", 2, 128),
    "capsnet": Workload("capsnet", 1, 128),
    "crnn": Workload("crnn", 2, 64),
    "face": Workload("face", 2, 8),
}


def lay_out(workload: Workload) -> None:
    """Writes random data at the model's default paths, and the first batch and weights as .npz for the peers."""
    import tensorflow.compat.v1 as tf

    from legacy_towers import Tower
    from legacy_towers.checkpoints.matching import by_name
    from legacy_towers.recipes import recipe_of
    from legacy_towers.towers.randomness import seed_by_name
    from legacy_towers.towers.tower import shared_variables

    size = workload.towers * workload.batch
    images, labels = (part[:size] for part in _write_data(workload.model, size * _STEPS_OF_DATA))
    np.savez("batch.npz", images=images, labels=labels)
    kind = recipe_of(workload.model)
    recipe: Any = kind(kind.settings_type(**workload.flags()))
    with tf.Graph().as_default() as graph, tf.Session() as session, shared_variables():
        tower = Tower(0, "tower_0/", "", tf.float32, tf.constant(0, tf.int64), 0)
        recipe.tower_loss(tower, (tf.constant(images), tf.constant(labels)))
        # These are the weights that the trainer draws from the default seed.
        seed_by_name(graph, 0)
        session.run(tf.global_variables_initializer())
        np.savez("weights.npz", **session.run(by_name(tf.trainable_variables())))


def _write_data(model: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    import tensorflow as tf

    from legacy_towers.inputs.records import write_records
    from legacy_towers.recipes.crnn import ctc

    labels: np.ndarray
    random = np.random.RandomState(0)
    shape = {"captcha": (48, 128), "capsnet": (28, 28), "crnn": (32, 100, 1), "face": (224, 224, 3)}[model]
    images = random.randint(256, size=(count, *shape), dtype=np.uint8)
    for folder in ("data/mnist", "data/image", "tfrecord"):
        Path(folder).mkdir(parents=True)
    if model == "captcha":
        images, labels = images.astype("<i2"), np.eye(59, dtype=np.uint8)[random.randint(59, size=(count, 5))]
        rows = ({"image_raw": x.tobytes(), "label_raw": y.tobytes()} for x, y in zip(images, labels))
        write_records(Path("data/train.tfrecords"), rows)
    elif model == "capsnet":
        labels = random.randint(10, size=count, dtype=np.uint8)
        # A full-sized file, so that start-up and the cadence of saves are the real ones.
        for name, part in (("images-idx3", images), ("labels-idx1", labels)):
            whole = np.resize(part, (60_000, *part.shape[1:]))
            header = struct.pack(f">{1 + whole.ndim}I", 0x800 + whole.ndim, *whole.shape)
            Path(f"data/mnist/train-{name}-ubyte").write_bytes(header + whole.tobytes())
    elif model == "crnn":
        words = ["".join(random.choice(list(ctc.ALPHABET), 8)) for _ in images]
        labels = np.stack([ctc.encode(word) for word in words])
        for number, image in enumerate(images):
            Path(f"data/image/{number}.png").write_bytes(tf.io.encode_png(image).numpy())
        lists = {"image_list": [f"{n}.png" for n in range(count)], "label_list": list(map(str, range(count)))}
        for name, lines in (lists | {"lexicon": words}).items():
            Path(f"data/{name}.txt").write_text("\n".join(lines))
    else:
        labels = random.randint(10_575, size=count)
        write_records(
            Path("tfrecord/casia.tfrecord"),
            ({"image_raw": x.tobytes(), "label": int(y)} for x, y in zip(images, labels)),
        )
    return images, labels
