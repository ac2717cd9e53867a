"""Every row of a loss file is read, however it was saved."""

import json

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from samples import put

from legacy_towers import Failure, compare_curves
from legacy_towers.compare.read import NoLossTag, read_curve

STEPS = [0, 500, 1000, 1500, 12000]
LOSSES = [1234.5, 2.25, 3.125, -0.5, 0.001]


def read(path, tag=None):
    (series,) = read_curve(path, tag).series.values()
    return list(series.steps), list(series.values)


def table(heading, row, steps=STEPS, losses=LOSSES):
    return "\n".join([heading, *(row.format(step, loss) for step, loss in zip(steps, losses))]) + "\n"


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


TABLES = {
    "step,loss": table("step,loss", "{},{}"),
    "iter,train_loss": table("iter,lr,train_loss", "{},0.1,{}"),
    "float steps": table("Step,Value", "{:f},{}"),
    "steps with three decimals": table("Step,Value", "{:.3f},{}"),
    "grouped": table("Step,Value", '"{:,}","{:,}"'),
    "european": european(table("Step;Value", "{};{}")),
    "european grouped": european(table("Step;Value", "{:,};{:,}")),
    "european float steps": european(table("Step;Value", "{:,.3f};{}")),
    "spaces in thousands": table("Step;Value", "{:,};{:,}").replace(",", "\N{NO-BREAK SPACE}"),
    "empty first title": table("\tstep\tloss", "7\t{}\t{}"),
    "title and empty rows": table("Loss by step,\n,\nStep,Loss\n,", "{},{}") + ",\n",
    "a title with NULs": table("Loss\0\0 by step\nStep,Loss", "{},{}"),
    "aligned": table("  step   loss", "{:6} {:8}"),
    "excel on windows": table("sep=;\nStep;Loss", "{};{}").replace("\n", "\r\n").encode("utf-16"),
    "newest first": table("Step,Value", "{},{}", STEPS[::-1], LOSSES[::-1]),
    "pasted twice": table("Step,Value", "{},{}") * 2,
    "rows for another loss": table("step,loss,val_loss", "{0},{1},\n{0},,9"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them(name):
    assert read(put("a.csv", TABLES[name])) == (STEPS, LOSSES)


@pytest.mark.parametrize("header", ["", "Step,Value", "step loss"])
@pytest.mark.parametrize("delimiter", [" ", ","])
def test_savetxt(header, delimiter):
    np.savetxt("a.txt", np.c_[STEPS, LOSSES], header=header, delimiter=delimiter)
    assert read("a.txt") == (STEPS, LOSSES)


def test_one_column_is_losses_unless_it_is_labels():
    np.savetxt("a.txt", LOSSES)
    assert read("a.txt") == ([0, 1, 2, 3, 4], LOSSES)
    with pytest.raises(Failure, match="holds no losses"):
        read(put("labels.txt", "3\n1\n2\n"))


def test_rows_in_any_order_are_all_read():
    random = np.random.RandomState(0)
    for _ in range(50):
        steps = np.cumsum(random.randint(1, 900, 20))
        losses = random.lognormal(0, 4, 20)
        order = random.permutation(20)
        path = put("a.csv", table("step,loss", "{},{}", steps[order], losses[order]))
        assert read(path) == (list(steps), list(losses))


def test_logs_and_metrics_newest_first():
    lines = [f"step {step}, loss = {loss} (1 examples/sec)\n" for step, loss in zip(STEPS, LOSSES)]
    assert read(put("a.log", "".join(reversed(lines)))) == (STEPS, LOSSES)
    rows = [json.dumps({"step": step, "loss": loss}) + "\n" for step, loss in zip(STEPS, LOSSES)]
    assert read(put("a.jsonl", "".join(reversed(rows))), "loss") == (STEPS, LOSSES)


def test_a_restart_counts_only_where_the_order_shows_it():
    rows = np.array([(0, 9), (1, 8), (2, 7), (3, 1), (2, 6), (3, 5), (4, 4)])
    later_attempt = ([0, 1, 2, 3, 4], [9, 8, 6, 5, 4])
    assert read(put("a.csv", table("step,loss", "{},{}", *rows.T))) == later_attempt

    timed = [f"{1000 + time},{step},{loss}\n" for time, (step, loss) in enumerate(rows)]
    assert read(put("a.csv", "Wall time,Step,Value\n" + "".join(reversed(timed)))) == later_attempt

    for reordered in (rows[::-1], rows[rows[:, 1].argsort()], rows[rows[:, 0].argsort()]):
        with pytest.raises(Failure, match="several losses for step [23].*ambiguous"):
            read(put("a.csv", table("step,loss", "{},{}", *reordered.T)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,loss\n0,2.5\n1.5,2\n", "line 3: expected a step"),
        ("step,loss\n0,2.5\n1,2,25\n", "line 3: expected a step"),
        ("step,loss\n0,2.5\n1,\n", "line 3: expected a step"),
        ("step,loss\n0,2.5\nTotal,2.5\n", "line 3: expected a step"),
        ("Wall time,Step,Value\n9,5,2.5\nTotal,5,2.5\n", "line 3: expected a step"),
        ("epoch,step,loss\n0,0,5\n0,1,4\n0,2,3\n1,0,2\n1,1,1\n1,2,1\n", "afresh in each epoch"),
    ],
)
def test_doubtful_tables_are_refused(text, message):
    with pytest.raises(Failure, match=message):
        read(put("a.csv", text))


def test_a_tag_chooses_among_loss_columns():
    path = put("a.csv", table("step,train_loss,val_loss", "{},7,{}"))
    assert read(path, "val_loss") == (STEPS, LOSSES)
    for tag in (None, "test_loss"):
        with pytest.raises(Failure, match="--tag: train_loss, val_loss"):
            read(path, tag)

    one_column = put("b.csv", TABLES["step,loss"])
    result = compare_curves(path, one_column, tag="val_loss")
    assert result.same and result.notes == ["b.csv names no val_loss, so its loss was compared"]


def test_a_tag_chooses_a_named_loss_in_the_metrics():
    rows = [
        {"step": 0, "loss": 9.0, "critic": 3.0},
        {"step": 1, "loss": 8.0, "critic": None},
        {"step": 2, "loss": 7.0},
        {"step": 3, "loss": 6.0, "critic": 1.0},
    ]
    put("run/metrics.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert read("run", "critic") == ([0, 3], [3, 1])
    assert compare_curves("run", [9, 8, 7, 6])
    with pytest.raises(Failure, match="no tag critc. Choose one with --tag: critic, loss"):
        compare_curves("run", "run", tag="critc")


def test_a_healthy_event_file_without_a_loss():
    summary = tf.Summary(value=[tf.Summary.Value(tag="accuracy", simple_value=0.5)])
    with tf.io.TFRecordWriter("events.out.tfevents.1") as writer:
        writer.write(tf.Event(step=4, summary=summary).SerializeToString())
    with pytest.raises(NoLossTag, match="--tag: accuracy"):
        read(".")
    assert read(".", "accuracy") == ([4], [0.5])
