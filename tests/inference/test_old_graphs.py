"""Models from graphs alone. The recorded ones, and their outputs, are TensorFlow 0.12's, 1.1's and 1.15's."""

import json
import os
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import tensorflow.compat.v1 as tf
from PIL import Image
from processes import ROOT, refusal, run

import legacy_towers as lt

ROWS = np.random.RandomState(0).rand(5, 4).astype("f")
MATRIX = np.random.RandomState(1).randn(4, 3).astype("f")
EARLY = ["slim_wired", "slim_fed", "slim_in_place", "averaged_by_hand", "assigned_by_hand"]
LATE = ["slim_debiased", "layers_wired", "layers_fed", "unfused_wired", "unfused_fed", "keras", "upsampled"]
INPUTS = {"slim_wired": "batch", "layers_fed": "IteratorGetNext", "unfused_wired": "IteratorGetNext"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(ROOT / "tests/recorded/models/runs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def graph_control_flow():
    """`tf.cond` makes Switch and Merge ops, as it did in TensorFlow 1."""
    was_on = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    yield
    if was_on:
        tf.enable_control_flow_v2()


def load(path, **flags):
    name = path.name if path.is_dir() else path.parent.name
    return lt.load(path, input_tensor=INPUTS.get(name, "inputs"), output_tensors=["logits"], **flags)


def assert_answers(model, folder, key="logits"):
    expected = np.load(folder / "expected.npz")
    for rows in ([2], [0, 1, 2, 3, 0, 1, 2]):
        assert model.predict(expected["inputs"][rows])["logits"] == pytest.approx(expected[key][rows], abs=1e-5)


def saved(net, shape=(None, 4), **flags):
    """Saves `net(x, w)` as a run folder, and opens it."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.identity(net(tf.placeholder(tf.float32, shape, "x"), tf.Variable(MATRIX, name="w")), "y")
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "run/model.ckpt")
    return lt.load("run", **{"input_tensor": "x", "output_tensors": "y"} | flags)


@pytest.mark.parametrize(
    "name",
    [
        *(f"tf1.15/{name}" for name in [*EARLY, *LATE, "recurrent_wired", "unstacked"]),
        *(f"{version}/{name}" for version in ("tf0.12", "tf1.1") for name in ("slim_wired", "averaged_by_hand")),
        *(slow(f"{version}/{name}") for version in ("tf0.12", "tf1.1") for name in ("slim_fed", "slim_in_place")),
        slow("tf1.15/recurrent_fed"),
    ],
)
def test_a_checkpoint_and_its_meta_file_give_the_old_inference_outputs(old, name):
    with load(old / name) as model:
        assert model.outputs == ["logits"]
        assert model.inference.fixed_batch == name.endswith("unstacked")
        assert_answers(model, old / name)


@pytest.mark.parametrize("name", ["tf1.15/slim_fed", "tf1.15/slim_in_place", "tf1.15/keras", "tf0.12/averaged_by_hand"])
def test_a_frozen_graph_with_batch_norm_needs_no_names(old, name):
    assert_answers(lt.load(old / name / "frozen.pb", model="graph"), old / name)


def test_one_image_is_kept_off_the_slow_convolution(old, monkeypatch):
    monkeypatch.setattr("legacy_towers.cpu.batch_of_one.has_avx512", lambda: False)
    monkeypatch.setattr("legacy_towers._tf.onednn.is_enabled", lambda: True)
    with load(old / "tf1.15/slim_wired") as model:
        assert "Conv2D" not in {op.type for op in model.net.graph.get_operations()}
        assert_answers(model, old / "tf1.15/slim_wired")


def test_one_line_says_what_was_changed_and_ema_takes_the_averages(old, capsys):
    assert_answers(load(old / "tf1.15/slim_wired", ema=True), old / "tf1.15/slim_wired", "averaged")
    changes = "took out 1 dropout; made 1 batch norm read the moving statistics; freed the batch size, which was 4"
    assert f"for inference: {changes}\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("never_updated_wired", "never updated: norm/moving_mean, norm/moving_variance"),
        ("never_updated_fed", "never updated"),
        ("never_updated_fed/frozen.pb", "never updated"),
        ("without_statistics", "depend on the other inputs in the batch.* moments/variance"),
        ("layers_wired/frozen.pb", "depend on the other inputs in the batch.* norm/FusedBatchNormV3"),
        ("renormalised", "renormalisation"),
        ("renormalised/frozen.pb", "depend on the other inputs"),
        ("noisy", "would be random: random_normal/RandomStandardNormal"),
    ],
)
def test_a_net_that_has_no_inference_mode_is_refused(old, name, reason):
    with pytest.raises(lt.Failure, match=reason):
        load(old / "tf1.15" / name)


def test_a_feed_that_asks_for_training_mode_is_refused(old):
    folder = old / "tf1.15/slim_fed"
    with pytest.raises(lt.Failure, match="--feed=is_training=True would leave the net in training mode"):
        load(folder, feed={"is_training": True})
    assert_answers(load(folder, feed={"is_training": False}), folder)


def dropout_by_hand(x, keep):
    return x * tf.floor(keep + tf.random_uniform(tf.shape(x)))


def switched(x, value):
    return tf.cond(value, lambda: tf.nn.dropout(x, rate=0.5), lambda: x)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: tf.nn.dropout(x, keep_prob=tf.placeholder(tf.float32)),
        lambda x: tf.nn.dropout(x, rate=tf.placeholder_with_default(0.5, [])),
        lambda x: tf.nn.dropout(x, keep_prob=tf.placeholder(tf.float32, [2])[1]),
        lambda x: dropout_by_hand(x, tf.placeholder(tf.float32, [])),
        lambda x: switched(x, ~tf.placeholder(tf.bool, [], "is_test")),
        lambda x: switched(x, tf.equal(tf.placeholder(tf.uint8, []), 1)),
        lambda x: switched(x, tf.Variable(True, False)),
    ],
)
def test_a_mode_is_set_by_what_it_controls(layer):
    assert saved(lambda x, w: layer(x) @ w).predict(ROWS)["y"] == pytest.approx(ROWS @ MATRIX, abs=1e-6)


def test_other_placeholders_need_a_feed():
    def net(x, w):
        doubled = tf.cond(tf.placeholder(tf.bool, [], "doubles"), lambda: 2 * x, lambda: x)
        return doubled @ w + tf.placeholder(tf.float32, [None, 3], "offset")

    with pytest.raises(ValueError, match="also need doubles, offset. Pass --feed=doubles=VALUE"):
        saved(net)
    found = saved(net, feed={"doubles": True, "offset": [1, 2, 3]}).predict(ROWS)["y"]
    assert found == pytest.approx(2 * ROWS @ MATRIX + [1, 2, 3], abs=1e-5)
    with pytest.raises(ValueError, match="doubles takes bool values, not 0.5"):
        saved(net, feed="doubles=0.5,offset=0")


def test_a_default_that_chooses_a_branch_is_not_trusted(capsys):
    def net(x, w):
        x *= tf.placeholder_with_default(3.0, [], "gain")
        return tf.cond(tf.placeholder_with_default(True, [], "training"), lambda: x, lambda: x / 2) @ w

    with pytest.raises(ValueError, match="also need training. Pass"):
        saved(net)
    assert saved(net, feed="training=false").predict(ROWS)["y"] == pytest.approx(1.5 * ROWS @ MATRIX, abs=1e-5)
    assert "left gain at its default of 3" in capsys.readouterr().err


def normalised(x, averaged, used):
    """Wired for training, under a constant condition. `averaged` is of the variance, and `used` is of that."""
    mean, variance = tf.nn.moments(x, [0])
    batch = [mean, averaged(variance)]
    stored = [tf.Variable(tf.fill([4], value), False) for value in (0.5, 4.0)]

    def updated():
        with tf.control_dependencies([old.assign_sub(0.1 * (old - new)) for old, new in zip(stored, batch)]):
            return tf.identity(mean), tf.identity(used(variance, batch[1]))

    centre, spread = tf.cond(tf.constant(True), updated, lambda: tuple(map(tf.identity, stored)))
    return (x - centre) / spread


def test_an_average_stands_in_only_for_what_it_averages(graph_control_flow):
    model = saved(lambda x, w: normalised(x, lambda v: tf.sqrt(v + 0.1), lambda _, deviation: deviation) @ w)
    assert model.predict(ROWS)["y"] == pytest.approx((ROWS - 0.5) / 4 @ MATRIX, abs=1e-6)
    with pytest.raises(lt.Failure, match="no plain moving averages"):
        saved(lambda x, w: normalised(x, lambda v: v + 0.1, lambda variance, _: variance + 0.1) @ w)


def test_a_switch_between_two_nets_is_not_taken_for_a_mode():
    def net(x, w):
        other = tf.Variable(-MATRIX)
        return tf.cond(tf.placeholder(tf.bool, [], "first"), lambda: tf.nn.dropout(x, rate=0.5) @ w, lambda: x @ other)

    with pytest.raises(ValueError, match="also need first"):
        saved(net)


@pytest.mark.parametrize(
    ("net", "shape"),
    [
        (lambda x, w: tf.reshape(x, [8, -1]) @ w, (None, 4)),
        (lambda x, w: tf.reshape(x, [1, -1]) @ w, (1, 4)),
        (lambda x, w: tf.squeeze((x @ w)[:, None]), (None, 4)),
        (lambda x, w: tf.transpose(x @ w), (3, 4)),
        (lambda x, w: tf.concat([x, tf.zeros([6, 2])], 1)[:, :4] @ w, (None, 4)),
        (lambda x, w: tf.concat([part @ w for part in tf.split(x, 2)], 0), (None, 4)),
        (lambda x, w: x[4:] @ w, (8, 4)),
        (lambda x, w: tf.reshape(x @ w, [-1]), (None, 4)),
        (lambda x, w: tf.reshape(tf.transpose(x @ w), [-1]), (6, 4)),
    ],
)
def test_any_batch_size_gives_a_row_for_each_input(net, shape):
    model = saved(net, shape)
    for count in (1, 5):
        assert model.predict(ROWS[:count])["y"] == pytest.approx(ROWS[:count] @ MATRIX, abs=1e-6)


@pytest.mark.parametrize(
    ("net", "reason"),
    [
        (lambda x, w: x / tf.reduce_max(x) @ w, "depend on the other inputs"),
        (lambda x, w: tf.nn.softmax(1000 * x / tf.reduce_max(x) @ w), "depend on the other inputs"),
        (lambda x, w: tf.reduce_sum(x @ w), "no row for each"),
        (lambda x, w: dropout_by_hand(x, 0.9) @ w, "would be random"),
        (lambda x, w: x @ w.assign_add(tf.ones_like(w)), "changes a variable"),
        (lambda x, w: tf.py_func(np.abs, [x @ w], tf.float32), "uses the op PyFunc"),
        (lambda x, w: x @ w * tf.strings.to_number(tf.read_file("scale")), "uses the op ReadFile"),
        (lambda x, w: x @ w + tf.reduce_sum(tf.zeros([1 << 20, 1 << 20])), "too large"),
        (lambda x, w: w + 1, "y does not follow from x"),
    ],
)
def test_a_net_that_would_give_wrong_answers_or_do_harm_is_refused(net, reason):
    with pytest.raises(lt.Failure, match=reason):
        saved(net)


def test_an_op_that_is_only_waited_for_is_not_run():
    def net(x, w):
        with tf.control_dependencies([tf.write_file("touched", "")]):
            return x @ w

    assert saved(net).predict(ROWS)["y"].shape == (5, 3) and not Path("touched").exists()


def test_the_input_may_be_an_output_and_must_be_real():
    model = saved(lambda x, w: x @ w, output_tensors="y,x")
    assert np.array_equal(model.predict(ROWS)["x"], ROWS)
    with pytest.raises(lt.Failure, match="not complex64"):
        model.predict(ROWS * 1j)


def test_a_wrong_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="has no tensor 'logits'. Did you mean tower_0/logits"):
        saved(lambda x, w: tf.matmul(x, w, name="tower_0/logits"), output_tensors="logits")


def test_a_saved_model_is_opened_by_its_signature():
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 4])
        y = x @ tf.Variable(MATRIX)
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, "served/17", {"rows": x}, {"logits": y})
    model = lt.load("served", model="graph")
    assert model.outputs == ["logits"]
    assert model.predict(ROWS)["logits"] == pytest.approx(ROWS @ MATRIX, abs=1e-6)


def test_a_graph_that_was_saved_apart_from_its_checkpoint_is_found(old):
    folder = old / "tf1.15/slim_fed"
    shutil.copytree(folder, "run", ignore=shutil.ignore_patterns("*.meta", "*.pb"))
    with pytest.raises(lt.Failure, match="has no .meta file"):
        load(Path("run"))
    shutil.copy(folder / "model.ckpt.meta", "run/net.meta")
    for path in ("run", "run/net.meta"):
        assert_answers(load(Path(path)), folder)


def test_a_damaged_graph_gives_a_message_or_a_model_and_never_a_traceback(old):
    shutil.copytree(old / "tf1.15/slim_in_place", "run")
    whole = Path("run/frozen.pb").read_bytes()
    Path("run/frozen.pb").write_bytes(whole[:-99])
    with pytest.raises(lt.Failure, match="damaged"):
        load(Path("run/frozen.pb"))
    os.truncate("run/model.ckpt.meta", 3 << 30)
    with pytest.raises(lt.Failure, match="too large"):
        load(Path("run"))

    # An op that has lost an input, or reads itself.
    graph = tf.GraphDef.FromString(whole)
    for edges in ([], ["logits"]):
        graph.node[-1].input[:] = edges
        Path("run/frozen.pb").write_bytes(graph.SerializeToString())
        with pytest.raises(lt.Failure, match="damaged|does not follow"):
            load(Path("run/frozen.pb"))


@pytest.mark.parametrize("name", ["slim_wired", slow("recurrent_wired"), slow("unstacked")])
def test_the_command_that_inspect_prints_writes_an_onnx_file_that_takes_one_input(old, name):
    folder = old / "tf1.15" / name
    said = run("inspect", folder).out
    assert "likely output: logits  float32 [4, 3]" in said
    (command,) = [line.partition("legacy-towers ")[2] for line in said.splitlines() if "to convert it" in line]
    run(*shlex.split(command))

    expected = np.load(folder / "expected.npz")
    (logits,) = onnxruntime.InferenceSession("model.onnx").run(["logits"], {"inputs": expected["inputs"][:1]})
    assert logits == pytest.approx(expected["logits"][:1], abs=1e-5)
    assert_answers(lt.load("model.onnx"), folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["keras", "unstacked"])
@pytest.mark.parametrize("form", ["saved_model", "tflite"])
def test_the_other_formats_give_the_same(old, name, form):
    folder = old / "tf1.15" / name
    run("export", "graph", "out", f"--format={form}", f"--checkpoint={folder}", "--output_tensors=logits")
    assert_answers(lt.load("out"), folder)


def test_predict_reads_arrays_and_images_and_says_how(old):
    folder = old / "tf1.15/slim_fed"
    expected = np.load(folder / "expected.npz")
    pixels = np.uint8(expected["inputs"][0] * 255)
    Image.fromarray(pixels.repeat(2, 0).repeat(2, 1)).save("a.png")
    np.save("same.npy", (pixels[..., ::-1] - np.array([1, 2, 3])) / 64)

    flags = [f"--checkpoint={folder}/frozen.pb", "--pixel_mean=1,2,3", "--pixel_std=64", "--bgr", "--format=json"]
    done = run("predict", "graph", folder / "expected.npz", "same.npy", "a.png", *flags)
    assert "read as BGR, resized to 6 x 6 (bilinear) and scaled as (pixel - 1,2,3) / 64" in done.err
    *batch, array, image = (row["logits"] for row in json.loads(done.out))
    assert np.array(batch) == pytest.approx(expected["logits"], abs=1e-5)
    assert image == pytest.approx(array, abs=1e-5)


def test_inspect_points_from_a_folder_to_the_run_inside_it(old):
    shutil.copytree(old / "tf1.15/slim_wired", "disk/train")
    Path("disk/samples").mkdir()
    assert "to see the run in train: legacy-towers inspect disk/train\n" in run("inspect", "disk", status=1).out


def test_preprocess_says_that_it_takes_one_image(old):
    with load(old / "tf1.15/slim_wired", pixel_std=255) as model, pytest.raises(lt.Failure, match="takes one image"):
        model.preprocess(["a.png", "b.png"])


def test_predict_unpickles_nothing(old):
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    message = refusal("predict", "graph", "objects.npy", f"--checkpoint={old}/tf1.15/upsampled/frozen.pb")
    assert "objects.npy is damaged, or holds something other than arrays of numbers" in message


def test_the_weights_alone_have_no_slots_counters_or_averages(old):
    folder = old / "tf1.15/slim_debiased"
    stored = tf.train.load_checkpoint(str(folder / "model.ckpt"))
    run("export", "graph", "w.safetensors", "--format=safetensors", f"--checkpoint={folder}", "--ema")
    weights = safetensors.numpy.load_file("w.safetensors")
    layers = [f"{layer}/{part}" for layer in ("conv", "head") for part in ("biases", "weights")]
    assert sorted(weights) == [*layers, "norm/beta", "norm/moving_mean", "norm/moving_variance"]
    assert np.array_equal(weights["conv/weights"], stored.get_tensor("conv/weights/ExponentialMovingAverage"))

    listed = run("inspect", folder, "--tensors").out
    assert all(f"  {name} " in listed for name in stored.get_variable_to_shape_map())


@pytest.mark.parametrize("source", ["model.ckpt", slow("frozen.pb")])
def test_statistics_that_are_averages_of_tensors_are_weights(old, source):
    run("export", "graph", "w.npz", "--format=npz", f"--checkpoint={old}/tf1.15/averaged_by_hand/{source}")
    assert sum("moments" in name for name in np.load("w.npz")) == 2 and len(np.load("w.npz")) == 6
