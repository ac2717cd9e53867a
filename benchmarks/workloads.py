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
    folder: str = "run"

    def flags(self) -> dict[str, Any]:
        """Dropout is off for all, so that first losses can be compared."""
        return {
            "captcha": {
                "num_gpus": self.towers,
                "batch_size": self.batch,
                "dropout_keep_prob": 1,
                "train_dir": self.folder,
            },
            "capsnet": {"num_gpu": self.towers, "batch_size_per_gpu": self.batch, "logdir": self.folder},
            "crnn": {"n_gpus": self.towers, "batch_size": self.towers * self.batch, "checkpoint_dir": self.folder},
            "face": {"num_gpus": self.towers, "batch_size": self.batch, "train_dir": self.folder},
        }[self.model]


WORKLOADS = {
    "captcha": Workload("captcha", 2, 128),
    "capsnet": Workload("capsnet", 1, 128),
    "crnn": Workload("crnn", 2, 64),
    "face": Workload("face", 2, 8),
}


def lay_out(workload: Workload) -> None:
    """Writes random data at the model's default paths, an image to predict, and the peers' batch and weights."""
    import tensorflow.compat.v1 as tf

    from legacy_towers import Tower
    from legacy_towers.recipes import recipe_of
    from legacy_towers.towers.randomness import seed_by_name
    from legacy_towers.towers.variables import by_name, shared_variables

    size = workload.towers * workload.batch
    images, labels = _write_data(workload.model, size * _STEPS_OF_DATA)
    images = images[:size]
    labels = labels[:size]
    np.savez("batch.npz", images=images, labels=labels)
    _write_png(Path("image.png"), images[0])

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
    """Returns the images and labels as the model's towers receive them."""
    random = np.random.RandomState(0)
    shape = {"captcha": (48, 128), "capsnet": (28, 28), "crnn": (32, 100, 1), "face": (224, 224, 3)}[model]
    images = random.randint(256, size=(count, *shape), dtype=np.uint8)
    for folder in ("data/mnist", "data/image", "tfrecord"):
        Path(folder).mkdir(parents=True)

    if model == "captcha":
        images = images.astype("<i2")
    write = {"captcha": _write_captchas, "capsnet": _write_digits, "crnn": _write_words, "face": _write_faces}[model]
    return images, write(images, random)


def _write_captchas(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    from legacy_towers.inputs.records import write_records

    characters = random.randint(59, size=(len(images), 5))
    labels = np.eye(59, dtype=np.uint8)[characters]
    rows = ({"image_raw": image.tobytes(), "label_raw": label.tobytes()} for image, label in zip(images, labels))
    write_records(Path("data/train.tfrecords"), rows)
    return labels


def _write_digits(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    labels = random.randint(10, size=len(images), dtype=np.uint8)
    # A full-sized file, so that start-up and the cadence of saves are the real ones.
    for name, part in (("images-idx3", images), ("labels-idx1", labels)):
        repeated = np.resize(part, (60_000, *part.shape[1:]))
        header = struct.pack(f">{1 + repeated.ndim}I", 0x800 + repeated.ndim, *repeated.shape)
        Path(f"data/mnist/train-{name}-ubyte").write_bytes(header + repeated.tobytes())
    return labels


def _write_words(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    from legacy_towers.recipes.crnn import ctc

    words = ["".join(random.choice(list(ctc.ALPHABET), 8)) for _ in images]
    numbers = range(len(images))
    for number in numbers:
        _write_png(Path(f"data/image/{number}.png"), images[number])
    Path("data/image_list.txt").write_text("\n".join(f"{number}.png" for number in numbers))
    Path("data/label_list.txt").write_text("\n".join(map(str, numbers)))
    Path("data/lexicon.txt").write_text("\n".join(words))
    return np.stack([ctc.encode(word) for word in words])


def _write_faces(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    from legacy_towers.inputs.records import write_records

    labels = random.randint(10_575, size=len(images))
    rows = ({"image_raw": image.tobytes(), "label": int(label)} for image, label in zip(images, labels))
    write_records(Path("tfrecord/casia.tfrecord"), rows)
    return labels


def _write_png(path: Path, image: np.ndarray) -> None:
    import tensorflow as tf

    pixels = np.atleast_3d(image).astype(np.uint8)
    path.write_bytes(tf.io.encode_png(pixels).numpy())
