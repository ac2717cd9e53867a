"""Models from graphs alone. The recorded ones, and their outputs, are TensorFlow 0.12's, 1.1's and 1.15's."""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import tensorflow.compat.v1 as tf
from PIL import Image
from processes import ROOT, refusal, run

import legacy_towers as lt

EARLY = ["slim_wired", "slim_fed", "slim_in_place", "averaged_by_hand", "assigned_by_hand"]
LATE = ["slim_debiased", "layers_wired", "layers_fed", "unfused_wired", "unfused_fed", "keras", "upsampled"]
INPUTS = {"slim_wired": "batch", "layers_fed": "IteratorGetNext", "unfused_wired": "IteratorGetNext"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    shutil.unpack_archive(ROOT / "tests/recorded/models/runs.tar.xz", folder, filter="data")
    return folder


def load(path, **flags):
    name = path.name if path.is_dir() else path.parent.name
    return lt.load(path, input_tensor=INPUTS.get(name, "inputs"), output_tensors=["logits"], **flags)


def assert_answers(model, folder, key="logits"):
    expected = np.load(folder / "expected.npz")
    for rows in ([2], [0, 1, 2, 3, 0, 1, 2]):
        assert model.predict(expected["inputs"][rows])["logits"] == pytest.approx(expected[key][rows], abs=1e-5)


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
