from pathlib import Path

import numpy as np
import pytest
from manual import Page, Shell
from PIL import Image
from processes import ROOT


@pytest.fixture
def shell(home):
    """A reader's terminal, in a folder with the examples and the `mine.py` of the page on porting."""
    for folder in ("examples", "models"):
        (home / folder).symlink_to(ROOT / folder)
    (home / "mine.py").write_text(Page("docs/porting.md").section("A complete port", "python")[0].text)
    return Shell(skip=["pip install"], env={"PYTHONDONTWRITEBYTECODE": "1"})


@pytest.fixture
def photos():
    """Red cats and blue dogs, and one more dog as new.png."""
    random = np.random.RandomState(0)

    def draw(path, channel):
        pixels = random.randint(80, size=(24, 24, 3))
        pixels[..., channel] += 170
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(pixels)).save(path)

    for number in range(20):
        draw(f"photos/cat/{number}.png", 0)
        draw(f"photos/dog/{number}.png", 2)
    draw("new.png", 2)
