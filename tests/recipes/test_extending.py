"""The fifth model of docs/extending.md, added to a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from processes import ROOT
from samples import png, put

PAGE = (ROOT / "docs/extending.md").read_text()
# One process runs all the commands, so that TensorFlow is imported once.
COMMANDS_THEN_LOAD = """
import sys
import legacy_towers as lt
from legacy_towers.commands import main
for command in sys.argv[1:]:
    sys.argv = command.split()
    try:
        main()
    except SystemExit as ending:
        assert not ending.code, command
print("loaded:", *lt.load("train_dir").predict("pets/test/cat")["label"])
"""


@pytest.fixture(autouse=True)
def package_with_pets():
    shutil.copytree(ROOT / "legacy_towers", "copy/legacy_towers")
    files = re.findall(r"^`(legacy_towers/recipes/pets/\w+\.py)`.*?```python\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL)
    assert len(files) == 2
    for path, source in files:
        put(f"copy/{path}", source)


def python(*words, status=0):
    env = os.environ | {"PYTHONPATH": str(Path("copy").resolve())}
    ended = subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)
    assert ended.returncode == status, ended.stderr
    return ended.stdout + ended.stderr


def test_the_commands_find_it_without_tensorflow():
    put("copy/tensorflow.py", "raise SystemExit(99)")
    flags = python("-m", "legacy_towers", "train", "pets", "--help")
    assert "--size" in flags and "--num_gpus" in flags and "--model_code" not in flags
    assert "nothing to prepare" in python("-m", "legacy_towers", "prepare", "pets", status=2)
    assert "no drop-ins" in python("-m", "legacy_towers", "scripts", "pets", ".", status=2)


@pytest.mark.slow
def test_it_trains_and_answers():
    for part in ("train", "test"):
        for number in range(4):
            put(f"pets/{part}/cat/{number}.png", png(np.full([9, 9, 3], [200 + number, 0, 0], np.uint8)))
            put(f"pets/{part}/dog/{number}.png", png(np.full([9, 9, 3], [0, 0, 200 + number], np.uint8)))

    printed = python(
        "-c", COMMANDS_THEN_LOAD, *re.findall(r"^legacy-towers \w+ (?:pets|train_dir).*", PAGE, re.MULTILINE)
    )
    assert "validation after step 29" in printed and "\naccuracy: 1" in printed
    assert "pets/test/dog/3.png\tdog" in printed and "loaded: cat cat cat cat" in printed
    assert "it fits pets" in printed
    assert Path("exported/saved_model.pb").is_file()
