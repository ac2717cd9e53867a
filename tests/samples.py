"""Small data files in the legacy formats, and readers for what a run leaves."""

import json
import struct
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_towers import Share
from legacy_towers.inputs.records import write_records

# A captcha net that trains in milliseconds.
TINY_CAPTCHA = ["--image_height=8", "--image_width=16", "--batch_size=4"]


def put(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def png(image):
    return tf.io.encode_png(image).numpy()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype("u1").tobytes()


def write_captcha(images, labels):
    rows = [
        {"image_raw": image.astype("<i2").tobytes(), "label_raw": np.eye(59, dtype="u1")[label].tobytes()}
        for image, label in zip(images, labels)
    ]
    for part in ("train", "valid"):
        write_records(put(f"data/{part}.tfrecords", b""), rows)


def write_tiny_captcha(count=40, seed=0):
    random = np.random.RandomState(seed)
    write_captcha(random.randint(256, size=(count, 8, 16)), random.randint(59, size=(count, 5)))


def write_capsnet(images, labels):
    for part in ("train", "t10k"):
        put(f"data/mnist/{part}-images-idx3-ubyte", idx(images.reshape(-1, 28, 28)))
        put(f"data/mnist/{part}-labels-idx1-ubyte", idx(labels))


def write_face(images, labels):
    rows = ({"image_raw": image.tobytes(), "label": int(label)} for image, label in zip(images, labels))
    write_records(put("tfrecord/casia.tfrecord", b""), rows)


def write_crnn(images, words):
    lexicon = list(dict.fromkeys(words))
    for number, image in enumerate(images):
        put(f"data/image/{number}.png", png(image))
    put("data/image_list.txt", "".join(f"{number}.png\n" for number in range(len(words))))
    put("data/label_list.txt", "".join(f"{lexicon.index(word)}\n" for word in words))
    put("data/lexicon.txt", "".join(f"{word}\n" for word in lexicon))


def metrics(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def steps_logged(folder):
    try:
        return Path(folder, "metrics.jsonl").read_bytes().count(b"\n")
    except FileNotFoundError:  # not yet written, or just set aside
        return 0


def losses(folder):
    return [(row["step"], row["tower_losses"]) for row in metrics(folder)]


def tensors(checkpoint):
    reader = tf.train.load_checkpoint(str(checkpoint))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def saved(folder):
    """The numbers of the checkpoints in a folder."""
    return sorted(int(path.stem.rpartition("-")[2]) for path in Path(folder).glob("*.index"))


def summaries(folder):
    """Every (step, value) in a folder's event files."""
    files = sorted(map(str, Path(folder).glob("events.out.tfevents.*")))
    events = (event for path in files for event in tf.train.summary_iterator(path))
    return [(event.step, value) for event in events for value in event.summary.value]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_run(a, b):
    assert losses(a) == losses(b)
    first, second = tensors(a), tensors(b)
    assert first.keys() == second.keys()
    assert [name for name in first if first[name].tobytes() != second[name].tobytes()] == []


def first_batch(inputs):
    batch = next(iter(inputs(Share(0, 0, 1, 1, shuffle=False))))
    return tf.nest.map_structure(lambda tensor: tensor.numpy().tolist(), batch)
