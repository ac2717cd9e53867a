"""The forms of held-out data, the loss on it, and what is checked or announced about a description's meaning."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy

import legacy_towers as lt
from legacy_towers._tf import compat
from legacy_towers.inference.description import InferenceWithLoss
from legacy_towers.inference.evaluation import evaluate
from legacy_towers.inference.held_out import held_out
from legacy_towers.inference.model import InferenceModel
from legacy_towers.inputs.records import write_records
from legacy_towers.recipes import recipe_of

# The rows are their own logits. Four of the five are right, and five is no multiple of any batch size here.
ROWS = np.float32([[2, 0], [0, 1], [3, 0], [0, 2], [1, 0]])
LABELS = np.int64([0, 1, 1, 1, 0])
PAIRS = list(zip(ROWS, LABELS))
LOSS = np.mean(np.log1p(np.exp([-2, -1, 3, -2, -1])))
METRICS = {"examples": 5, "correct": 4, "accuracy": 0.8, "loss": LOSS}
PLAIN = lt.Inference(tf.identity, input_spec=tf.TensorSpec([2]), validation=(ROWS, LABELS), batch_size=2)


def metrics(**changes):
    inference = replace(PLAIN, **changes)
    with InferenceModel(inference) as model:
        examples = held_out(inference)
        return evaluate(model, examples, range(len(examples))).metrics


def dataset():
    return tf.data.Dataset.from_tensor_slices((ROWS, LABELS))


def dataset_in_a_graph():
    with tf.Graph().as_default():
        return dataset().batch(3)


def generated():
    return tf.data.Dataset.from_generator(lambda: iter(PAIRS), (tf.float32, tf.int64))


def records():
    write_records(Path("held.tfrecord"), [{"row": row.tobytes(), "label": int(label)} for row, label in PAIRS])

    def parse(record):
        kinds = {"row": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}
        features = tf.io.parse_single_example(record, kinds)
        return tf.io.decode_raw(features["row"], tf.float32), features["label"]

    return lt.record_inputs("held.tfrecord", parse, batch_size=4)


FORMS = {
    "array_inputs": lambda: lt.array_inputs(ROWS, LABELS, batch_size=4),
    "example_inputs": lambda: lt.example_inputs(PAIRS, batch_size=8),
    "traced parse": lambda: lt.example_inputs(
        list(range(5)), batch_size=2, parse=lambda i, _seed: (tf.gather(ROWS, i), tf.gather(LABELS, i))
    ),
    "Python parse": lambda: lt.example_inputs(list(range(5)), batch_size=2, parse=lambda i, _seed: PAIRS[i]),
    "record_inputs": records,
    "Dataset of examples": dataset,
    "Dataset of batches": lambda: dataset().batch(2),
    "Dataset in a graph": dataset_in_a_graph,
    "Dataset of unknown size and shape": generated,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_scores_every_example_once(form, capsys):
    assert metrics(validation=FORMS[form]()) == pytest.approx(METRICS)
    assert metrics(validation=FORMS[form]) == pytest.approx(METRICS)
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("form", ["record_inputs", "Dataset of batches", "Dataset in a graph"])
def test_training_validates_on_the_same_spread_each_time_and_resumes_its_record(form, capsys):
    more = {"inference": replace(PLAIN, validation=FORMS[form])}
    for steps in (2, 9):
        toy.train(steps, more=more, validate_every=1, validation_examples=2, patience=3, monitor="loss")
    losses = [json.loads(line)["loss"] for line in Path("run/validation.jsonl").read_text().splitlines()]
    assert losses == pytest.approx([np.mean(np.log1p(np.exp([-2, 3])))] * 4)
    assert "has changed" not in capsys.readouterr().err


def test_an_unusable_example_is_left_out_and_not_replaced():
    class OneBroken(lt.Examples):
        def __len__(self):
            return 5

        def __getitem__(self, index):
            if index == 2:
                raise lt.UnusableExample("broken.")
            return PAIRS[index]

    inputs = lt.example_inputs(OneBroken(), batch_size=2, parse=lambda pair, _seed: (tf.identity(pair[0]), pair[1]))
    found = metrics(validation=inputs)
    assert (found["examples"], found["accuracy"], found["left_out"]) == (4, 1, 1)


def test_inputs_of_varying_length_are_scored_as_they_are():
    pairs = [(np.float32([1] * length), int(length > 2)) for length in (1, 3, 3, 2)]
    found = metrics(
        net=lambda x: tf.reduce_sum(x, 1, keepdims=True) * [0, 1] + [2.5, 0],
        input_spec=tf.TensorSpec([None]),
        validation=lt.example_inputs(pairs, batch_size=2, padding=7),
    )
    assert found["correct"] == 4


@pytest.mark.parametrize(
    "validation, message",
    [
        (lambda: dataset().repeat().batch(2), "never ends"),
        (lambda: dataset().take(0), "holds no examples"),
        (lambda: dataset().batch(5).map(lambda x, y: (x, y[0])), "neither one example nor a batch"),
        (lambda: dataset().map(lambda x, y: (x, tf.sparse.from_dense([y]))), "dense tensors"),
        (lambda: dataset().map(lambda x, y: (x, tf.gather([0], y))), r"could not be read: .*not in \[0, 1\)"),
        (lambda: zip(ROWS, LABELS), "not a zip"),
        (lt.generator_inputs(lambda: iter(PAIRS)), "a finite Dataset"),
        ([ROWS, ROWS], "a tuple of two NumPy arrays"),
    ],
)
def test_data_that_cannot_be_scored_once_through_is_refused(validation, message):
    with pytest.raises(lt.Failure, match=message):
        metrics(validation=validation)


@pytest.mark.parametrize(
    "changes, said",
    [
        ({"validation": lambda: dataset().shuffle(5, seed=1)}, "differs from one pass to the next"),
        ({"validation": [{"x": x, "y": y} for x, y in PAIRS]}, "'x' is taken as the input and 'y' as the target"),
        ({"validation": lambda: dataset().map(lambda x, y: {"y": y, "x": x})}, "'x' is taken as the input"),
        ({"validation": tuple(PAIRS[:2])}, "taken as two examples"),
        ({"validation": (ROWS, LABELS + 1)}, "has the label 2, which this model can never give"),
        ({"validation": (ROWS, np.array(["cat"] * 5))}, "has the label cat, which"),
        ({"net": tf.nn.softmax}, "ends in a Softmax"),
        ({"net": lambda x: tf.reshape(tf.sigmoid(x), [-1, 2]), "fixed_batch": True}, "ends in a Sigmoid"),
    ],
)
def test_a_reading_that_may_be_wrong_is_announced(changes, said, capsys):
    metrics(**changes)
    assert said in capsys.readouterr().err


def test_the_default_loss_is_the_cross_entropy_of_probabilities_and_of_nothing_else():
    def best_as_text(outputs):
        return {"label": tf.as_string(tf.argmax(outputs["scores"], 1))}

    assert metrics(decode=best_as_text) == pytest.approx(METRICS)
    assert metrics(validation=(ROWS, np.eye(2)[LABELS])) == pytest.approx(METRICS)
    assert metrics(validation=(ROWS, np.array(["b", "a"])[LABELS]), classes=["b", "a"]) == pytest.approx(METRICS)
    assert metrics(net=lambda x: {"scores": tf.nn.softmax(x)}) == pytest.approx(METRICS)
    assert metrics(net=lambda x: {"logits": x * 9, "scores": tf.nn.softmax(x)}) == pytest.approx(METRICS)
    assert metrics(net=lambda x: x * 1000)["loss"] == pytest.approx(3000 / 5)

    assert "loss" not in metrics(net=lambda x: {"scores": x})
    assert "loss" not in metrics(decode=best_as_text, truth=lambda label: f"{label}!")
    assert "loss" not in metrics(metrics=lambda *_: {"mine": 1})


@pytest.mark.parametrize(
    "model, outputs, targets, expected",
    [
        ("captcha", {"logits": np.log([[[1, 3], [1, 1]]])}, np.uint8([[[0, 1], [1, 0]]]), -np.log(0.75 * 0.5) / 2),
        ("face", {"logits": np.log([[1, 3], [1, 1]])}, np.int64([1, 0]), -np.log(0.75 * 0.5) / 2),
        ("capsnet", {"scores": [[0.5, 0.3]]}, np.int64([0]), 0.4**2 + 0.5 * 0.2**2),
        # Of the 8 paths through three frames of one character and the blank, 6 spell that character once.
        ("crnn", {"logits": np.zeros([1, 3, 2])}, np.int32([[0, -1, -1]]), -np.log(6 / 8)),
    ],
)
def test_the_four_models_losses_by_hand(model, outputs, targets, expected):
    kind = recipe_of(model)
    loss = kind(kind.spec.settings_type()).inference().loss
    with compat.eager_on_cpu():
        tensors = {name: tf.constant(np.float32(values)) for name, values in outputs.items()}
        assert float(loss(tensors, tf.constant(targets))) == pytest.approx(expected, rel=1e-5)


def test_a_loss_that_cannot_be_computed_leaves_the_other_metrics(capsys):
    def loss(outputs, labels):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels * 2, logits=outputs["logits"])[0]

    inference = InferenceWithLoss(tf.identity, input_spec=tf.TensorSpec([2]), validation=PAIRS, loss=loss)
    with InferenceModel(inference) as model:
        assert evaluate(model, held_out(inference), range(5)).metrics.keys() == {"examples", "correct", "accuracy"}
    assert "there is no loss for the validation data: Received a label value of 2" in capsys.readouterr().err


def test_a_one_hot_row_must_have_a_place_for_each_class():
    with pytest.raises(lt.Failure, match="no one-hot row of 2 classes"):
        metrics(validation=(ROWS, np.eye(3)[LABELS]), classes=["a", "b"])


def test_an_output_is_never_read_across_the_batch():
    with InferenceModel(replace(PLAIN, net=lambda x: x[:, 0])) as model:
        assert model.outputs == ["logits"]
    with pytest.raises(lt.Failure, match="has 2 rows for 3 inputs"):
        metrics(net=lambda x: {"time_major": tf.transpose(x)}, fixed_batch=True, batch_size=3)


@pytest.mark.parametrize("name", ["rmse", "inaccuracy", "auc"])
def test_few_names_say_which_value_is_the_best(name):
    with pytest.raises(lt.Failure, match="needs mode="):
        replace(PLAIN, monitor=name)
