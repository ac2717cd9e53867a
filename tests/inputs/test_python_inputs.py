"""Inputs from sequences and generators."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from samples import first_batch, saved

from legacy_towers import Examples, Failure, UnusableExample, example_inputs, generator_inputs


def batches(inputs, steps=1, **options):
    """By step and tower, as plain Python values."""
    seen = toy.watch(steps, lambda tower, batch: batch, inputs=inputs, **options)
    return tf.nest.map_structure(lambda array: array.tolist(), seen)


def test_examples_keep_their_structure():
    examples = [{"pair": (n / 2 if n else 0, Path(f"é{n}")), "raw": b"a\0", "row": [n, n]} for n in range(2)]
    first, second = batches(example_inputs(examples, batch_size=1))[0]
    assert first["pair"] == ([0.0], ["é0".encode()])
    assert second == {"pair": ([0.5], ["é1".encode()]), "raw": [b"a\0"], "row": [[1, 1]]}


def test_each_tower_pads_its_own_batch(capsys):
    examples = [([], "a"), ([1, 2], "b"), ([3], "c"), ([4, 5, 6], "d")]
    assert [tower[0] for tower in batches(example_inputs(examples, batch_size=2))[0]] == [
        [[0, 0], [1, 2]],
        [[3, 0, 0], [4, 5, 6]],
    ]
    assert "padded with zeros" in capsys.readouterr().err
    with_lengths = example_inputs(examples, batch_size=2, parse=lambda e, seed: (e[0], tf.size(e[0])), padding=-1)
    assert batches(with_lengths, folder="other")[0][0] == ([[-1, -1], [1, 2]], [0, 2])


def test_a_part_that_is_empty_in_every_example():
    inputs = example_inputs([([], n) for n in range(4)], batch_size=2, parse=lambda example, seed: example)
    assert batches(inputs)[0] == [([[], []], [0, 1]), ([[], []], [2, 3])]


def test_padding_of_any_axis_beside_a_sparse_part():
    def parse(image, seed):
        return image, tf.sparse.from_dense(image[0])

    inputs = example_inputs([np.ones([1, 1]), np.ones([1, 2])], batch_size=2, parse=parse, padding=9)
    ((found,),) = toy.watch(1, lambda tower, batch: (batch[0], tf.sparse.to_dense(batch[1])), inputs=inputs, towers=1)
    assert (found[0].tolist(), found[1].tolist()) == ([[[1, 9]], [[1, 1]]], [[1, 0], [1, 1]])


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ((np.ones([2, 3]), 0), r"example 900 has float64 of shape \(2, 3\) in part 0, but example 0 has .*\(2, 2\)"),
        ((np.ones(2), 0), r"example 900 has float64 of shape \(2,\)"),
        ((np.ones([2, 2]), "cat"), "example 900 has string"),
        ((np.ones([2, 2]),), "example 900 is not made of the same tuples"),
        ((np.ones([2, 2]), None), "not a NoneType"),
    ],
)
def test_examples_that_disagree_are_refused_at_once(odd, message):
    examples = [(np.ones([2, 2]), 0)] * 1000
    examples[900] = odd
    with pytest.raises(Failure, match=message):
        example_inputs(examples, batch_size=2)


class Lazy:
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        if index == 1:
            raise UnusableExample("example 1 is broken.")
        return [index] * (2 if index == 8 else 1)


def test_a_sequence_that_is_read_lazily(capsys):
    with pytest.raises(Failure, match=r"example 8 has int64 of shape \(2,\).*pass padding=0"):
        batches(example_inputs(Lazy(), batch_size=2), 9)
    assert saved("run") == [0, 1] and "example 1 is broken. Another example takes" in capsys.readouterr().err
    assert batches(example_inputs(Lazy(), batch_size=2, padding=0), 3) == [[[[8, 8], [9, 0]], [[10], [11]]]]


def one_pass():
    buffer = np.zeros(2, "f4")
    for step in range(3):
        buffer[:] = [step, step + 10]
        yield {"x": buffer, "words": np.ones([2, step + 1], "i4")}


@pytest.mark.parametrize(
    ("skip", "expected", "said"),
    [(True, [0, 1, 2, 0, 1], "reads and drops"), (False, [0, 1, 0, 1, 2], "starts again at its first batch")],
)
def test_a_generator_repeats_and_says_what_resuming_does(skip, expected, said, capsys):
    inputs = generator_inputs(one_pass, skip_on_resume=skip)
    seen = batches(inputs, 2) + batches(inputs, 5)
    assert [[tower["x"] for tower in towers] for towers in seen] == [[[n], [n + 10]] for n in expected]
    assert [towers[0]["words"] for towers in seen] == [[[1] * (n + 1)] for n in expected]
    assert capsys.readouterr().err.count(said) == 2


def test_a_generator_whose_shapes_change_late():
    def make():
        yield from [(np.ones([2, 1]),)] * 9 + [(np.ones([2, 3]),)]

    with pytest.raises(Failure, match=r"batch 9 has float64 of shape \(2, 3\).*`shapes`"):
        batches(generator_inputs(make), 10)
    assert batches(generator_inputs(make, shapes=([2, None],)), 10) == [[([[1, 1, 1]],)] * 2]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [], "yielded no batch"),
        (lambda: [np.ones(3)], r"shape \(3,\), whose first axis 2 towers cannot share"),
        (lambda: [np.ones(2), np.ones([2, 2])], "batch 1 has"),
    ],
)
def test_a_generator_that_cannot_serve(make, message):
    with pytest.raises(Failure, match=message):
        batches(generator_inputs(make))
    assert saved("run") == []


def test_a_parse_function_in_plain_python_gets_an_int_seed_for_each_example():
    def parse(example, seed):
        return example.value + np.random.RandomState(seed).rand()

    def watch(steps, towers, folder):
        inputs = example_inputs([SimpleNamespace(value=n) for n in range(3)], batch_size=4 // towers, parse=parse)
        return np.ravel(batches(inputs, steps, towers=towers, folder=folder)).tolist()

    whole = watch(3, 2, "whole")
    assert np.floor(whole).tolist() == [0, 1, 2] * 4 and len(set(whole)) == 12
    assert watch(3, 1, "one") == whole == watch(1, 2, "resumed") + watch(3, 2, "resumed")


def test_a_draw_from_numpys_global_generator_is_not_frozen_into_the_graph(capsys):
    inputs = example_inputs([0.0], batch_size=2, parse=lambda example, seed: example + np.random.rand())
    assert len(set(np.ravel(batches(inputs, 2)))) == 8
    assert "parse draws from a global generator" in capsys.readouterr().err


def test_a_parse_function_that_takes_tensors_gets_a_stateless_seed():
    (towers,) = batches(example_inputs([0.0], batch_size=1, parse=lambda example, seed: seed))
    assert [position for ((_, position),) in towers] == [0, 1]


def test_an_error_in_a_users_generator_is_named_and_costs_no_step():
    def make():
        yield from [[np.ones([2, 3]), np.ones(2)]] * 9
        raise KeyError("label")

    with pytest.raises(Failure, match=r"the inputs failed: KeyError: 'label' \(.*test_python_inputs.py, line \d+"):
        batches(generator_inputs(make), 12)
    assert saved("run") == [0, 8]


# Types that are judged from the first values


class Late:
    """Its example 8 is not among those that are checked at start-up."""

    def __init__(self, usual, late):
        self.usual, self.late = usual, late

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        return self.late if index == 8 else self.usual


def ninth(source, usual, late):
    values = Late(usual, late)
    if source == "generator":
        inputs = generator_inputs(lambda: (np.array([values[index]]) for index in range(9)))
    else:
        inputs = example_inputs(values, batch_size=1)
    return batches(inputs, 9, towers=1)[8][0][0]


@pytest.mark.parametrize("source", ["generator", "sequence"])
@pytest.mark.parametrize(
    ("usual", "late", "message"),
    [
        (np.int16(1), np.int32(70000), "8 has 70000 as int32, which does not fit the int16"),
        (np.int64(1), np.uint64(2**63), "8 has 9223372036854775808 as uint64"),
        (np.float32(1), np.int64(2**24 + 1), "8 has 16777217 as int64"),
        (np.float32(1), np.float64(1e40), r"8 has 1e\+40 as float64"),
        (np.float16(1), np.float32(0.1), "8 has 0.1.* which does not fit the float16"),
        (1, 0.5, "8 has float.* but .* has int64.*one type"),
        ("a", 1, "8 has int64.* but .* has string"),
    ],
)
def test_a_late_value_that_does_not_fit_is_refused(source, usual, late, message):
    with pytest.raises(Failure, match=message):
        ninth(source, usual, late)


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [(np.int16(1), np.int64(-300), -300), ("a", "much longer", b"much longer"), (np.float32(1), np.inf, np.inf)],
)
def test_a_late_value_that_fits_is_kept(usual, late, expected, capsys):
    assert ninth("generator", usual, late) == expected
    assert "warning" not in capsys.readouterr().err


def test_late_float64_is_rounded_with_a_warning(capsys):
    assert ninth("generator", np.float32(1), np.float64(0.1)) == float(np.float32(0.1))
    assert capsys.readouterr().err.count("rounded to float32") == 1


def test_a_subclass_of_examples_whose_type_changes():
    class Mine(Late, Examples):
        pass

    with pytest.raises(Failure, match="part 0 is int32 among examples 8, 9, 10, 11, but int16 in the first"):
        batches(example_inputs(Mine((np.int16(1),), (np.int32(70000),)), batch_size=2), 3)


def test_a_padding_that_the_type_cannot_hold(capsys):
    first_batch(example_inputs([np.uint8([1]), np.uint8([1, 2])], batch_size=2, padding=-1))
    assert "part 0 is uint8, which cannot hold the padding -1" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [np.array, list])
def test_a_list_of_inputs_and_targets_of_one_shape_is_stacked_with_a_warning(kind, capsys):
    assert first_batch(generator_inputs(lambda: [[kind([1, 2]), kind([3, 4])]])) == [[1, 2], [3, 4]]
    assert capsys.readouterr().err.count("yield or return a tuple") == 1


def test_a_list_of_arrays_of_two_shapes_is_a_tuple_with_a_note(capsys):
    assert first_batch(generator_inputs(lambda: [[np.ones([1, 2]), np.ones(1)]])) == ([[1, 1]], [1])
    said = capsys.readouterr().err
    assert said.count("taken as a tuple") == 1 and "warning" not in said
