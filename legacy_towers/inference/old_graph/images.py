"""From image files to an old graph's input. The graph does not record how its program did that, so flags say."""

from dataclasses import dataclass

import tensorflow.compat.v1 as tf

from ...errors import UsageError
from ...inputs import images
from .settings import GraphFlags


@dataclass(frozen=True)
class ImageSteps:
    """Called on one RGB image, it gives one input. As text, it says what it does."""

    flags: GraphFlags
    shape: tuple[int | None, ...]
    dtype: tf.DType

    def __post_init__(self) -> None:
        _, _, channels = self._sizes
        for name in ("pixel_mean", "pixel_std"):
            if len(getattr(self.flags, name)) not in (0, 1, channels):
                raise UsageError(f"--{name} takes one number, or one for each of the input's {channels} channels.")
            if getattr(self.flags, name) and not self.dtype.is_floating:
                raise UsageError(f"--{name} cannot be given: the net takes {self.dtype.name} pixels, from 0 to 255.")

    def __call__(self, rgb: tf.Tensor) -> tf.Tensor:
        height, width, channels = self._sizes
        image = images.to_grey(rgb) if channels == 1 else rgb[..., ::-1] if self.flags.bgr else rgb
        image = _RESIZERS[self.flags.resize or "bilinear"](image, height, width)
        if self.dtype.is_floating:
            image = (tf.cast(image, tf.float32) - self._mean) / self._std
        if self._has_channels_first:
            image = tf.transpose(image, [2, 0, 1])
        return tf.reshape(tf.cast(image, self.dtype), self.shape)

    def __str__(self) -> str:
        height, width, channels = self._sizes
        colours = "grey" if channels == 1 else "BGR" if self.flags.bgr else "RGB"
        scaling = "kept from 0 to 255"
        if self.dtype.is_floating:
            mean, std = (",".join(f"{number:g}" for number in numbers) for numbers in (self._mean, self._std))
            scaling = f"scaled as (pixel - {mean}) / {std}"
        method = self.flags.resize or "bilinear"
        return f"images are read as {colours}, resized to {height} x {width} ({method}) and {scaling}"

    @property
    def _mean(self) -> tuple[float, ...]:
        return self.flags.pixel_mean or (0,)

    @property
    def _std(self) -> tuple[float, ...]:
        return self.flags.pixel_std or ((1,) if self.flags.pixel_mean else (255,))

    @property
    def _has_channels_first(self) -> bool:
        return len(self.shape) == 3 and self.shape[0] in (1, 3) and self.shape[2] not in (1, 3)

    @property
    def _sizes(self) -> tuple[int, int, int]:
        """The height, the width and the channels."""
        if None in self.shape:
            raise UsageError("the graph leaves the images' size open. Pass --input_shape=HEIGHT,WIDTH,CHANNELS.")
        sizes = [size for size in self.shape if size]
        if len(sizes) == 1 and (side := round(sizes[0] ** 0.5)) ** 2 == sizes[0]:
            sizes = [side, side]  # a flat square, as MNIST's are
        if self._has_channels_first:
            sizes = [*sizes[1:], sizes[0]]
        if len(sizes) < 2 or sizes[2:] not in ([], [1], [3]):
            raise UsageError(f"an input of shape {self.shape} is no image. Give the inputs as a .npy or .npz file.")
        return sizes[0], sizes[1], 3 if sizes[2:] == [3] else 1


def _by_area(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    return tf.cast(tf.image.resize_area(image[None], [height, width])[0] + 0.5, tf.uint8)


def _cropped(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The largest part in the middle that has the input's proportions."""
    sizes = tf.cast(tf.shape(image)[:2], tf.float32)
    kept = tf.maximum(tf.cast(tf.reduce_min(sizes / [height, width]) * [height, width] + 0.5, tf.int32), 1)
    return images.resize_bilinear(tf.image.resize_with_crop_or_pad(image, kept[0], kept[1]), height, width)


_RESIZERS = {"bilinear": images.resize_bilinear, "nearest": images.resize_nearest, "area": _by_area, "crop": _cropped}
