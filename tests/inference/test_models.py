"""A described model: loading, predicting, scoring and exporting, on a net small enough to work by hand."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import toy
from PIL import Image

import legacy_towers as lt
from legacy_towers.inference import export, mistakes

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
    by_class = mistakes.per_class(["2", "10", "10", "cat"], ["2", "2", "10", "dog"], per_character=False)
    assert by_class == [
        ("2", 1, 2, 1, 1.0, 0.5),
        ("10", 2, 1, 1, 0.5, 1.0),
        ("cat", 1, 0, 0, 0.0, None),
        ("dog", 0, 1, 0, None, 0.0),
    ]
    by_character = mistakes.per_class(["abc", "ab"], ["bc", "ba"], per_character=True)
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
