"""Input past a limit, and seeded damage of any kind: one message, and never a traceback."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from processes import run
from samples import idx, png, put, write_crnn
from small_files import LISTS, encoded, picture, read_words, shades, three_records

from legacy_towers import Failure, limits
from legacy_towers.inputs import record_index
from legacy_towers.inputs.idx import read_idx
from legacy_towers.inputs.images import ImageReader
from legacy_towers.inputs.records import Records
from legacy_towers.recipes.crnn import data as crnn

# Limits


def absurd_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    return png(shades(1)[0])[:12] + header + struct.pack(">I", zlib.crc32(header)) + png(shades(1)[0])[33:]


def absurd_jpeg():
    data = encoded(picture(), "JPEG")
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", 60_000, 60_000) + data[at + 4 :]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.png", absurd_png, "claims 60000 x 60000 pixels"),
        ("a.jpg", absurd_jpeg, "claims 60000 x 60000 pixels"),
        ("a-ubyte", lambda: struct.pack(">4I", 0x803, 2**31, 28, 28), "may hold 1 to"),
        ("a-ubyte.gz", lambda: gzip.compress(struct.pack(">4I", 0x803, 2 * 10**6, 28, 28)), "holds only 0"),
        ("a.tfrecord", lambda: record_index._header_for(2**40), "claims 1099511627776 bytes"),
        ("a.txt", lambda: b"a\n" + b"x" * (limits.LINE_CHARACTERS + 1), "line 2: longer than the limit"),
    ],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(name, make, message):
    assert message in run("inspect", put(name, make()), status=1, memory_room=1 << 30).out


# Damage of any kind


def mutations(data, count):
    random = np.random.RandomState(len(data))
    for _ in range(count):
        changed, at = bytearray(data), random.randint(min(len(data), random.choice([20, 10**6])))
        kind = random.randint(4)
        if kind == 0:
            changed[at] ^= 1 << random.randint(8)
        else:
            changed[at : [len(data), at, at + 4][kind - 1]] = random.bytes(random.randint(9) * (kind > 1))
        yield bytes(changed)


def outcomes(path, data, read, count=300):
    """What reading gives for each damaged copy. Any exception but a Failure fails the test."""
    results = []
    for damaged in mutations(data, count):
        try:
            results.append(read(put(path, damaged)))
        except Failure as failure:
            assert Path(path).name in str(failure)
    assert len(results) < count
    return results


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_damaged_idx_files(pack):
    assert all(array.size <= 80 for array in outcomes("a-ubyte", pack(idx(np.arange(72).reshape(2, 6, 6))), read_idx))


def test_damaged_record_files_never_give_wrong_records():
    def labels(path):
        records = Records([path])
        return [records.features(n).integer("label") for n in range(len(records))]

    assert all(found == [0, 1, 2][: len(found)] for found in outcomes("a.tfrecord", three_records(), labels))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("path", LISTS)
def test_damaged_lists(path, encoding):
    write_crnn(shades(12), list("abcdefghijkl"))
    assert all(
        len(words) <= 12 for words in outcomes(path, path.read_text().encode(encoding), lambda _: read_words(), 25)
    )


@pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP", "GIF"])
def test_damaged_images(form):
    images = outcomes("a.img", encoded(picture(), form), ImageReader(crnn.preprocess), 100)
    assert all(image.shape == (32, 100, 1) for image in images)
