"""Each workload's folder: random data at the model's default paths, and what the peers start from."""

import os
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image

from legacy_towers.inputs.records import write_records
from legacy_towers.recipes.crnn import ctc
from legacy_towers.training.loop import Loop

from .own_loop import with_own_loop
from .workloads import Workload

_STEPS_OF_DATA = 4


def lay_out(scratch: Path, workloads: list[Workload], with_weights: bool) -> None:
    for workload in workloads:
        folder = scratch / workload.model
        folder.mkdir()
        os.chdir(folder)

        size = workload.towers * workload.batch
        images, labels = _write_data(workload.model, size * _STEPS_OF_DATA)
        np.savez("batch.npz", images=images[:size], labels=labels[:size])
        _write_png(Path("image.png"), images[0])
        if with_weights:
            with_own_loop(replace(workload, towers=1), _write_weights)


def _write_weights(loop: Loop) -> None:
    variables = loop.session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    np.savez("weights.npz", **loop.session.run({variable.op.name: variable for variable in variables}))


def _write_data(model: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the images and labels as the model's towers receive them."""
    random = np.random.RandomState(0)
    shape, write = {
        "captcha": ((48, 128), _write_captchas),
        "capsnet": ((28, 28), _write_digits),
        "crnn": ((32, 100, 1), _write_words),
        "face": ((224, 224, 3), _write_faces),
        "slim": ((32, 32, 3), _write_cifar),
    }[model]
    images = random.randint(256, size=(count, *shape), dtype=np.uint8)
    for folder in ("data/mnist", "data/image", "tfrecord"):
        Path(folder).mkdir(parents=True)

    if model == "captcha":
        images = images.astype("<i2")
    return images, write(images, random)


def _write_captchas(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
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
    words = ["".join(random.choice(list(ctc.ALPHABET), 8)) for _ in images]
    numbers = range(len(images))
    for number in numbers:
        _write_png(Path(f"data/image/{number}.png"), images[number])
    Path("data/image_list.txt").write_text("\n".join(f"{number}.png" for number in numbers))
    Path("data/label_list.txt").write_text("\n".join(map(str, numbers)))
    Path("data/lexicon.txt").write_text("\n".join(words))
    return np.stack([ctc.encode(word) for word in words])


def _write_faces(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    labels = random.randint(10_575, size=len(images))
    rows = ({"image_raw": image.tobytes(), "label": int(label)} for image, label in zip(images, labels))
    write_records(Path("tfrecord/casia.tfrecord"), rows)
    return labels


def _write_cifar(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    labels = random.randint(10, size=len(images))
    np.savez("data/cifar.npz", images=images, labels=labels)
    return labels


def _write_png(path: Path, image: np.ndarray) -> None:
    Image.fromarray(image.squeeze().astype(np.uint8)).save(path)
