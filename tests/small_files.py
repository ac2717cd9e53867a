"""Small images, lists and records for the tests of our readers."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from legacy_towers.inputs.records import write_records
from legacy_towers.recipes.crnn import ctc
from legacy_towers.recipes.crnn import data as crnn
from legacy_towers.recipes.crnn.settings import Settings as CrnnSettings

LISTS = [Path(f"data/{name}.txt") for name in ("image_list", "label_list", "lexicon")]


def shades(count):
    """Word images that can be told apart by any one pixel."""
    return np.arange(count, dtype="u1")[:, None, None, None] * np.ones((32, 100, 1), "u1")


def read_words():
    words = crnn.Words(CrnnSettings())
    return [(int(image[0, 0, 0]), ctc.spell(label)) for _, (image, label) in words.usable(range(len(words)))]


def encoded(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def picture(height=31, width=117, seed=0):
    coarse = np.random.RandomState(seed).randint(256, size=(5, 9, 3), dtype="u1")
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def three_records():
    write_records(Path("a.tfrecord"), ({"label": n, "image_raw": bytes(100)} for n in range(3)))
    return Path("a.tfrecord").read_bytes()
