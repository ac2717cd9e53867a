"""Training reads examples in bulk where it can. That must never change an example, the order or a message."""

import os
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image, PngImagePlugin
from samples import put, write_crnn
from small_files import encoded, picture, shades

import legacy_towers as lt
from legacy_towers import limits
from legacy_towers.inputs.bulk_images import bulk_image_reader
from legacy_towers.inputs.decoding import read_rgb
from legacy_towers.inputs.images import ImageReader, to_grey
from legacy_towers.inputs.record_index import framed
from legacy_towers.inputs.records import Records, write_records
from legacy_towers.recipes.crnn import data as crnn
from legacy_towers.recipes.crnn.settings import Settings as CrnnSettings
from legacy_towers.recipes.face import data as face


def pick(random, *choices):
    return choices[random.randint(len(choices))]


def damaged(data, random):
    changed = bytearray(data)
    at = random.randint(min(len(data), pick(random, 40, 700, len(data))))
    kind = random.randint(4)
    if kind == 0:
        changed[at] ^= 1 << random.randint(8)
    elif kind == 1:
        changed[at : at + random.randint(5)] = random.bytes(random.randint(5))
    else:
        changed[at:] = b"" if kind == 2 else data[-2:]
    return bytes(changed)


# Images


def any_picture(random):
    height, width = random.randint(1, pick(random, 6, 70), size=2).tolist()
    noise = Image.fromarray(random.randint(256, size=(height, width, 3), dtype="u1"))
    return pick(random, noise, picture(height, width, random.randint(99)))


def any_extras(random, *more):
    exif = Image.Exif()
    exif[0x0112] = random.randint(1, 9)
    return pick(random, {}, {}, {}, {"dpi": (72, 72)}, {"exif": exif}, {"icc_profile": random.bytes(200)}, *more)


def any_jpeg(random):
    image = any_picture(random)
    if random.rand() < 0.15:
        sampling = pick(random, 0x111111, 0x121111, 0x211111, 0x221111, 0x411111)
        return cv2.imencode(".jpg", np.array(image), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling])[1].tobytes()
    turned = b'<x tiff:Orientation="6"/>'
    more = [{"progressive": True}, {"optimize": True}, {"restart_marker_blocks": 2}, {"comment": "a"}, {"xmp": turned}]
    image = image.convert(pick(random, "RGB", "RGB", "RGB", "L", "CMYK"))
    options = any_extras(random, *more)
    return encoded(image, "JPEG", quality=random.randint(1, 101), subsampling=random.randint(3), **options)


def any_png(random):
    image = any_picture(random)
    mode = pick(random, "RGB", "RGB", "RGB", "L", "L", "1", "P", "LA", "RGBA", "I;16", "ink")
    if mode == "I;16":
        return cv2.imencode(".png", np.array(image.convert(pick(random, "L", "RGB"))) * np.uint16(251))[1].tobytes()
    if mode == "ink":
        ink = Image.new("RGBA", image.size)
        ink.putalpha(image.convert("L"))
        return encoded(ink, "PNG")

    chunks = PngImagePlugin.PngInfo()
    chunks.add(*pick(random, (b"gAMA", struct.pack(">I", 20_000)), (b"sRGB", b"\0"), (b"cHRM", random.bytes(32))))
    transparent = {"transparency": {"L": 0, "P": 0, "RGB": (0, 0, 0)}[mode]} if mode in ("L", "P", "RGB") else {}
    return encoded(image.convert(mode), "PNG", **any_extras(random, {"pnginfo": chunks}, transparent))


def with_sound_checksums(png):
    """Damage then reaches the decoders."""
    mended = bytearray(png)
    start = 8
    with suppress(struct.error):
        while True:
            end = start + 8 + struct.unpack_from(">I", mended, start)[0]
            struct.pack_into(">I", mended, end, zlib.crc32(mended[start + 4 : end]))
            start = end + 4
    return bytes(mended)


def any_file(random, is_damaged):
    form = pick(random, "JPEG", "JPEG", "JPEG", "PNG", "PNG", "PNG", pick(random, "BMP", "GIF", "WEBP", "TIFF"))
    data = {"JPEG": any_jpeg, "PNG": any_png}.get(form, lambda _: encoded(any_picture(random), form))(random)
    if is_damaged:
        data = damaged(data, random)
    return form, with_sound_checksums(data) if form == "PNG" and random.rand() < 0.7 else data


def one_file_reader():
    return bulk_image_reader(ImageReader(), lambda _index: ("a.img", np.array(0)))


def test_a_reader_that_waits_for_the_disk_does_not_hold_up_another():
    path = str(put("a.png", encoded(picture(4, 4, 0), "PNG")))
    is_waiting, other_has_read = threading.Event(), threading.Event()

    def entry(index):
        if index == 0:
            is_waiting.set()
            assert other_has_read.wait(60)
        return path, np.array(index)

    read = bulk_image_reader(ImageReader(), entry)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(read, np.array([0]))
        is_waiting.wait(60)
        pieces = read(np.array([1]))
        other_has_read.set()
        pieces += waiting.result()
    assert [piece.parts[1].tolist() for piece in pieces] == [[1], [0]]


@pytest.mark.parametrize("count", [500, pytest.param(5000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_tensorflow_takes_only_files_for_which_it_gives_pillows_pixels(is_damaged, count):
    random = np.random.RandomState(count)
    read = one_file_reader()
    taken = set()
    for _ in range(count):
        form, data = any_file(random, is_damaged)
        path = put("a.img", data)
        for piece in read(np.array([0])):
            assert np.array_equal(piece.parts[0][0], read_rgb(path, exif_orientation=True))
            taken.add(form)
    assert taken == {"JPEG", "PNG"}


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
@pytest.mark.parametrize("limit", ["IMAGE_PIXELS", "IMAGE_BYTES"])
def test_the_size_limits_hold_in_bulk(form, limit, monkeypatch):
    read = one_file_reader()
    put("a.img", encoded(picture(), form))
    assert read(np.array([0]))
    monkeypatch.setattr(limits, limit, 100)
    assert not read(np.array([0]))


def test_a_pillow_that_decodes_otherwise_decodes_everything(monkeypatch):
    monkeypatch.setattr(Image.Image, "tobytes", lambda image: bytes(image.width * image.height * 3))
    assert one_file_reader() is None


def test_grey_is_pillows_for_any_colour():
    rgb = np.random.RandomState(0).randint(256, size=(300, 300, 3), dtype="u1")
    assert np.array_equal(to_grey(rgb)[..., 0], Image.fromarray(rgb).convert("L"))


class OneAtATime(lt.Examples):
    def __init__(self, examples):
        self._examples = examples

    def __len__(self):
        return len(self._examples)

    def __getitem__(self, index):
        return self._examples[index]


def assert_same_steps(examples, capsys, batch_size):
    """Returns the warnings, which must be the same too."""
    results = []
    for each in (examples, OneAtATime(examples)):
        steps = lt.example_inputs(each, batch_size=batch_size, readers=1)(lt.Share(3, 1, 2, 4, seed=5)).take(3)
        results.append(list(steps.as_numpy_iterator()))
        results.append({line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")})
    in_bulk, warnings, singly, expected_warnings = results
    np.testing.assert_equal(in_bulk, singly)
    assert [part.dtype for part in in_bulk[0]] == [part.dtype for part in singly[0]]
    assert warnings == expected_warnings
    return warnings


def standardized(rgb):
    return tf.image.per_image_standardization(tf.image.resize(rgb, [9, 9]) / 255 - 0.3)


def test_a_folder_of_all_kinds_of_files(capsys):
    random = np.random.RandomState(0)
    for number in range(60):
        put(f"images/{number % 3}/{number}.png", any_file(random, is_damaged=number % 5 == 4)[1])
    # Its header is plain, so it fails inside TensorFlow.
    jpeg = encoded(picture(), "JPEG")
    put("images/0/table.jpg", jpeg.replace(b"\xff\xc4\x00\x1f\x00", b"\xff\xc4\x00\x1f\x09"))

    warnings = assert_same_steps(lt.ImageFolder("images", standardized), capsys, batch_size=80)
    assert "warning: images/0/table.jpg is a damaged image. Another example takes its place." in warnings
    os.remove("images/0/table.jpg")
    assert lt.ImageFolder("images", standardized)._bulk_reader()
    assert assert_same_steps(lt.ImageFolder("images", standardized), capsys, batch_size=80)


def test_a_subclass_of_image_folder_makes_its_own_examples(capsys):
    class Relabelled(lt.ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], np.array(index + 7)

    put("images/a/1.png", encoded(picture(), "PNG"))
    assert_same_steps(Relabelled("images", standardized), capsys, batch_size=1)


def test_a_preprocess_whose_variables_change_later_stays_as_the_folder_first_built_it(capsys):
    put("images/a/1.png", encoded(picture(), "PNG"))
    scale = 1
    folder = lt.ImageFolder("images", lambda rgb: tf.cast(rgb, tf.float32) / scale)
    assert folder._bulk_reader()
    scale = 255
    assert_same_steps(folder, capsys, batch_size=1)


def test_words_with_a_bad_label_and_a_missing_image(capsys):
    write_crnn(shades(6), ["one", "two", "a-b", "Four", "five", "six"])
    os.remove("data/image/4.png")
    words = crnn.Words(CrnnSettings())
    assert [list(piece.places) for piece in words._bulk_reader()(np.arange(6))] == [[0, 1, 3, 5]]
    assert len(assert_same_steps(words, capsys, batch_size=9)) == 2


# Records and arrays


def decode(features):
    return features.array("image", "<i2", (2, 3)), np.array(features.integer("label"), np.int64)


def any_record(random):
    """Its features come in any order, as they do from a protocol buffer's map."""
    label = int(random.randint(2**62) >> random.randint(63))
    features = {
        "image": tf.train.Feature(bytes_list={"value": [random.bytes(12)]}),
        "label": tf.train.Feature(int64_list={"value": [label]}),
        "name": tf.train.Feature(bytes_list={"value": [random.bytes(pick(random, 0, 1, 200))]}),
    }
    names = random.permutation(list(features)[: pick(random, 2, 3)])
    entries = b"".join(tf.train.Features(feature={name: features[name]}).SerializeToString() for name in names)
    size = len(entries)
    return bytes([0x0A, size] if size < 128 else [0x0A, size % 128 + 128, size // 128]) + entries


def test_records_of_many_layouts_in_several_files(capsys):
    random = np.random.RandomState(0)
    paths = [put(f"{count}.rec", b"".join(framed(any_record(random)) for _ in range(count))) for count in (70, 1, 90)]
    for records in (Records(paths, decode), Records(paths)):
        assert records._bulk_reader()(random.permutation(len(records)))
        assert_same_steps(records, capsys, batch_size=50)


def test_a_malformed_record_is_taken_only_if_protobuf_reads_it_alike():
    random = np.random.RandomState(0)
    sound = [any_record(random) for _ in range(20)]
    malformed = [damaged(sound[number % 20], random) for number in range(3000)]
    records = Records([put("a.rec", b"".join(map(framed, sound + malformed)))], decode)
    read = records._bulk_reader()
    taken = 0
    for index in range(len(records)):
        for piece in read(np.array([index])):
            np.testing.assert_equal([part[0] for part in piece.parts], list(records[index]))
            taken += 1
    assert 100 < taken < 2000


def test_any_changed_bit_or_lost_ending_is_left_to_the_reader_that_names_it():
    whole = b"".join(map(framed, [b"first", b"", b"third"]))
    read = Records([put("a.rec", whole)])._bulk_reader()
    indices = np.array([2, 0, 1])
    assert read(indices)[0].parts[0].tolist() == [b"third", b"first", b""]
    for at in range(len(whole)):
        for changed in (whole[:at], *(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :] for bit in (0, 7))):
            put("a.rec", changed)
            assert not read(indices)


def test_faces_under_other_class_numbers(capsys):
    random = np.random.RandomState(0)
    write_records(Path("a.rec"), ({"image_raw": random.bytes(150528), "label": label} for label in (0, 200, 127, 128)))
    records = Records([Path("a.rec")], face.decoder(300, range(299, -1, -1)))
    assert records._bulk_reader()(np.arange(4))[0].parts[1].tolist() == [299, 99, 172, 171]
    assert_same_steps(records, capsys, batch_size=2)


def test_a_numpy_batch_size_does_not_overflow_late_in_a_run():
    inputs = lt.array_inputs(np.arange(7777), batch_size=np.int32(1000))
    (batch,) = next(inputs(lt.Share(2_200_000, 0, 1, 1, shuffle=False)).as_numpy_iterator())
    assert batch[0] == 2_200_000_000 % 7777


def test_arrays_in_any_order_of_axes():
    wide = np.asfortranarray(np.random.RandomState(0).rand(4, 100, 90))
    names = np.array(["a", "é", "", "d"])
    batch = next(lt.array_inputs(wide, names, batch_size=4)(lt.Share(0, 0, 1, 1, shuffle=False)).as_numpy_iterator())
    assert np.array_equal(batch[0], wide)
    assert batch[1].tolist() == [name.encode() for name in names]
