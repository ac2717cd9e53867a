"""Writes some of Fashion-MNIST as a folder a class: python data/fashion_folders.py IDX_FOLDER FOLDER"""

import sys
from pathlib import Path

from legacy_towers import runtime
from legacy_towers.errors import exit_on_failure


def main(source: Path, folder: Path) -> None:
    runtime.start_tensorflow()
    import tensorflow as tf

    from legacy_towers.recipes.capsnet.data import examples
    from legacy_towers.recipes.capsnet.settings import Settings

    for part, name, count in (("train", "train", 2000), ("t10k", "test", 300)):
        pictures = examples(Settings(dataset=str(source.absolute())), part)
        for number in range(count):
            image, label = pictures[number]
            path = folder / name / str(label) / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(tf.io.encode_png(image[..., None]).numpy())


if __name__ == "__main__":
    with exit_on_failure():
        main(*map(Path, sys.argv[1:])) if len(sys.argv) == 3 else sys.exit(__doc__)
