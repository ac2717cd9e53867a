"""Tracing `parse`, or calling it in Python."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from samples import first_batch

from legacy_towers import Failure, Share, UnusableExample, example_inputs

PETS = ["cat.0.jpg", "dog.1.jpg", "cat.2.jpg", "dog.3.jpg"]


@pytest.mark.parametrize(
    ("parse", "expected"),
    [
        (lambda name, seed: int("cat" in str(name)), [1, 0, 1, 0]),
        (lambda name, seed: {"dog.1.jpg": 5}.get(name, 0), [0, 5, 0, 0]),
        (lambda name, seed: [int("cat" in f"{name}"), 7], [[1, 7], [0, 7]] * 2),
        (lambda name, seed: (name, float(isinstance(name, str))), ([name.encode() for name in PETS], [1] * 4)),
    ],
    ids=["str", "dict", "list", "isinstance"],
)
def test_python_that_tracing_would_make_constant_is_called_in_python(parse, expected, capsys):
    assert first_batch(example_inputs(PETS, batch_size=4, parse=parse)) == expected
    assert "called in Python, as with python=True" in capsys.readouterr().err


def test_a_label_that_only_one_example_has():
    names = ["dog", "cat"] + ["dog"] * 1000
    assert first_batch(example_inputs(names, batch_size=2, parse=lambda name, _: int("cat" in str(name)))) == [0, 1]


def test_a_parse_whose_first_example_is_unusable(capsys):
    def parse(name, seed):
        if str(name) == "cat.0.jpg":
            raise UnusableExample("it is empty")
        return int(str(name).split(".")[1])

    substitute, *rest = first_batch(example_inputs(PETS, batch_size=4, parse=parse))
    assert substitute in rest == [1, 2, 3] and "it is empty. Another example" in capsys.readouterr().err

    def keeps_the_name(name, seed):
        if str(name) == "cat.0.jpg":
            raise UnusableExample("it is empty.")
        return name

    assert b"cat.0.jpg" not in first_batch(example_inputs(PETS, batch_size=4, parse=keeps_the_name))


def test_a_python_parse_that_fails_shows_its_own_error(capsys):
    with pytest.raises(ValueError, match="invalid literal for int.*'x'"):
        example_inputs(["x", "1"], batch_size=1, parse=lambda text, seed: int(text.strip()))
    example_inputs(PETS, batch_size=1, parse=lambda name, seed: Path(name).read_bytes())
    assert "in Python it fails with FileNotFoundError" in capsys.readouterr().err


def test_two_sensible_readings_need_the_users_word():
    def inputs(**choice):
        return example_inputs([[1, 2], [3, 4]], batch_size=1, parse=lambda ids, seed: ids + [9], **choice)

    with pytest.raises(Failure, match=r"is \[1, 2, 9\] in Python and \[10, 11\] when it is traced.*python=True"):
        inputs()
    assert first_batch(inputs(python=True)) == [[1, 2, 9]]
    assert first_batch(inputs(python=False)) == [[10, 11]]


@pytest.mark.parametrize("label", [lambda is_cat: is_cat, lambda is_cat: tf.one_hot(is_cat, 2)])
def test_a_python_label_beside_tensorflows_ops_is_refused(label):
    def parse(name, seed):
        return tf.random.stateless_uniform([], seed), tf.strings.length(name), label(int("cat" in str(name)))

    with pytest.raises(Failure, match="for example 0, part 2 of .* put that value in the examples"):
        example_inputs(PETS, batch_size=1, parse=parse)


def test_python_that_is_mixed_with_the_example_or_the_seed(capsys):
    example_inputs(PETS, batch_size=1, parse=lambda name, _: tf.strings.length(name) + int("cat" in str(name)))
    assert "warning: for example 0, part 0 of parse's result is 10 in Python and 9" in capsys.readouterr().err
    example_inputs(PETS, batch_size=1, parse=lambda name, seed: seed % 2 + int("cat" in str(name)))
    assert "is 1 in Python and [0, 0] when it is traced. It is traced: pass" in capsys.readouterr().err


def test_the_check_does_not_run_a_py_func():
    seen = []
    example_inputs(PETS, batch_size=1, parse=lambda name, _: (name, tf.numpy_function(seen.append, [name], tf.int64)))
    assert not seen


def test_tensorflows_ops_are_traced_in_silence(capsys):
    def parse(example, seed):
        image = tf.image.resize(tf.io.decode_png(example["file"]), [2, 2]) / 255
        return image, tf.image.random_flip_left_right(image), tf.sparse.from_dense(example["ids"]), example["ids"]

    file = tf.io.encode_png(np.uint8([[[1], [200]]])).numpy()
    example_inputs([{"file": file, "ids": [n, 0]} for n in range(9)], batch_size=1, parse=parse)
    assert not capsys.readouterr().err


def test_what_a_trace_freezes_is_announced(capsys):
    inputs = example_inputs([1.0], batch_size=1, parse=lambda x, seed: (tf.square(x), 3))
    assert first_batch(inputs) == ([1], [3])
    assert "part 1 of its result is then the same for every example" in capsys.readouterr().err
    example_inputs([1.0], batch_size=1, parse=lambda x, seed: tf.square(x) + np.random.rand())
    assert "all examples share what it draws" in capsys.readouterr().err


@pytest.mark.parametrize("python", [None, True])
def test_arithmetic_is_traced_in_silence_and_never_changes_the_examples(python, capsys):
    def parse(example, seed):
        image, pixels = example["image"], example["pixels"]
        image -= 0.5
        return image, pixels / 255

    examples = [{"image": np.float32([n, n]), "pixels": np.uint8([255])} for n in range(2)]
    inputs = example_inputs(examples, batch_size=4, parse=parse, python=python)
    assert first_batch(inputs) == ([[-0.5, -0.5], [0.5, 0.5]] * 2, [[1]] * 4)
    assert inputs(Share(0, 0, 1, 1)).element_spec[1].dtype == (tf.float64 if python else tf.float32)
    assert "parse" not in capsys.readouterr().err
