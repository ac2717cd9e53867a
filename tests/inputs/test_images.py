"""Image files as cameras, scanners and generators write them, and the folders that hold them."""

import struct
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image, ImageFile
from processes import run
from samples import put
from small_files import encoded, picture

from legacy_towers import Failure
from legacy_towers.inference.model import InferenceModel
from legacy_towers.inputs.image_folders import find_images
from legacy_towers.inputs.images import ImageReader, decode
from legacy_towers.inputs.records import Records
from legacy_towers.recipes import recipe_of


def read(data, name="a.img"):
    return ImageReader()(put(name, data))


@pytest.mark.parametrize(
    ("mode", "form", "options"),
    [
        *[("RGB", "JPEG", {"subsampling": subsampling}) for subsampling in (0, 1, 2)],
        ("RGB", "JPEG", {"progressive": True}),
        ("L", "JPEG", {}),
        *[(mode, "PNG", {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
    ],
)
def test_pillow_and_an_exported_graph_agree_on_ordinary_files(mode, form, options):
    data = encoded(picture().convert(mode), form, **options)
    assert np.array_equal(read(data), decode(tf.constant(data)))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("ink", ["black", "white"])
def test_letters_drawn_only_in_alpha(mode, ink):
    coverage = picture().convert("L")
    image = Image.new(mode, coverage.size, ink)
    image.putalpha(coverage)
    expected = 255 - np.array(coverage) if ink == "black" else np.array(coverage)
    assert np.array_equal(read(encoded(image, "PNG"))[..., 0], expected)


def test_alpha_is_dropped_where_the_colours_hold_the_picture():
    image = picture()
    image.putalpha(picture(seed=1).convert("L"))
    assert np.array_equal(read(encoded(image, "PNG")), picture())


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_a_jpeg_may_lack_its_end_marker_and_no_more(options):
    for seed in range(8):
        whole = encoded(picture(seed=seed), "JPEG", quality=95, **options)
        assert np.array_equal(read(whole[:-2]), read(whole))
        assert np.array_equal(read(whole[:-1]), read(whole))
        for length in (len(whole) - 20, len(whole) * 2 // 3):
            with pytest.raises(Failure, match="a.img is a damaged image"):
                read(whole[:length])


def bmp(bits, pixels, *, palette=(), compression=0):
    """Two pixels in one row."""
    colours = b"".join(bytes([blue, green, red, 0]) for red, green, blue in palette)
    header = struct.pack("<IiiHHIIiiII", 40, 2, 1, 1, bits, compression, len(pixels), 0, 0, len(palette), 0)
    start = 14 + len(header) + len(colours)
    return struct.pack("<2sIII", b"BM", start + len(pixels), 0, start) + header + colours + pixels


RED_AND_BLUE = [[255, 0, 0], [0, 0, 255]]


@pytest.mark.parametrize(
    "data",
    [
        bmp(1, b"\x40\0\0\0", palette=RED_AND_BLUE),
        bmp(4, b"\x01\0\0\0", palette=RED_AND_BLUE),
        bmp(8, b"\0\x01\0\0", palette=RED_AND_BLUE),
        bmp(16, struct.pack("<HH", 0x7C00, 0x001F)),
        bmp(8, b"\x01\0\x01\x01\0\x01", palette=RED_AND_BLUE, compression=1),
        bmp(4, b"\x02\x01\0\x01", palette=RED_AND_BLUE, compression=2),
    ],
    ids=["1-bit", "4-bit", "palette", "16-bit", "run-length 8", "run-length 4"],
)
def test_bmp_kinds(data):
    assert read(data).tolist() == [RED_AND_BLUE]


@pytest.mark.parametrize(
    ("name", "form", "mode"),
    [("a.webp", "WEBP", "RGB"), ("a.TIF", "TIFF", "RGB"), ("a.pgm", "PPM", "L"), ("a.jfif", "JPEG", "L")],
)
def test_further_formats_are_found_and_read(name, form, mode):
    image = picture().convert(mode)
    put(f"images/{name}", encoded(image, form, lossless=True, quality=100) if form != "TIFF" else encoded(image, form))
    (path,) = find_images(["images"])
    assert abs(ImageReader()(path).astype(int) - np.array(image.convert("RGB"))).max() <= 1


@pytest.mark.parametrize("form", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled_and_not_clipped(form):
    values = np.random.RandomState(0).randint(65536, size=(8, 8)).astype("u2")
    assert np.array_equal(read(encoded(Image.fromarray(values), form))[..., 0], values >> 8)


def test_floating_point_pixels_are_refused():
    with pytest.raises(Failure, match="floating-point pixels"):
        read(encoded(Image.fromarray(np.full((4, 4), 0.5, "f4")), "TIFF"))


def turned_photo(path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return put(path, encoded(picture(), "JPEG", exif=exif))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_as_opencv_applies_it(orientation):
    path = turned_photo("a.jpg", orientation)
    assert abs(ImageReader()(path).astype(int) - cv2.imread(str(path))[..., ::-1]).max() <= 1


@pytest.mark.parametrize(("model", "turns"), [("face", True), ("crnn", True), ("captcha", False)])
def test_which_models_follow_exif_orientation(model, turns):
    kind = recipe_of(model)
    model = InferenceModel(kind(kind.spec.settings_type()).inference())
    assert (
        np.array_equal(model.preprocess(turned_photo("a.jpg", 1)), model.preprocess(turned_photo("b.jpg", 6))) != turns
    )


def test_captcha_records_ignore_exif_orientation():
    turned_photo("images/ABCDE_1.jpg", 1)
    turned_photo("images/ABCDE_6.jpg", 6)
    run("prepare", "captcha", "--train_dir=images", "--valid_dir=")
    records = Records([Path("data/train.tfrecords")])
    assert records[0] == records[1]


def test_our_size_limit_neither_follows_nor_changes_pillows(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        assert read(encoded(picture(), "JPEG")[:-2]).shape == (31, 117, 3)
        with pytest.raises(Failure, match="claims 10000 x 10000 pixels; the limit is 50000000"):
            read(b"P5 10000 10000 255 ")
    assert (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES) == (10, False)


def test_links_are_followed_once_and_skipped_files_are_counted(capsys):
    for name in ("faces/b/1.png", "faces/b/2.heic", "faces/b/notes", "faces/.DS_Store", "far/1.png", "beside/1.png"):
        put(name, b"")
    for link, target in {"a": "b", "c": "../far", "d": "../far", "b/loop": "..", "up": ".."}.items():
        Path("faces", link).symlink_to(target)
    assert find_images(["faces"]) == [Path("faces/b/1.png"), Path("faces/c/1.png")]
    assert "skipped 2 files in faces without an image's ending: faces/b/2.heic" in capsys.readouterr().err
