"""A described model: loading, predicting, scoring and exporting, on a net small enough to work by hand."""

import random
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from PIL import ExifTags, Image
from processes import program, run

import legacy_towers as lt
from legacy_towers.inference import export, report
from legacy_towers.inference.model import InferenceModel

COLOURS = {"red": (200, 10, 10), "green": (10, 200, 10), "blue": (10, 10, 200)}


def shrink(rgb):
    return tf.image.resize_area(rgb[None], [4, 4])[0] / 255


def net(images):
    kernel = tf.get_variable("kernel", initializer=np.eye(3, dtype=np.float32)[None, None] * 4)
    return tf.reduce_mean(tf.nn.conv2d(images, kernel, 1, "SAME"), [1, 2])


INFERENCE = lt.Inference(net, preprocess=shrink, classes=list(COLOURS), batch_size=2)


def trained(inference=INFERENCE):
    """Saves the starting weights in `run`, and opens them."""

    def loss(_tower, _batch):
        outputs = inference.net(tf.zeros([1, 4, 4, 3]))
        return sum(tf.reduce_sum(tensor) for tensor in tf.nest.flatten(outputs)) * 0

    toy.train(1, loss)
    return lt.load("run", inference)


def files():
    for name, colour in COLOURS.items():
        Image.new("RGB", (9, 7), colour).save(f"{name}.png")
    return [f"{name}.png" for name in COLOURS]


def test_files_arrays_and_pillow_images_get_the_same_answers():
    model = trained()
    answers = model.predict(files())
    assert answers["label"].tolist() == list(COLOURS) and isinstance(answers["label"][0], str)
    assert answers["file"].tolist() == files()
    red = np.exp(4 * np.array(COLOURS["red"]) / 255)
    assert answers["scores"][0] == pytest.approx(red / red.sum(), abs=1e-5)

    pictures = [Image.open(name) for name in files()]
    ready = np.stack([model.preprocess(name) for name in files()])
    for same in (model.predict(pictures), model.predict(np.stack(pictures)), model.predict(ready, preprocessed=True)):
        assert same["scores"] == pytest.approx(answers["scores"], abs=1e-6)
    for one in ("blue.png", Path("blue.png"), pictures[2], np.asarray(pictures[2])):
        assert model.predict(one)["label"].tolist() == ["blue"]


def test_an_array_that_may_have_its_channels_first_is_announced(capsys):
    assert len(trained().predict(np.zeros([3, 8, 8], np.uint8))["label"]) == 3
    assert "is taken as 3 grey images" in capsys.readouterr().err


def test_a_pillow_image_gets_the_answer_of_its_file_and_is_left_as_it_was():
    pixels = np.random.RandomState(0).randint(256, size=(6, 9, 3), dtype=np.uint8)
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    deep = Image.fromarray(pixels[..., 0].astype(np.uint16) << 8)
    drawing = np.dstack([pixels * 0, pixels[..., 0]])
    for ending in ("png", "tiff"):
        deep.save(f"deep.{ending}")
        # Pillow itself garbles a turned TIFF that it can map into memory.
        deep.save(f"deep-turned.{ending}", exif=turned, compression="tiff_lzw")
    Image.fromarray(pixels).save("turned.jpg", exif=turned)
    Image.fromarray(drawing).save("drawing.png")
    Path("deep.pgm").write_bytes(b"P5 9 6 65535\n" + np.asarray(deep).astype(">u2").tobytes())

    for model in (trained(), lt.load("run", replace(INFERENCE, exif_orientation=False))):
        for file in Path().glob("*.*"):
            image = Image.open(file)
            for _ in range(2):
                np.testing.assert_array_equal(model.preprocess(image), model.preprocess(file), str(file))
    np.testing.assert_array_equal(model.preprocess(deep), model.preprocess(pixels[..., 0]))
    np.testing.assert_array_equal(model.preprocess(drawing), model.preprocess("drawing.png"))
    with pytest.raises(lt.Failure, match="integers from 0 to 255"):
        model.predict(Image.fromarray(np.float32(pixels[..., 0] / 255)))


def test_loading_leaves_the_generators_of_other_threads_alone():
    def draw():
        drawn.append((random.random(), np.random.rand()))

    def net_that_takes_a_while(images):
        constants.append((random.random(), np.random.rand()))
        other = threading.Thread(target=draw)
        other.start()
        other.join()
        return net(images)

    trained()
    drawn, constants = [], []
    random.seed(5)
    np.random.seed(5)
    functions = random.random, np.random.rand
    for _ in range(2):
        lt.load("run", replace(INFERENCE, net=net_that_takes_a_while))
        draw()
    python, numpy = random.Random(5), np.random.RandomState(5)
    assert drawn == [(python.random(), numpy.rand()) for _ in range(4)]
    assert constants == [(random.Random(0).random(), np.random.RandomState(0).rand())] * 2
    assert (random.random, np.random.rand) == functions


def without_weights(net, spec, **more):
    return InferenceModel(lt.Inference(lambda x: {"y": net(x)}, input_spec=spec, **more))


@pytest.mark.parametrize("form", [None, "saved_model", "onnx", "tflite"])
def test_an_id_out_of_range_is_a_failure(form):
    model = without_weights(lambda ids: tf.gather(np.float32([5, 6, 7]), ids), tf.TensorSpec([2], tf.int32))
    if form:
        export.export(model, export.destination(Path("out"), form, None), form)
        model = lt.load("out")
    assert model.predict([[2, 0]])["y"].tolist() == [[7, 5]]
    with pytest.raises(lt.Failure, match=r"failed on these inputs.*(not in \[0, 3\)|out of)"):
        model.predict([[0, 3]])
    with pytest.raises(lt.Failure, match="cannot hold 4294967297"):
        model.predict([[0, 2**32 + 1]])
    for unknown in (None, 2**70):
        with pytest.raises(lt.Failure, match="cannot hold these"):
            model.predict([[0, unknown]])
    with pytest.raises(lt.Failure, match="takes int32 inputs"):
        model.predict([["a", "b"]])


def test_a_tab_or_line_break_in_a_name_stays_in_its_row():
    script = program(r"""
        describe = lambda flags: lt.Inference(
            lambda x: x * tf.get_variable("w", []), preprocess=lambda rgb: tf.constant([-1.0, 1.0]),
            classes=["a\tb\nc", "d\re"], validation=(np.float32([[0, 1]]), np.int64([1])),
        )
        lt.run_script(print, inference=describe, train_dir="run")
    """)
    toy.train(1, toy.slope)
    Image.new("RGB", (2, 2)).save("new\nline.png")
    assert run(script, "predict", "new\nline.png").out == "new\\nline.png\ta\\tb\\nc\t0.5050\n"
    table = run(script, "evaluate", "--per_class").out.splitlines()[-2:]
    assert [row.split()[0] for row in table] == ["a\\tb\\nc", "d\\re"]


def test_a_converted_file_is_checked_on_real_examples_and_on_other_scales(capsys):
    def convert(validation):
        model = without_weights(tf.nn.softplus, tf.TensorSpec([2]), validation=validation)
        return export.export(model, Path("out.tflite"), "tflite")

    # TFLite's exponential overflows near 89, to inf or to the largest float, as its version has it.
    small = np.ones([5, 2], np.float32)
    with pytest.raises(lt.Failure, match="y would .* on random inputs of about 100,"):
        convert(None)
    with pytest.raises(lt.Failure, match="y would .* on held-out examples"):
        convert((np.vstack([small, small[:1] * 100]), np.zeros(6)))
    with pytest.raises(lt.Failure, match="about 100,"):
        convert(lambda: np.load("moved.npy"))
    assert not Path("out.tflite").exists() and "checked without held-out examples" in capsys.readouterr().err

    assert "on 5 held-out examples" in convert((small, np.zeros(5)))
    assert "warning: as TFLite, this model's y would" in capsys.readouterr().err


def test_onnx_is_checked_on_the_same_inputs(capsys):
    def noisy_above_50(x):
        return x + tf.nn.relu(x - 50) * tf.random_uniform(tf.shape(x))

    model = without_weights(noisy_above_50, tf.TensorSpec([2]), validation=[(np.float32([100, 100]), 0)])
    with pytest.raises(lt.Failure, match="would differ .* on held-out examples"):
        export.export(model, Path("out.onnx"), "onnx")

    one_in_200 = np.float32([[1, 1]] * 199 + [[100, 100]])
    model = without_weights(noisy_above_50, tf.TensorSpec([2]), validation=(one_in_200, np.zeros(200)))
    export.export(model, Path("out.onnx"), "onnx")
    assert "on held-out examples: 1 of 200" in capsys.readouterr().err

    # Where TensorFlow's own result is not finite, there is nothing to compare.
    assert "wrote" in export.export(without_weights(tf.log, tf.TensorSpec([2])), Path("log.onnx"), "onnx")
    with pytest.raises(lt.Failure, match="could not be checked"):
        export.export(without_weights(lambda x: x * np.nan, tf.TensorSpec([2])), Path("nan.onnx"), "onnx")


def test_inputs_that_would_be_misread_are_refused():
    model = trained()
    Path("broken.png").write_bytes(b"no image")
    with pytest.raises(lt.Failure, match="broken.png"):
        model.predict([*files(), "broken.png"])
    with pytest.raises(lt.Failure, match="preprocessed=True"):
        model.predict(np.full([1, 4, 4, 3], 0.5))
    with pytest.raises(lt.Failure, match="float32 inputs .* not uint8"):
        model.predict(np.zeros([1, 4, 4, 3], np.uint8), preprocessed=True)
    with pytest.raises(lt.Failure, match="no inputs"):
        model.predict([])
    with pytest.raises(lt.Failure, match="no output embedding"):
        model.predict(files(), outputs=["embedding"])


@pytest.mark.parametrize("form", ["saved_model", "onnx", "tflite"])
def test_an_export_loads_without_its_description_and_the_highest_version_wins(form):
    model = trained()
    expected = model.predict(files())
    export.export(model, export.destination(Path("served"), form, 10), form)
    Path("served/9").mkdir()
    shutil.rmtree("run")

    with lt.load("served") as loaded:
        found = loaded.predict(files())
        assert loaded.classes == list(COLOURS)
    assert found.keys() == expected.keys() and found["label"].tolist() == list(COLOURS)
    assert found["scores"] == pytest.approx(expected["scores"], abs=1e-5)
    with pytest.raises(lt.Failure, match="already exists"):
        export.destination(Path("served"), form, 10)


def test_both_signatures_work_with_tensorflow_alone():
    model = trained()
    export.export(model, Path("exported"), "saved_model")
    loaded = tf.compat.v2.saved_model.load("exported")
    from_bytes = loaded.signatures["serving_default"](images=tf.stack([tf.io.read_file(name) for name in files()]))
    from_tensors = loaded.signatures["serving_tensors"](images=tf.constant(model.preprocess("red.png")[None]))
    assert from_bytes["label"].numpy().tolist() == [b"red", b"green", b"blue"]
    assert from_tensors["scores"].numpy() == pytest.approx(from_bytes["scores"].numpy()[:1], abs=1e-6)


def test_an_export_of_the_first_release_loads():
    with tf.Graph().as_default(), tf.Session() as session:
        encoded = tf.placeholder(tf.string, [None])
        corners = tf.map_fn(lambda file: tf.io.decode_png(file, 3)[0, 0], encoded, fn_output_signature=tf.uint8)
        label = tf.gather(list(COLOURS), tf.argmax(tf.cast(corners, tf.int32), -1))
        tf.saved_model.simple_save(session, "old", {"images": encoded}, {"label": label})
    assert lt.load("old").predict(files())["label"].tolist() == list(COLOURS)


@pytest.mark.parametrize(
    "form, change, reason",
    [
        ("onnx", lambda logits: tf.math.lgamma(logits + 1), "cannot become ONNX: it has no op Lgamma"),
        ("tflite", lambda logits: tf.math.zeta(logits + 2, 1.0), "cannot become TFLite: it has no op Zeta"),
        ("onnx", lambda logits: logits + tf.random_uniform(tf.shape(logits)), "would differ from TensorFlow's"),
        ("saved_model", lambda x: tf.reshape(tf.numpy_function(np.abs, [x], x.dtype), [-1, 3]), "calls Python"),
    ],
)
def test_a_format_that_a_model_cannot_have_is_refused_with_the_reason(form, change, reason):
    trained()
    model = lt.load("run", replace(INFERENCE, net=lambda images: change(net(images))))
    with pytest.raises(lt.Failure, match=reason):
        export.export(model, Path("out"), form)
    assert sorted(path.name for path in Path().iterdir()) == ["run"]


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite", "model/saved_model.pb"])
def test_a_damaged_export_is_named(name):
    Path("model").mkdir()
    Path(name).write_bytes(b"\x1c\0\0\0TFL3 cut short" if "tflite" in name else b"cut short")
    with pytest.raises(lt.Failure, match="damaged"):
        lt.load(name)


def test_recall_and_precision_by_class_and_by_character():
    by_class = report.per_class(["2", "10", "10", "cat"], ["2", "2", "10", "dog"], per_character=False)
    assert by_class == [
        ("2", 1, 2, 1, 1.0, 0.5),
        ("10", 2, 1, 1, 0.5, 1.0),
        ("cat", 1, 0, 0, 0.0, None),
        ("dog", 0, 1, 0, None, 0.0),
    ]
    by_character = report.per_class(["abc", "ab"], ["bc", "ba"], per_character=True)
    assert [row[:4] for row in by_character] == [("a", 2, 1, 0), ("b", 2, 2, 1), ("c", 1, 1, 1)]


def test_an_image_folder_splits_each_class_by_name_alone():
    for name, count in {"blue": 10, "green": 2, "red": 1}.items():
        Path("photos", name).mkdir(parents=True)
        for number in range(count):
            Image.new("RGB", (5, 5), COLOURS[name]).save(f"photos/{name}/{number}.png")
    shutil.copytree("photos", "moved")

    def names(part):
        return {"/".join(part.path_of(index).parts[1:]) for index in range(len(part))}

    training, held_out = lt.ImageFolder("photos", shrink).split(0.2)
    assert held_out.classes == ["blue", "green", "red"]
    assert [int(held_out[index][1]) for index in range(len(held_out))] == [0, 0, 1]
    assert len(training) == 10 and not names(training) & names(held_out)
    assert names(lt.ImageFolder("moved", shrink).split(0.2)[1]) == names(held_out)
    with pytest.raises(lt.Failure, match="has red, which the classes"):
        lt.ImageFolder("photos", shrink, classes=["blue", "green"])
    with pytest.raises(lt.Failure, match="no folder for each class"):
        lt.ImageFolder("photos/blue", shrink)
