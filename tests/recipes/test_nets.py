"""The nets' own parts: initialisers, and each fast form against its plain definition."""

import cv2
import numpy as np
import pinned
import pytest
import tensorflow.compat.v1 as tf
from pytest import approx

from legacy_towers import Tower
from legacy_towers.recipes import recipe_of
from legacy_towers.recipes.capsnet import net as capsnet
from legacy_towers.recipes.crnn import ctc, transformer
from legacy_towers.recipes.face import align, verification
from legacy_towers.runs.events import histogram
from legacy_towers.towers.randomness import seed_by_name
from legacy_towers.towers.variables import by_name, shared_variables

RANDOM = np.random.RandomState(0)


def tower(dtype=tf.float32):
    return Tower(0, "tower_0/", "/device:CPU:0", dtype, tf.constant(0, tf.int64), 0)


def build_loss(model, dtype=tf.float32, **flags):
    kind = recipe_of(model)
    images, labels = pinned.examples(model, 2, 0)
    if model == "crnn":
        labels = np.stack([ctc.encode(word) for word in labels])
    elif model != "face":
        images, labels = images[..., 0], np.eye(59)[labels] if model == "captcha" else labels
    with shared_variables():
        return kind(kind.spec.settings_type(**flags)).tower_loss(
            tower(dtype), (tf.constant(images), tf.constant(labels))
        )


def initial_values(model, **flags):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        build_loss(model, **flags)
        seed_by_name(graph, 0)
        session.run(tf.global_variables_initializer())
        return session.run(by_name(tf.trainable_variables()))


def assert_truncated_normal(values, stddev):
    assert values.std() == approx(0.88 * stddev, rel=0.1) and abs(values).max() <= 2 * stddev


def assert_glorot_uniform(values):
    limit = np.sqrt(6 / (np.prod(values.shape[:-2]) * sum(values.shape[-2:])))
    assert values.std() == approx(limit / 3**0.5, rel=0.1) and abs(values).max() <= limit * 1.0001


def test_captcha_initialisers():
    for name, values in initial_values("captcha").items():
        assert_truncated_normal(values, 0.1) if name.endswith("weights") else np.testing.assert_allclose(values, 0.1)


def test_capsnet_initialisers():
    for name, values in initial_values("capsnet").items():
        if name.endswith("biases"):
            assert not values.any()
        else:
            assert_glorot_uniform(values) if "Decoder" in name else assert_truncated_normal(values, 0.01)


def test_crnn_initialisers():
    for name, values in initial_values("crnn", with_spatial_transform=True).items():
        assert_glorot_uniform(values) if values.ndim > 1 else np.testing.assert_equal(values, name.endswith("gamma"))
    paper = initial_values("crnn", with_spatial_transform=True, variant="paper")
    assert not paper["fc2_loc/weights"].any() and paper["fc2_loc/biases"].tolist() == [1, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(("model", "flags", "layers"), [("captcha", {}, 1), ("face", {"net": "vgg_16"}, 2)])
def test_dropout_is_stateless_and_where_the_scripts_had_it(model, flags, layers):
    with tf.Graph().as_default() as graph:
        build_loss(model, **flags)
    draws = [op for op in graph.get_operations() if "Random" in op.type and "Initializer" not in op.name]
    draws = [op for op in draws if "Uniform" in op.type]
    assert [op.type.startswith("Stateless") for op in draws] == [True] * layers
    assert {op.outputs[0].shape[-1] for op in draws} == {1024 if model == "captcha" else 4096}


@pytest.mark.parametrize("model", ["captcha", "capsnet", "crnn", pytest.param("face", marks=pytest.mark.slow)])
def test_sixteen_bit_nets_keep_float32_weights_and_nearly_the_loss(model):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        flags = {"num_classes": 10, "net": "resnet_v2_50"} if model == "face" else {}
        losses = [build_loss(model, dtype, **flags) for dtype in (tf.float32, tf.bfloat16, tf.float16)]
        seed_by_name(graph, 0)
        session.run(tf.global_variables_initializer())
        full, *halves = session.run(losses)
        assert {variable.dtype for variable in tf.global_variables()} == {tf.float32}
    assert halves == approx([full, full], rel=0.05)


@pytest.mark.parametrize("rounds", [1, 3])
@pytest.mark.parametrize("variant", ["legacy", "paper"])
def test_fused_routing_equals_routing_as_it_is_written_down(variant, rounds):
    legacy = variant == "legacy"
    primary, weights, biases = (
        RANDOM.normal(0, 0.2, s).astype("f4") for s in ((3, 1152, 8), (1152, 8, 160), (1152, 160))
    )
    predictions = (np.einsum("bik,iko->bio", primary, weights) + legacy * biases).reshape(3, 1152, 10, 16)
    logits = np.zeros((3, 1152, 10))
    for _ in range(rounds):
        totals = np.einsum("bij,bijd->bjd", np.exp(logits) / np.exp(logits).sum(-1, keepdims=True), predictions)
        size = (totals**2).sum(-1, keepdims=True) / (16 if legacy else 1)
        expected = totals * size**0.5 / (1 + size)
        agreement = np.einsum("bijd,bjd->bij", predictions, expected)
        logits += agreement.sum(0) if legacy else agreement
    if legacy:
        fused = capsnet.route_whole_batch(primary, weights, biases, rounds)
    else:
        fused = capsnet.route_each_example(primary, weights, rounds)
    np.testing.assert_allclose(fused, expected, atol=1e-4)


def test_frames_that_spell_book_are_read_as_book():
    frames = [ctc.ALPHABET.find(character) % 37 for character in "-bb-oo-o-kk".ljust(24, "-")]
    reading = ctc.read(20 * tf.one_hot(frames, 37)[:, None])
    assert ctc.text(reading.classes).numpy().tolist() == [b"book"]
    assert reading.probability.numpy() == approx([1], rel=1e-4)


def test_the_transformer_builds_with_the_shapes_that_old_code_turns_on(request):
    request.addfinalizer(tf.enable_v2_tensorshape)
    tf.disable_v2_tensorshape()
    assert transformer.warp(tf.ones([1, 4, 6, 1]), tf.eye(2, 3, [1])).shape.as_list() == [1, 4, 6, 1]


def test_the_transformer_samples_as_the_legacy_one_did():
    ramp = tf.reshape(tf.range(8.0), [1, 2, 4, 1])
    # x lands on 0, 4/3, 8/3 and 4, and y on 0 and 2. Past the last pixel the two weights cancel.
    warped = transformer.warp(ramp, tf.constant([[[1.0, 0, 0], [0, 1, 0]]]))
    assert warped.numpy().ravel() == approx([0, 4 / 3, 8 / 3, 0, 0, 0, 0, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("angle", "scale", "shape"), [(0, 1, (250, 250)), (20, 0.6, (200, 320)), (-35, 1.3, (420, 300))]
)
def test_alignment_puts_eyes_and_mouth_in_their_places(angle, scale, shape):
    aligned = np.array([[80, 70], [144, 70], [112, 110], [90, 154], [134, 154]])
    turn = cv2.getRotationMatrix2D((0, 0), angle, scale)[:, :2]
    landmarks = np.round((aligned - 112) @ turn.T + np.array(shape[::-1]) / 2)
    image = np.zeros((*shape, 3), "u1")
    for x, y in landmarks.astype(int):
        cv2.circle(image, (x, y), 4, (255, 255, 255), -1)
    _, _, _, centres = cv2.connectedComponentsWithStats(np.uint8(align.align(image, landmarks)[..., 0] > 128))
    assert np.linalg.norm(centres[1:, None] - aligned, axis=-1).min(0).max() < 2.5


def test_verification_figures():
    cosines, same = np.array([0.9, 0.2] * 10), np.array([True, False] * 10)
    cosines[0] = 0.3
    figures = verification.score(cosines, same)
    # Chosen on all the pairs, the threshold suits the odd one. Chosen without it, it does not.
    assert (figures["threshold"], figures["accuracy"], figures["ten_fold_accuracy"]) == approx((0.25, 1, 0.95))


def test_histograms_equal_tensorflows():
    values = np.append(RANDOM.randn(5000), [0, 0, 1e-20]).astype("f4")
    with tf.Graph().as_default(), tf.Session() as session:
        theirs = tf.Summary.FromString(session.run(tf.summary.histogram("h", values))).value[0].histo
    ours = histogram(values)
    for field in ("min", "max", "num", "sum", "sum_squares", "bucket", "bucket_limit"):
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field), rtol=1e-9)
