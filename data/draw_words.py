"""Renders words for the CRNN, with FOLDER/words.txt to prepare: python data/draw_words.py FOLDER"""

import random
import sys
from pathlib import Path

from legacy_towers.errors import exit_on_failure, require

WORDS = ("book", "tower", "loss", "graph", "coffee", "step", "batch", "seed", "queue", "2017")
COUNT = 3000


def main(folder: Path) -> None:
    images, drawing, fonts = (require(f"PIL.{name}", "captcha") for name in ("Image", "ImageDraw", "ImageFont"))
    folder.mkdir(parents=True)
    chance, lines = random.Random(0), []
    for number in range(COUNT):
        word, font = chance.choice(WORDS), fonts.load_default(chance.randint(20, 30))
        paper, ink = chance.randint(150, 255), chance.randint(0, 100)
        image = images.new("L", (int(font.getlength(word)) + chance.randint(10, 24), 40), paper)
        drawing.Draw(image).text((chance.randint(1, 9), chance.randint(0, 5)), word, ink, font)
        image = image.rotate(chance.uniform(-4, 4), images.Resampling.BILINEAR, fillcolor=paper)
        image.save(folder / f"{number}.jpg", quality=chance.randint(40, 90))
        lines.append(f"{number}.jpg {word}\n")
    (folder / "words.txt").write_text("".join(lines))


if __name__ == "__main__":
    with exit_on_failure():
        main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
