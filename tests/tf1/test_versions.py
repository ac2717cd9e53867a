"""`--tensorflow`: its messages, and checkpoints across versions. Its values are checked in tests/conformance."""

import ast
import json
import shutil
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from conformance_suite import FOLDER, record_of
from processes import program, refusal, run

from legacy_towers.errors import UsageError
from legacy_towers.tf1.names import views_for
from legacy_towers.tf1.older.evidence import last_version_for_call, last_version_with
from legacy_towers.tf1.rnn_checkpoints import renamed_between_versions
from legacy_towers.tf1.versions import parse_version


def script(text, name="old.py"):
    Path(name).write_text("import tensorflow as tf\n" + dedent(text))
    return name


@pytest.mark.parametrize(("text", "version"), [("0.11.0rc1", (0, 11)), ("r1.2", (1, 2)), ("1.10", (1, 10))])
def test_a_version_is_written_as_in_a_readme(text, version):
    assert parse_version(text) == version


@pytest.mark.parametrize("text", ["0.10", "0.13", "1.16", "2.0", "1", "", "latest", 1.10])
def test_other_versions_are_refused(text):
    with pytest.raises(UsageError, match="version of TensorFlow"):
        parse_version(text)


def test_every_older_name_is_somewhere():
    today, oldest = views_for(False), views_for(False, (0, 11))
    changed = {path: module for path, module in oldest.table.items() if module != today.table.get(path)}
    assert len(changed) > 20
    for path, module in changed.items():
        assert oldest.module(path)
        assert [name for name in module.names if not hasattr(oldest.view(path), name)] == []


def test_without_the_flag_each_older_form_gets_a_message_that_names_it():
    old = script("""
        x, labels = tf.ones([2, 2]), tf.placeholder(tf.int32, [2, 1])
        def under_reuse():
            loss = tf.get_variable("w", [])
            tf.get_variable_scope().reuse_variables()
            tf.train.AdamOptimizer().minimize(loss)
        for form in [
            "tf.mul", "tf.train.SummaryWriter", "tf.nn.seq2seq", "tf.concat(1, [x, x])", "tf.split(0, 2, labels)",
            "tf.concat(concat_dim=1, values=[x, x])", "tf.reverse(x, [True, False])", "under_reuse()",
            "tf.nn.softmax_cross_entropy_with_logits(x, x)", "tf.nn.nce_loss(x, x[0], x, labels, 1, 2)",
            "tf.concat([x, x[0]], 1)",
        ]:
            try:
                eval(form)
            except Exception as error:
                print("--tensorflow=0.12" in str(error))
        tf.flags.DEFINE_boolean("train", False, "")
        print(tf.flags.FLAGS.train)
        import sys
        sys.excepthook = lambda *error: None
        tf.TensorArray(tf.float32, 2).unpack(x)
    """)
    done = run("run", old, "--train", "False", status=1)
    assert done.out.split() == ["True"] * 9 + ["False", "True"]
    assert "tf.reverse has taken axes" in done.err
    assert "`--train False` makes the flag true" in done.err and "--tensorflow=1.4" in done.err
    assert "--tensorflow=0.12" in done.err.splitlines()[-1]


def test_0_11_averages_under_reuse_and_saves_one_file():
    old = script("""
        import os
        tf.flags.DEFINE_boolean("train", True, "")
        loss = tf.inv(tf.get_variable("w", [], initializer=tf.ones_initializer)) * 4
        tf.get_variable_scope().reuse_variables()
        averages = tf.train.ExponentialMovingAverage(0.75)
        update = averages.apply([loss])
        with tf.Session() as session:
            session.run(tf.initialize_all_variables())
            session.run(update)
            path = tf.train.Saver().save(session, "./model")
            print(tf.flags.FLAGS.train, averages.average(loss).eval(), os.path.isfile(path))
    """)
    assert run("run", "--tensorflow", "0.11", old, "--train", "False").out == "False 1.0 True\n"
    assert "--tensorflow=0.11" in refusal("run", "--tensorflow=0.12", old)


def test_a_port_imports_modules_of_two_versions_and_keeps_todays_behaviour():
    script(
        "tf.flags.DEFINE_integer('width', 1, '')\nnet = lambda x: tf.concat(0, [x] * tf.flags.FLAGS.width) % 2", "a.py"
    )
    script("net = lambda x: tf.concat([x, x], 0) % 2", "b.py")
    port = program("""
        from absl import app
        sys.path.append(".")
        with lt.tf1_imports(tensorflow="0.12"):
            import a
        with lt.tf1_imports():
            import b
        x = tf.constant([-3])
        app.run(lambda _: print(a.net(x).numpy(), b.net(x).numpy(), (x % 2).numpy()))
    """)
    assert run(port, "--width=3").out == "[-1 -1 -1] [1 1] [1]\n"


def test_1_15s_cells_restore_checkpoints_of_0_12_and_1_1_or_say_why_not():
    for name in ("older_versions.py", "probes.py"):
        shutil.copy(FOLDER / "programs" / name, name)
    old = script("""
        import json, sys
        from older_versions import saved_net, unrolled
        cells, session = tf.contrib.rnn, tf.Session()
        outputs = saved_net(cells)
        for name in ("rnn_0_12.ckpt", "rnn_1_1.ckpt"):
            tf.train.Saver(tf.trainable_variables()).restore(session, f"{sys.argv[1]}/{name}")
            print(json.dumps([output.ravel().tolist() for output in session.run(outputs)]))

        for layers in ([cells.LSTMCell(4)], [cells.GRUCell(4)] * 2):
            with tf.Graph().as_default():
                unrolled(cells.MultiRNNCell(layers))
                try:
                    tf.train.Saver().restore(tf.Session(), f"{sys.argv[1]}/repeated_cell_0_12.ckpt")
                except Exception as error:
                    print(str(error).splitlines()[-1])
    """)
    *restored, other_cell, shared_layers = run("run", old, FOLDER / "recorded").out.splitlines()

    for name, line in zip(("before_1", "version_1_1"), restored, strict=True):
        expected = [output["float32[2, 3, 2]"] for output in json.loads(record_of(name).read_text())["checkpoint"]]
        np.testing.assert_allclose(json.loads(line), expected, atol=1e-5)
    assert "have older names, such as RNN/MultiRNNCell/Cell0/GRUCell" in other_cell
    assert "has no variables for that layer" in shared_layers and "--tensorflow=0.12" in shared_layers


@pytest.mark.parametrize(
    ("stored", "wanted", "is_paired"),
    [
        ("BiRNN_FW/LSTMCell/W_0/Adam", "bidirectional_rnn/fw/lstm_cell/kernel/Adam", True),
        ("rnn/basic_lstm_cell/kernel", "RNN/BasicLSTMCell/Linear/Matrix", True),
        ("s/RNN/GRUCell/Gates/Linear/Bias", "s/rnn/embedding_wrapper/gru_cell/gates/bias", True),
        ("BiRNN/FW/LSTMCell/B", "bidirectional_rnn/bw/lstm_cell/bias", False),
        ("RNN/LSTMCell/W_1", "rnn/lstm_cell/kernel", False),
        ("dense/weights", "dense/kernel", False),
    ],
)
def test_only_an_rnns_variables_are_paired_across_versions(stored, wanted, is_paired):
    assert renamed_between_versions([stored], [wanted]) == ({stored: wanted} if is_paired else {})


@pytest.mark.parametrize(
    ("call", "last"),
    [
        *[(call, "0.12") for call in ["concat(1, parts)", "concat(axis, [a, b])", "split(0, 2, x)", "nn.seq2seq.f()"]],
        *[(call, None) for call in ["concat(parts, 1)", "split(x, [1, 2], 0)", "reverse(x, [1])", "nn.rnn_cell.f()"]],
        ("nn.softmax_cross_entropy_with_logits(a, b)", "0.12"),
        ("nn.softmax_cross_entropy_with_logits(logits=a, labels=b)", None),
        ("image.per_image_whitening(x)", "0.11"),
    ],
)
def test_source_shows_that_it_is_from_before_1(call, last):
    name = "tensorflow." + call.partition("(")[0]
    assert (last_version_with(name) or last_version_for_call(name, ast.parse(call).body[0].value)) == last
