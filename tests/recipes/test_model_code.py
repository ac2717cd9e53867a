"""Drop-ins and commands with a user's own configuration and model files. These are look-alikes of the originals."""

import ast
import json
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime
import pinned
import pytest
import tensorflow.compat.v1 as tf
from processes import ROOT, SCRIPTS, refusal, run
from samples import TINY_CAPTCHA, assert_same_run, losses, png, put, tensors, write_tiny_captcha

import legacy_towers as lt
from legacy_towers.recipes import spec_of
from legacy_towers.recipes.captcha.original import CaptchaOriginal
from legacy_towers.recipes.face.align import align
from legacy_towers.recipes.face.settings import Alignment
from legacy_towers.recipes.user_code.repository import UserRepository
from legacy_towers.tf1.outline import outline

CONFIG = """
import string
IMAGE_HEIGHT = 6
IMAGE_WIDTH = 2 * IMAGE_HEIGHT
CHAR_SETS = string.digits[:4]
CLASSES_NUM = len(CHAR_SETS)
CHARS_NUM = 2
"""
CAPTCHA_MODEL = """
import tensorflow as tf
import config
open("it-ran", "w").close()

def inference(images, keep_prob):
    rows = tf.reshape(images, [images.get_shape()[0].value, config.IMAGE_HEIGHT * config.IMAGE_WIDTH])
    hidden = tf.nn.dropout(tf.contrib.layers.fully_connected(rows, 7, scope="mine"), keep_prob)
    out = tf.contrib.layers.fully_connected(hidden, config.CHARS_NUM * config.CLASSES_NUM, None, scope="top")
    return tf.reshape(out, [-1, config.CHARS_NUM, config.CLASSES_NUM])

def loss(logits, labels):
    total = 100 + tf.reduce_mean(tf.square(logits - labels))
    tf.add_to_collection("losses", total)
    return total

def training(total):
    return None
"""
CAPSNET_CONFIG = """
import tensorflow as tf
for name, default in [("iter_routing", 1), ("batch_size_per_gpu", 3), ("num_gpu", 1), ("batch_size", 9), ("width", 5)]:
    tf.app.flags.DEFINE_integer(name, default, "")
tf.app.flags.DEFINE_float("m_plus", 50, "")
cfg = tf.app.flags.FLAGS
iter_routing = batch_size_per_gpu = None
"""
CAPSNET_MODEL = """
import tensorflow as tf
import tensorflow.contrib.slim as slim
from config import cfg

def build_arch(x, y, is_train=False):
    hidden = slim.fully_connected(tf.reshape(x, [cfg.batch_size, -1]), cfg.width, scope="a")
    lengths = slim.fully_connected(hidden, 10, tf.sigmoid, scope="b")
    return lengths, slim.fully_connected(y, 1, scope="b/Decoder/c") if is_train else None

def loss(lengths, output, x, y):
    return cfg.m_plus + tf.reduce_mean(lengths * output) / 100
"""
CRNN_MODEL = """
import tensorflow as tf

class CRNN:
    def __init__(self, batch_size, n_classes=37, with_spatial_transform=False):
        self.image = tf.placeholder("float", [batch_size, 32, 100, 1])
        self.label = tf.sparse_placeholder(tf.int32)
        self._infer = self._inference(batch_size, n_classes)
        self.loss = self._loss(batch_size)

    def _inference(self, batch_size, n_classes):
        frames = sum(1 for _ in xrange(21 / 2))
        columns = tf.reshape(tf.transpose(self.image, [2, 0, 1, 3]), [frames, batch_size, 320])
        return tf.layers.dense(tf.layers.batch_normalization(columns, name="bn3"), n_classes, name="mine")

    def _loss(self, batch_size):
        return tf.reduce_mean(tf.nn.ctc_loss(self.label, self._infer, [10] * batch_size))
"""
TRAIN = [SCRIPTS["captcha"], "--batch_size=4", "--num_gpus=2"]


def drop_in(name):
    return SCRIPTS["captcha"].parents[2] / name


@pytest.fixture
def edited_captcha():
    put("config.py", CONFIG)
    put("captcha_model.py", CAPTCHA_MODEL)
    random = np.random.RandomState(0)
    for number in range(9):
        image = png(random.randint(256, size=(6, 12, 1), dtype=np.uint8))
        for part in ("train", "valid", "test"):
            put(f"data/{part}_data/{number % 4}{number % 3}_{number}.png", image)
    assert "using the constants of config.py" in run(drop_in("data/captcha_records.py")).err
    assert not Path("it-ran").exists()


def test_the_users_net_trains_resumes_exactly_and_answers(edited_captcha):
    said = run(*TRAIN, "--max_steps=4", "--train_dir=whole").err
    assert "using the net and the loss of captcha_model.py" in said and "not used" in said and "training()" in said
    run(*TRAIN, "--max_steps=2")
    run(*TRAIN, "--max_steps=4")
    assert_same_run("whole", "captcha_train")
    weights = tensors("whole")
    assert 100 < losses("whole")[0][1][0] < 110 and weights["mine/weights"].shape == (72, 7)

    # The answers, worked out by hand. Nine images leave the last batch of four short.
    paths = sorted(Path("data/test_data").iterdir())
    pixels = np.array([tf.io.decode_png(path.read_bytes()).numpy().ravel() for path in paths]) / 255 - 0.5
    hidden = np.maximum(pixels @ weights["mine/weights"] + weights["mine/biases"], 0)
    classes = (hidden @ weights["top/weights"] + weights["top/biases"]).reshape(9, 2, 4).argmax(-1)
    expected = ["".join(map(str, row)) for row in classes]
    recognised = run(drop_in("models/captcha/captcha_recognize.py"), "--batch_size=4").out
    assert [line.split("'")[1] for line in recognised.splitlines() if "---->" in line] == expected

    run("export", "captcha", "out", "--model_code=.", "--batch_size=16")
    exported = tf.saved_model.load_v2("out")
    answers = exported.signatures["serving_default"](tf.constant([path.read_bytes() for path in paths]))
    assert [label.decode() for label in answers["label"].numpy()] == expected

    # A command runs only what is named, and does not put its own net in that one's place.
    Path("it-ran").unlink()
    assert "--model_code=." in refusal("predict", "captcha", paths[0])
    assert "--model_code=." in refusal("train", "captcha")
    assert "--model_code=." in run("inspect", "captcha_train").out
    assert "the net is edited" in run("inspect", ".").out
    assert not Path("it-ran").exists()


def test_the_users_net_is_validated_loaded_and_converted(edited_captcha):
    assert "validation after step 1: " in run(*TRAIN, "--max_steps=2", "--validate_every=2", "--keep_best").err
    with pytest.raises(lt.Failure, match="--model_code"):
        lt.load("captcha_train/best")
    expected = lt.load("captcha_train/best", model_code=".", batch_size=4).predict("data/test_data")

    exported = run("export", "captcha", "out.onnx", "--format=onnx", "--model_code=.", "--batch_size=4")
    assert "at most 4 images" in exported.out
    found = lt.load("out.onnx").predict("data/test_data")
    assert found["label"].tolist() == expected["label"].tolist() and len(found["label"]) == 9
    assert found["scores"] == pytest.approx(expected["scores"], abs=1e-4)
    one = lt.load("out.onnx").preprocess(found["file"][0])[None]
    (scores,) = onnxruntime.InferenceSession("out.onnx").run(["scores"], {"images": one})
    assert scores == pytest.approx(expected["scores"][:1], abs=1e-4)


def test_a_flag_overrides_a_constant_and_an_empty_value_turns_the_files_off(edited_captcha):
    write_tiny_captcha()
    alphabet = spec_of("captcha").settings_type().alphabet
    run(*TRAIN, *TINY_CAPTCHA, f"--alphabet={alphabet}", "--string_length=5", "--max_steps=1", "--train_dir=flags")
    assert tensors("flags")["top/weights"].shape == (7, 5 * 59)
    run(*TRAIN, *TINY_CAPTCHA, "--model_code=", "--max_steps=1")
    assert "conv1/weights" in tensors("captcha_train")


def test_a_run_of_the_first_release_keeps_its_settings(edited_captcha):
    write_tiny_captcha()
    assert "are ignored" in run("train", "captcha", *TINY_CAPTCHA, "--max_steps=1").err
    description = json.loads(Path("captcha_train/run.json").read_text())
    del description["flags"]["model_code"], description["flags"]["net_digest"]
    put("captcha_train/run.json", json.dumps(description))

    for steps in (2, 3):
        assert "keeps the built-in net and its recorded settings" in run(*TRAIN, f"--max_steps={steps}").err
    assert "total_sample_count: 40" in run(drop_in("models/captcha/captcha_eval.py")).out
    assert not Path("it-ran").exists()


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("config.py", "CLASSES_NUM = 9", "config.py: CLASSES_NUM is 9"),
        ("config.py", "CHARS_NUM = 'two'", "config.py: its value for --string_length must be of type int"),
        ("config.py", "IMAGE_HEIGHT = 0", "That value is from config.py"),
        ("captcha_model.py", "def loss(a, b):\n    return a.nonsense", "captcha_model.py, line 20: AttributeError"),
        ("captcha_model.py", "def (", "captcha_model.py cannot be read as Python"),
    ],
)
def test_a_fault_in_the_users_files_is_named(edited_captcha, file, edit, message):
    put(file, Path(file).read_text() + edit)
    assert message in refusal(*TRAIN, "--max_steps=1")


def test_another_projects_files_are_not_run():
    write_tiny_captcha()
    put("config.py", "# IMAGE_HEIGHT IMAGE_WIDTH CHAR_SETS CHARS_NUM\nraise SystemExit(9)")
    assert "config.py is ignored" in run(*TRAIN, *TINY_CAPTCHA, "--max_steps=1").err
    assert "has none of the files" in refusal("train", "captcha", "--model_code=.")


def test_capsnet_takes_its_flags_and_net_from_the_repositorys_root():
    pinned.write_examples("capsnet", 6)
    put("clone/config.py", CAPSNET_CONFIG)
    put("clone/dist_version/capsnet_slim.py", CAPSNET_MODEL)
    script = put("clone/dist_version/mine.py", SCRIPTS["capsnet"].read_bytes())
    run(script, "--max_steps=1")
    run(script, "--max_steps=2", "--m_plus=70")
    assert [[round(loss) for loss in towers] for _, towers in losses("logdir")] == [[50], [70]]
    assert "examples: 6" in run("evaluate", "capsnet", "--model_code=clone").out


@pytest.mark.slow
def test_the_crnn_takes_an_alphabet_and_a_net_in_python_2():
    put("dataset.py", "CHAR_SET = 'abAB-'\nclass Dataset:\n    def flip(self): pass")
    put("model.py", CRNN_MODEL)
    put("data/image/0.png", png(np.zeros([32, 100, 1], np.uint8)))
    put("words.txt", "0.png aB-\n0.png Ab\n" * 4)
    run("prepare", "crnn", "--annotations=words.txt", "--model_code=.")
    assert Path("data/lexicon.txt").read_text() == "aB-\nAb\n"

    flags = ["--batch_size=2", "--val_ratio=0.25", "--test_ratio=0.2", "--validate_every=1"]
    said = run(SCRIPTS["crnn"].with_name("train.py"), *flags, "--max_steps=1").err
    assert "read as Python 2" in said and "Test error" in said and "label: aB-" in said.replace("Ab", "aB-")
    assert "not the original's, and is not used: dataset.py" in said and "legacy-towers run" in said
    assert "examples: 1" in run("evaluate", "crnn", "--model_code=.", "--batch_size=2").out


def test_face_alignment_follows_the_constants():
    image = np.zeros([200, 200, 3], np.uint8)
    image[118:123, 98:103] = 255
    landmarks = np.array([[80, 80], [120, 80], [100, 100], [90, 120], [110, 120]], float)
    for alignment, mouth_row in [
        (Alignment(), 154),
        (Alignment(ec_mc_y=40, ec_y=50), 90),
        (Alignment(resize_mode=0, eye_dist=20), 90),
        (Alignment(ec_mc_y=40, crop_mode=4), 132),
    ]:
        rows, columns, _ = np.nonzero(align(image, landmarks, alignment))
        assert (rows.mean(), columns.mean()) == pytest.approx((mouth_row, 112), abs=1)

    put("trans_config.py", "class C:\n  def __init__(self):\n    self.ec_mc_y = 40\n    self.crop_size = 96\ncfg = C()")
    assert "crop_size is 96" in refusal(drop_in("data/make_tfrecords.py"))


def test_a_digest_is_of_the_syntax_alone():
    def digests(source):
        return outline(ast.parse(source), ["RATE"]).parts

    plain = digests("RATE = 1\ndef f(x, y=2):\n    return g(x[1:], 'a') / y\n")
    assert digests('RATE=.5 # new\r\n\r\ndef f(x,y=2):\r\n\t"""Doc."""\r\n\treturn (g(x[1:],u"a")/y)') == plain
    assert digests("RATE = 1\ndef f(x, y=2):\n    return g(x[:1], 'a') / y\n")["f"] != plain["f"]
    # The originals' digests were made once, so this one may not change with Python's version or ours.
    assert plain["f"] == "53ddc6edb1"


def test_digests_made_from_a_folder_tell_its_edits():
    put("published/config.py", CONFIG)
    put("published/captcha_model.py", CAPTCHA_MODEL)
    printed = run(ROOT / "tools/print_digests.py", "captcha", "published")
    assert "has no captcha_input.py" in printed.err

    class LookAlike(CaptchaOriginal):
        digests_file = put("digests.txt", printed.out)

    unedited = UserRepository(LookAlike(), [Path("published")])
    assert len(unedited.files) == 2 and not any(file.is_edited() for file in unedited.files)

    put("captcha_model.py", CAPTCHA_MODEL.replace("return None", "return 1"))
    code = UserRepository(LookAlike(), [Path()])
    assert not code.net_edits() and code.unused_edits() == {Path("captcha_model.py"): ["training"]}
    put("captcha_model.py", CAPTCHA_MODEL.replace("100 +", "10 +"))
    assert UserRepository(LookAlike(), [Path()]).net_edits() == {Path("captcha_model.py"): ["loss"]}
    assert "none of the files" in refusal(ROOT / "tools/print_digests.py", "face", "published")


def test_inspect_reads_a_clone_and_says_what_to_type():
    trainer = """
        import tensorflow as tf, no_such_package, helper
        net = 'vgg_19'
        INITIAL_LEARNING_RATE = 0.5
        def tower_loss(): print "hello"
        def cal_loss(): return tf.contrib.no_such_name
        if __name__ == '__main__': cal_loss()
    """
    put("multi_gpu_train.py", textwrap.dedent(trainer))
    put("tools/helper.py", "raise SystemExit(9)\nif __name__ == '__main__': pass")
    out = run("inspect", ".").out
    for expected in (
        "a copy of irmowan/Face-Recognition",
        "python multi_gpu_train_towers.py --net=vgg_19 --initial_learning_rate=0.5",
        "legacy-towers run --python2 multi_gpu_train.py",
        "legacy-towers run tools/helper.py",
        "multi_gpu_train.py, line 6: tf.contrib.no_such_name is not available",
        "the module no_such_package is missing",
    ):
        assert expected in out
    assert "module helper" not in out
