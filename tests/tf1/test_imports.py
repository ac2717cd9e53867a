"""`tf1_imports`, and reading old code without running it."""

from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from PIL import Image
from processes import run

from legacy_towers.tf1.libraries import images
from legacy_towers.tf1.names import views_for
from legacy_towers.tf1.python2.evidence import python2_evidence


def program(main, **modules):
    """Runs in a process of its own, because tensor shapes change for the whole process."""
    for name, text in modules.items():
        path = Path(name.replace("_in_", "/") + ".py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(dedent(text))

    start = "import sys\nsys.path.insert(0, '.')\nfrom legacy_towers.tf1.imports import load_file, tf1_imports\n"
    Path("main.py").write_text(start + dedent(main))
    return run("main.py").out


def test_old_modules_stay_old_and_everything_else_stays_new():
    main = """
        import os, numpy, tensorflow
        before = list(sys.meta_path), dict(os.environ)
        with tf1_imports():
            import model
        import modern

        assert model.lazily() == (True, True, True)
        assert not hasattr(modern.tf, "placeholder") and not hasattr(tensorflow, "contrib")
        assert not hasattr(numpy, "float") and tensorflow.executing_eagerly()
        assert before == (sys.meta_path, dict(os.environ))
    """
    model = """
        import numpy as np
        assert np.float is float and np.arange(1, dtype=np.uint8).tostring() == bytes(1)
        assert np.eye(2)[[[0, 1], [0, 0]]].tolist() == [1, 0] and np.eye(2)[[1, 0]].shape == (2, 2)

        def lazily():
            import importlib, helper
            from tensorflow.contrib.slim.python.slim.nets import vgg
            return hasattr(helper.tf, "contrib"), hasattr(importlib.import_module("other").tf, "contrib"), bool(vgg)
    """
    plain = "import tensorflow as tf"
    program(main, model=model, helper=plain, other=plain, modern=plain)


def test_old_code_runs_alike_on_every_python_and_numpy():
    model = r"""
        import configparser, inspect, io, random
        import numpy as np

        parser = configparser.SafeConfigParser()
        parser.readfp(io.StringIO("[net]\nwidth = 6"))
        half = parser.getint("net", "width") / 2
        print(random.randint(half, half), random.randrange(1.0), random.sample({"\d": 1}.keys(), 1)[0])
        print(inspect.getargspec(lambda x, rate=2, **rest: 0)[:], np.zeros(1, np.bool).dtype, np.trapz([1, 3]))
    """
    main = """
        import warnings
        warnings.simplefilter("error")
        with tf1_imports():
            import model
    """
    assert program(main, model=model) == "3 0 \\d\n(['x', 'rate'], None, 'rest', (2,)) bool 2.0\n"


def test_a_users_own_module_may_have_a_librarys_name():
    main = """
        for name in ("yaml", "tensorboard"):
            sys.modules.pop(name, None)
        with tf1_imports():
            import model
    """
    model = "import yaml, tensorboard\nfrom yaml import load\nprint(yaml.load(), load(), tensorboard.summary)"
    assert program(main, model=model, yaml="load = lambda: 1", tensorboard="summary = 2") == "1 1 2\n"


def test_an_old_model_trains_in_towers():
    main = """
        import numpy as np, tensorflow.compat.v1 as tf, legacy_towers as lt
        model = load_file("model.py", python2=True)
        inputs = lt.array_inputs(np.random.rand(8, 3, 2).astype("float32"), batch_size=2)
        trainer = lt.TowerTrainer(
            lambda tower, batch: model.loss(batch[0]), model.optimizer, inputs, train_dir="run", num_towers=2
        )
        trainer.train(3)
        print(*(name for name, _ in tf.train.list_variables("run")))
    """
    model = """
        import tensorflow as tf

        def loss(rows):
            from tensorflow.contrib import rnn, slim
            assert isinstance(rnn.GRUCell(1, bias_initializer="ones")._bias_initializer, tf.ones_initializer)
            outputs, _ = tf.nn.dynamic_rnn(rnn.LSTMBlockCell(rows.shape[1].value / 2), rows, dtype=tf.float32)
            return tf.nn.l2_loss(tf.layers.dense(slim.batch_norm(outputs), 1, name="top") - 1)

        def optimizer(step):
            return tf.contrib.opt.NadamOptimizer()
    """
    assert {"rnn/lstm_cell/kernel", "BatchNorm/moving_mean", "top/kernel/Adam"} <= set(
        program(main, model=model).split()
    )


def test_python2_packages_import_their_siblings_and_read_their_pickles():
    # What Python 2 wrote for {"data": "\xff"}.
    Path("batch").write_bytes(b"(dp1\nS'data'\np2\nS'\\xff'\ns.")
    main = """
        with tf1_imports(python2=True):
            import nets.model
    """
    model = """
        import sizes, numpy as np
        from six.moves import cPickle
        print sizes.HALF, ord(cPickle.load(open("batch", "rb"))["data"]), np.load("batch").keys()
    """
    modules = {"nets_in___init__": "", "nets_in_sizes": "HALF = 5 / 2", "nets_in_model": model}
    assert program(main, **modules) == "2 255 ['data']\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\nprint 'a'", (2, True)),
        ("try: pass\nexcept OSError, error: pass", (2, True)),
        ("import cPickle as pickle", (1, True)),
        ("for i in xrange(3): pass", (1, False)),
        ("sizes.iteritems()", (1, False)),
        ("from six.moves import xrange\nxrange(3)\nsix.iteritems(sizes)", None),
        ("try: import cPickle\nexcept ImportError: pass", None),
        ("if sys.version_info[0] == 2: text = unicode", None),
        ("print(1 / 2)", None),
        ("def broken(:", None),
    ],
)
def test_what_is_plainly_python2(source, expected):
    evidence = python2_evidence(source.encode())
    assert (evidence and (evidence.line, evidence.certain)) == expected


def test_every_name_in_the_tables_exists():
    for python2 in (False, True):
        views = views_for(python2)
        for module, entry in views.table.items():
            if module != "Tkinter":
                found = [getattr(views.module(module), name) for name in entry.names]
                assert None not in found, module


def test_scipy_images_stretch_floats_and_keep_bytes():
    images.imsave("grey.png", np.array([[0.25, 0.5], [0.75, 0.75]]))
    assert images.imread("grey.png").tolist() == [[0, 128], [255, 255]]

    pixels = np.random.default_rng(0).integers(50, 99, (6, 8, 3), np.uint8)
    expected = np.array(Image.fromarray(pixels).resize((4, 3), Image.Resampling.BILINEAR))
    for size in (50, 0.5, (3, 4)):
        np.testing.assert_array_equal(images.imresize(pixels, size), expected)


def test_old_layers_do_not_warn_that_they_are_deprecated():
    main = """
        import warnings
        with warnings.catch_warnings(record=True) as shown:
            warnings.simplefilter("always", UserWarning)
            with tf1_imports():
                import model
            model.build()
        print([str(warning.message) for warning in shown if warning.category is UserWarning])
    """
    model = """
        import warnings
        import tensorflow as tf

        def build():
            with tf.Graph().as_default():
                tf.nn.rnn_cell.LSTMCell(2)
                tf.layers.dense(tf.zeros([1, 1]), 2)
            warnings.warn("the model's own")
    """
    assert program(main, model=model).strip() == str(["the model's own"])


def test_old_code_sees_what_is_added_to_builtins_or_replaced_in_a_module():
    model = """
        import builtins as shared, gettext, random, sys, time
        from unittest import mock

        def uses():
            return _("text"), SIZE, eval("SIZE")

        def check():
            gettext.install("none")
            for size in (1, 2):
                setattr(shared, "SIZE", size)
                assert uses() == ("text", size, size)

            assert random.random() < 1 and time.time() > 7 and random.randint(1, 1) == 1
            with mock.patch("random.random", lambda: 5), mock.patch.object(time, "time", lambda: 7):
                assert (random.random(), time.time(), sys.modules["time"].time()) == (5, 7, 7)
            with mock.patch.object(random, "randint", max):
                assert random.randint(1, 9) == 9
            assert random.random() < 1 and time.time() > 7 and random.randint(1, 1.0) == 1
            print("checked")
    """
    assert program("load_file('model.py').check()", model=model) == "checked\n"
