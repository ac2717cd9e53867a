"""Aligning a face by its five landmarks, and the lists that give them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ...inputs.examples import Example, Examples, UnusableExample
from ...inputs.images import ImageReader
from ...inputs.lists import unquoted
from ...tf1 import compat
from . import data
from .net import SIZE

_EYES_TO_MOUTH, _EYES_AT = 84, (112, 70)
_NUMBER = re.compile(r"[-+]?(\d{1,9}(\.\d*)?|\.\d+)([eE][-+]?\d)?")


def split_line(line: str) -> tuple[str, list[str]]:
    """A line's path, which may hold spaces, and the words after it."""
    found = re.match(r'(".*"|.*?\.(?:jpe?g|png|bmp|gif))(?:[\s,;]|$)', line, re.IGNORECASE) or re.match(r"(\S+)", line)
    assert found
    return unquoted(found[1]), re.findall(r'[^\s,;"]+', line[found.end(1) :])


def landmarks_in(words: Sequence[str]) -> np.ndarray | None:
    """The last ten numbers, as x and y of the eyes, the nose and the mouth's corners."""
    if len(words) < 10 or not all(map(_NUMBER.fullmatch, words[-10:])):
        return None
    return np.array(words[-10:], float).reshape(5, 2)


def align(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray | None:
    """Levels the eyes, scales and crops; None where the landmarks cannot be a face's."""
    height, width = image.shape[:2]
    across, down = landmarks[1] - landmarks[0]
    angle = math.atan2(down, across)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    centre = np.array([width, height]) / 2
    landmarks = np.round((landmarks - centre) @ turn.T + centre)
    gap = landmarks[3:, 1].mean() - landmarks[:2, 1].mean()
    if gap <= 0:
        return None
    level = _warp(image, turn.T, centre - turn.T @ centre, (height, width))
    scale = _EYES_TO_MOUTH / gap
    corner = np.round(np.round(landmarks[:2] * scale).mean(0)) - _EYES_AT
    # Scaling and cropping at once: tiny landmarks must not ask for a huge image in between.
    return _warp(level, np.eye(2) / scale, (corner + 0.5) / scale - 0.5, (SIZE, SIZE))


def _warp(image: np.ndarray, matrix: np.ndarray, offset: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The pixel at (x, y) comes from `matrix @ (x, y) + offset`; outside the image is black."""
    with compat.eager_on_cpu():
        warped = tf.raw_ops.ImageProjectiveTransformV3(
            images=image[None].astype(np.float32),
            transforms=np.array([[*matrix[0], offset[0], *matrix[1], offset[1], 0, 0]], np.float32),
            output_shape=shape,
            fill_value=0.0,
            interpolation="BILINEAR",
        )
    return (warped.numpy()[0] + 0.5).astype(np.uint8)


class Faces(Examples):
    """Image files as BGR crops: aligned where they have landmarks, and otherwise only resized."""

    name, fingerprint = "the faces", ""

    def __init__(self, paths: Sequence[Path], landmarks: Sequence[np.ndarray | None]) -> None:
        self._paths, self._landmarks = paths, landmarks
        self._read_whole, self._read_resized = ImageReader(), ImageReader(data.preprocess)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Example:
        path, landmarks = self._paths[index], self._landmarks[index]
        if landmarks is None:
            return (self._read_resized(path),)
        face = align(self._read_whole(path), landmarks)
        if face is None:
            raise UnusableExample(f"{path}: its landmarks put the mouth above the eyes.")
        return (face[..., ::-1],)
