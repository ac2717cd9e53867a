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
    """What reading gives for each damaged copy that is not refused. Any exception but a Failure fails the test."""
    results = []
    for damaged in mutations(data, count):
        try:
            results.append((damaged, read(put(path, damaged))))
        except Failure as failure:
            assert Path(path).name in str(failure)
    assert len(results) < count
    return results


def test_a_damaged_raw_idx_file_is_read_only_where_its_header_and_length_still_fit():
    whole = idx(np.arange(72).reshape(2, 6, 6))
    results = outcomes("a-ubyte", whole, read_idx)
    assert results
    assert all(idx(array) == damaged for damaged, array in results)


def test_a_damaged_gzipped_idx_file_never_gives_other_values():
    values = np.arange(72).reshape(2, 6, 6)
    results = outcomes("a-ubyte", gzip.compress(idx(values), mtime=0), read_idx)
    assert results
    assert all(np.array_equal(array, values) for _, array in results)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "claims 6 bytes, and it holds only 5"),
        (lambda data: data + b"x", "claims 6 bytes, and it holds more"),
        (lambda data: data[:9], "cut short inside its header"),
        (lambda data: b"<html>" + data, "not an IDX file"),
        (lambda data: gzip.compress(data)[:-4], "is damaged"),
    ],
)
def test_each_fault_of_an_idx_file_has_its_own_message(damage, message):
    with pytest.raises(Failure, match=message):
        read_idx(put("a-ubyte", damage(idx(np.zeros((2, 3))))))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_damaged_record_files_never_give_wrong_records(pack, home, monkeypatch):
    def contents(path):
        records = Records([path], decompress=True)
        return [records[index][0].item() for index in range(len(records))]

    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    data = three_records()
    whole = contents(Path("a.tfrecord"))
    for _, found in outcomes("a.tfrecord", pack(data), contents):
        assert found == whole[: len(found)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_damaged_image_list_never_gives_an_image_anothers_word(encoding):
    words = list("abcdefghijkl")
    write_crnn(shades(12), words)
    # Names so unlike that no damage turns one into another.
    for number, word in enumerate(words):
        Path(f"data/image/{number}.png").rename(f"data/image/{word * 9}.png")
    data = "".join(f"{word * 9}.png\n" for word in words).encode(encoding)
    results = outcomes(LISTS[0], data, lambda _: read_words(), 40)
    assert results
    assert all(word == words[shade] for _, found in results for shade, word in found)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("path", LISTS[1:])
def test_damaged_labels_and_lexicons_give_no_traceback(path, encoding):
    write_crnn(shades(12), list("abcdefghijkl"))
    outcomes(path, path.read_text().encode(encoding), lambda _: read_words(), 25)


def test_a_damaged_png_never_gives_other_pixels():
    data = encoded(picture(), "PNG")
    for _, image in outcomes("a.img", data, ImageReader()):
        assert np.array_equal(image, picture())
    checksum_at = data.index(b"IEND") - 8
    with pytest.raises(Failure, match="is a damaged image"):
        ImageReader()(put("a.img", data[:checksum_at] + bytes(4) + data[checksum_at + 4 :]))


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM"])
def test_half_an_image_is_called_damaged_and_other_damage_gives_no_traceback(form):
    data = encoded(picture(), form)
    read = ImageReader(lambda rgb: crnn.preprocess(rgb, 100))
    with pytest.raises(Failure, match="a.img is a damaged image"):
        read(put("a.img", data[: len(data) // 2]))
    outcomes("a.img", data, read, 100)
