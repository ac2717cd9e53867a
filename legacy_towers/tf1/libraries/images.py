"""The image functions that `scipy.misc` had until SciPy 1.2, on Pillow as they were."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from PIL import Image

from ...errors import Failure
from ..missing import located

__all__ = ["bytescale", "fromimage", "imread", "imresize", "imrotate", "imsave", "imshow", "toimage"]

_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "lanczos": Image.Resampling.LANCZOS,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "cubic": Image.Resampling.BICUBIC,
}


def bytescale(data: np.ndarray, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> np.ndarray:
    """Stretches the values over `low` to `high`. Bytes stay as they are."""
    if data.dtype == np.uint8:
        return data
    if not 0 <= low <= high <= 255:
        raise ValueError("bytescale needs 0 <= low <= high <= 255.")

    darkest = data.min() if cmin is None else cmin
    brightest = data.max() if cmax is None else cmax
    if brightest < darkest:
        raise ValueError("bytescale needs cmin <= cmax.")

    scale = (high - low) / float(brightest - darkest or 1)
    stretched = (data - darkest) * scale + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode is not None and mode != im.mode:
        im = im.convert(mode)

    if flatten:
        im = im.convert("F")
    elif im.mode == "1":
        im = im.convert("L")
    return np.array(im)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    pal: Any = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    """Anything but bytes is stretched to the full range, except in mode F."""
    data = np.asarray(arr)
    if pal is not None or mode in ("P", "1", "I"):
        raise Failure(located("scipy.misc.toimage lacks palettes and the modes P, 1 and I. Use PIL.Image.fromarray."))

    if data.ndim == 2:
        if mode == "F":
            return Image.fromarray(data.astype(np.float32))
        if mode not in (None, "L"):
            raise ValueError(f"an array of two dimensions cannot have mode {mode}.")
        return Image.fromarray(bytescale(data, cmin, cmax, high, low))

    if data.ndim != 3 or not {3, 4} & set(data.shape):
        raise ValueError(f"an array of shape {data.shape} is not an image.")

    # The first axis of length 3, or else of length 4, holds the channels.
    if channel_axis is None:
        channel_axis = data.shape.index(3 if 3 in data.shape else 4)
    pixels = np.moveaxis(bytescale(data, cmin, cmax, high, low), channel_axis, -1)
    height, width, channels = pixels.shape
    mode = mode or ("RGB" if channels == 3 else "RGBA")
    if Image.getmodebands(mode) != channels:
        raise ValueError(f"an array of shape {data.shape} cannot have mode {mode}.")
    return Image.frombytes(mode, (width, height), pixels.tobytes())


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imshow(arr: Any) -> None:
    toimage(arr).show()


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> np.ndarray:
    """`size` is a percentage if it is an integer, a fraction if it is a float, and otherwise (height, width)."""
    image = toimage(arr, mode=mode)
    if isinstance(size, Real):
        fraction = float(size) / 100 if isinstance(size, Integral) else float(size)
        width = int(image.width * fraction)
        height = int(image.height * fraction)
    else:
        height, width = size[:2]
    return fromimage(image.resize((width, height), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> np.ndarray:
    return fromimage(toimage(arr).rotate(angle, _FILTERS[interp]))
