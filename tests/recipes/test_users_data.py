"""The CRNN and CapsNet on other alphabets, sizes and classes than the originals'."""

import json
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from processes import refusal, run
from samples import idx, put, tensors

from legacy_towers.recipes.crnn import ctc, data
from legacy_towers.recipes.crnn.settings import Settings


def draw_word(word, path, chance):
    image = Image.new("L", (48, 32), chance.randint(200, 255))
    ImageDraw.Draw(image).text((chance.randint(1, 5), chance.randint(0, 3)), word, 0, ImageFont.load_default(22))
    image.save(put(path, b""))


def listed_words(**flags):
    words = data.Words(Settings(**flags))
    return [ctc.spell(label, words._alphabet) for _, (_, label) in words.usable(range(len(words)))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("between", ["", "\n", " \r\n"])
def test_an_alphabet_file_of_thousands_of_characters(encoding, between):
    characters = [chr(0x4E00 + number) for number in range(5000)]
    put("alphabet.txt", (between.join(characters) + "\n \n\n").encode(encoding))
    assert Settings(alphabet_file="alphabet.txt").alphabet == "".join(characters) + " "


def test_an_alphabet_with_a_character_twice():
    put("alphabet.txt", "a\nb\na\n")
    assert "alphabet.txt needs each character once, and has 'a' 2 times" in refusal(
        "train", "crnn", "--alphabet_file=alphabet.txt", status=2
    )


@pytest.mark.parametrize(
    "lines",
    [
        ["0.png a,", "1.png Ab;", '2.png """a"""', "3.png a b"],
        ['0.png,"a,",,', "1.png,Ab;,,", '2.png,"""""""a""""""",,', "3.png,a b,,"],
    ],
)
def test_words_keep_the_punctuation_that_the_alphabet_has(lines):
    alphabet = 'abA,; "'
    for number in range(4):
        draw_word("a", f"data/image/{number}.png", random)
    run("prepare", "crnn", f"--alphabet={alphabet}", "--annotations", put("words.txt", "\n".join(lines)))
    found = listed_words(alphabet=alphabet)
    assert [word.strip('"') for word in found] == ["a,", "Ab;", "a", "a b"]


def test_captchas_of_several_lengths_are_pointed_to_the_crnn():
    names = ["AB12C", "XY9ZQ", "K7K7K", "AB1", "XY9Z"]
    for name in names:
        draw_word(name, f"my images/{name}_0.png", random)
    message = refusal("prepare", "captcha", "--train_dir=my images", "--valid_dir=")
    prepare, train = (shlex.split(command) for command in re.findall("`legacy-towers (.*?)`", message))
    run(*prepare)
    assert sorted(Path("data/lexicon.txt").read_text().split()) == sorted(names)
    assert "warning" not in run(*train, "--batch_size=2", "--max_steps=1", "--hidden_size=8").err


@pytest.mark.slow
def test_a_crnn_learns_mixed_case_words_with_punctuation():
    chance = random.Random(0)
    words = [chance.choice(["Ab!", "aB,", "b.A", "a!"]) for _ in range(200)]
    for number, word in enumerate(words):
        draw_word(word, f"data/image/{number}.png", chance)
    put("words.txt", "".join(f"{number}.png {word}\n" for number, word in enumerate(words)))
    shape = ["--alphabet_file", put("alphabet.txt", "abAB\n!,.\n"), "--image_width=36"]
    run("prepare", "crnn", "--annotations=words.txt", *shape)
    training = ["--variant=paper", "--hidden_size=32", "--batch_size=8", "--learning_rate=5e-4", "--max_steps=150"]
    run("train", "crnn", *shape, *training)
    Path("alphabet.txt").unlink()
    assert tensors("checkpoint")["proj/weights"].shape == (64, 8)
    assert json.loads(run("evaluate", "crnn", "--json").out)["word_accuracy"] >= 0.9
    assert run("predict", "crnn", "data/image/199.png").out.split("\t")[1] == words[199]


def draw_squares(folder, count):
    """The classes differ only in colour."""
    chance = random.Random(folder)
    for name in ("red", "green", "blue"):
        for number in range(count):
            image = Image.new("RGB", (40, 40))
            x, y = chance.randint(0, 15), chance.randint(0, 15)
            ImageDraw.Draw(image).rectangle([x, y, x + 24, y + 24], name)
            image.save(put(f"{folder}/{name}/{number}.png", b""))


COLOUR = ["--variant=paper", "--num_gpu=1", "--image_height=32", "--image_width=32", "--image_channels=3"]


@pytest.mark.slow
def test_capsnet_learns_three_classes_of_colour_images_from_folders():
    draw_squares("shapes", 40)
    assert (
        "10% of each class is held out"
        in run(
            "train",
            "capsnet",
            *COLOUR,
            "--dataset=shapes",
            "--batch_size_per_gpu=8",
            "--learning_rate=5e-5",
            "--max_steps=25",
        ).err
    )
    found = json.loads(run("evaluate", "capsnet", "--json").out)
    assert found["accuracy"] == 1 and found["examples"] == 12
    assert run("predict", "capsnet", "shapes/green/0.png").out.split("\t")[1] == "green"

    # Renaming a folder would give its images another class.
    Path("shapes/red").rename("shapes/amber")
    message = refusal("train", "capsnet", *COLOUR, "--dataset=shapes", "--max_steps=21")
    assert "has amber, which the classes blue, green, red do not" in message


def test_capsnet_takes_idx_files_of_another_size_and_class_count():
    for part in ("train", "t10k"):
        put(f"data/mnist/{part}-images-idx3-ubyte", idx(np.full([4, 17, 20], 100)))
        put(f"data/mnist/{part}-labels-idx1-ubyte", idx(np.array([0, 11, 2, 3])))
    small = ["--num_gpu=1", "--batch_size_per_gpu=2", "--max_steps=1"]
    assert "pass --image_height" in refusal("train", "capsnet", *small)
    run("train", "capsnet", *small, "--image_height=17", "--image_width=20", "--num_classes=12")
    assert json.loads(run("evaluate", "capsnet", "--json").out)["examples"] == 4
