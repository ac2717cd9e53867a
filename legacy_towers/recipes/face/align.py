"""Aligning a face by its five landmarks."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from ..._tf import compat
from ...inputs.examples import Example, Examples, UnusableExample
from ...inputs.images import ImageReader
from . import data
from .settings import SIZE, Alignment

_ORIGINAL = Alignment()


def align(image: np.ndarray, landmarks: np.ndarray, alignment: Alignment = _ORIGINAL) -> np.ndarray | None:
    """Levels the eyes, scales and crops; None where the landmarks cannot be a face's."""
    # Rotate about the image's centre until the eyes are level.
    height, width = image.shape[:2]
    across, down = landmarks[1] - landmarks[0]
    angle = math.atan2(down, across)
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    centre = np.array([width, height]) / 2
    landmarks = np.round((landmarks - centre) @ rotation.T + centre)
    eyes = landmarks[:2]
    mouth = landmarks[3:]
    gap = mouth[:, 1].mean() - eyes[:, 1].mean()
    eye_distance = eyes[1, 0] - eyes[0, 0]
    if gap <= 0 or (alignment.resize_mode == 0 and eye_distance <= 0):
        return None
    level = _warp(image, rotation.T, centre - rotation.T @ centre, (height, width))

    # Scale and crop at once: tiny landmarks must not ask for a huge image in between.
    scale = alignment.ec_mc_y / gap if alignment.resize_mode == 1 else alignment.eye_dist / eye_distance
    scaled = np.round(landmarks * scale)
    if alignment.crop_mode == 1:
        corner = np.round(scaled[:2].mean(0)) - (SIZE // 2, alignment.ec_y)
    else:
        corner = scaled[alignment.crop_mode - 2] - SIZE // 2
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

    name = "the faces"
    fingerprint = ""

    def __init__(self, paths: Sequence[Path], landmarks: Sequence[np.ndarray | None], alignment: Alignment) -> None:
        self._alignment = alignment
        self._paths = paths
        self._landmarks = landmarks
        self._read_whole = ImageReader()
        self._read_resized = ImageReader(data.preprocess)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Example:
        path = self._paths[index]
        landmarks = self._landmarks[index]
        if landmarks is None:
            return (self._read_resized(path),)
        face = align(self._read_whole(path), landmarks, self._alignment)
        if face is None:
            raise UnusableExample(f"{path}: its landmarks put the mouth above the eyes.")
        return (face[..., ::-1],)
