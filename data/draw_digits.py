"""Draws a small MNIST-like set of digits, with no download: python data/draw_digits.py FOLDER"""

import struct
import sys
from pathlib import Path

import numpy as np

# Each digit is one pen stroke through points of a 3 x 5 grid, given as xy.
STROKES = (
    "10 21 23 14 03 01 10",
    "01 10 14",
    "01 10 21 04 24",
    "00 20 12 23 14 04",
    "10 03 23 13 10 14",
    "20 00 02 12 23 14 04",
    "20 01 03 14 23 12 03",
    "00 20 14",
    "12 01 10 21 03 14 23 12",
    "21 12 01 10 21 23 14",
)
PIXELS = np.stack(np.meshgrid(np.arange(28), np.arange(28)), -1).reshape(-1, 1, 2)


def draw(digit: int, random: np.random.RandomState) -> np.ndarray:
    points = np.array([[int(xy[0]) - 1, int(xy[1]) - 2] for xy in STROKES[digit].split()]) * [5.0, 4.2]
    slant = np.eye(2) + random.normal(0, 0.12, (2, 2))
    points = (points + random.normal(0, 0.6, points.shape)) @ slant + 13.5 + random.normal(0, 1, 2)
    ink = np.linspace(points[:-1], points[1:], 16).reshape(-1, 2)
    distance = np.linalg.norm(PIXELS - ink, axis=-1).min(-1)
    return (255 * np.clip(random.uniform(1.3, 2.2) - distance, 0, 1)).astype(np.uint8)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.RandomState(0)
    for part, count in (("train", 4000), ("t10k", 500)):
        labels = random.randint(10, size=count).astype(np.uint8)
        images = b"".join(draw(label, random).tobytes() for label in labels)
        with (folder / f"{part}-images-idx3-ubyte").open("xb") as file:
            file.write(struct.pack(">4I", 0x803, count, 28, 28) + images)
        with (folder / f"{part}-labels-idx1-ubyte").open("xb") as file:
            file.write(struct.pack(">2I", 0x801, count) + labels.tobytes())


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
