"""An image file as an array of RGB pixels, decoded by Pillow."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from .. import limits
from .examples import UnusableExample

_FORMATS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    BmpImagePlugin.BmpImageFile,
    GifImagePlugin.GifImageFile,
    WebPImagePlugin.WebPImageFile,
    TiffImagePlugin.TiffImageFile,
    PpmImagePlugin.PpmImageFile,
)
_END_OF_JPEG = b"\xff\xd9"
_FILLER = bytes(range(85, 245, 10))
_NEARLY_WHITE = 224


def read_rgb(path: Path, *, exif_orientation: bool) -> np.ndarray:
    """The first frame as uint8 of height x width x 3. Raises UnusableExample with the cause."""
    data = _file_bytes(path)
    try:
        image = _load(data, path)
        if exif_orientation:
            # Broken metadata is no reason to lose good pixels.
            with suppress(Exception):
                ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image, path)
    except (UnusableExample, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UnusableExample(f"{path} claims too many pixels; the limit is {limits.IMAGE_PIXELS}.") from None
    except Exception:  # Pillow's decoders raise many kinds
        raise UnusableExample(f"{path} is a damaged image.") from None


def pillow_rgb(image: Image.Image, *, exif_orientation: bool) -> np.ndarray:
    """What `read_rgb` gives for the image's file. The image is left as it is."""
    name = Path(str(getattr(image, "filename", "") or "the Pillow image"))
    try:
        image.load()
        rgb = Image.fromarray(_to_rgb(image, name))
    except (OSError, ValueError) as error:
        raise UnusableExample(f"{name} cannot be read: {error}.") from None
    if exif_orientation:
        with suppress(Exception):
            rgb.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
            ImageOps.exif_transpose(rgb, in_place=True)
    return np.asarray(rgb)


def _file_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.IMAGE_BYTES:
            raise UnusableExample(f"{path} is larger than the limit of {limits.IMAGE_BYTES} bytes.")
        data = path.read_bytes()
    except OSError as error:
        raise UnusableExample(f"{path}: {error.strerror}.") from None
    if not data:
        raise UnusableExample(f"{path} is empty.")
    return data


def _open(data: bytes, path: Path) -> ImageFile.ImageFile:
    """Reads the header alone. `Image.open` would apply Pillow's process-wide size limit before ours."""
    for kind in _FORMATS:
        _, accepts = Image.OPEN[str(kind.format)]
        if accepts and accepts(data[:16]):
            image = kind(io.BytesIO(data))
            break
    else:
        raise UnusableExample(f"{path} is not a JPEG, PNG, BMP, GIF, WebP, TIFF or PNM image.")

    width, height = image.size
    if width * height > limits.IMAGE_PIXELS:
        raise UnusableExample(f"{path} claims {width} x {height} pixels; the limit is {limits.IMAGE_PIXELS}.")
    return image


def _load(data: bytes, path: Path) -> Image.Image:
    image = _open(data, path)
    if image.format == "PNG":
        # Decoding alone skips the checksums.
        _open(data, path).verify()
    try:
        image.load()
    except OSError:
        if image.format != "JPEG":
            raise
        return _load_unterminated_jpeg(data, path)
    return image


def _load_unterminated_jpeg(data: bytes, path: Path) -> Image.Image:
    """With an end marker added, any stump of a JPEG decodes. It was whole if other bytes there change no pixel."""
    data = data.removesuffix(_END_OF_JPEG[:1])
    image = _open(data + _END_OF_JPEG, path)
    # A progressive JPEG gives no pixels until its end marker.
    other_ending = _FILLER + _END_OF_JPEG if image.info.get("progressive") else _FILLER
    if image.tobytes() != _open(data + other_ending, path).tobytes():
        raise UnusableExample(f"{path} is a damaged image.")
    return image


def _to_rgb(image: Image.Image, path: Path) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image, path)
    if not image.has_transparency_data:
        return np.asarray(image.convert("RGB"))

    # Alpha is dropped, as the legacy scripts dropped it, unless it holds the whole picture.
    rgba = image.convert("RGBA")
    pixels = np.asarray(rgba)
    *flat_colours, flat_alpha = pixels.min((0, 1)) == pixels.max((0, 1))
    if all(flat_colours) and not flat_alpha:
        background = "black" if pixels[0, 0, :3].min() >= _NEARLY_WHITE else "white"
        rgba = Image.alpha_composite(Image.new("RGBA", rgba.size, background), rgba)
    return np.asarray(rgba.convert("RGB"))


def _to_eight_bits(image: Image.Image, path: Path) -> Image.Image:
    """Keeps the high bits of deep grey values, which Pillow's `convert` would clip to white."""
    bits = 16
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits = image.tag_v2[TiffImagePlugin.BITSPERSAMPLE][0]
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise UnusableExample(f"{path} has signed, 32-bit or floating-point pixels. Save it with 8 or 16 bits.")
    return Image.fromarray((np.asarray(image) >> (bits - 8)).astype(np.uint8))
