"""`legacy-towers run`, on small old-style scripts."""

import re
import signal
from pathlib import Path
from textwrap import dedent

from processes import Process, refusal, run


def script(text, name="old.py"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(text).lstrip("\n"))
    return name


def test_python2_string_file_gives_back_the_text_that_was_written_however_it_is_read():
    old = script("""
        import StringIO
        text = StringIO.StringIO()
        text.write("cat\\n")
        text.writelines(["dog\\n", "owl"])
        for read in (list, lambda file: file.readlines(), lambda file: file.read().splitlines(True)):
            text.seek(0)
            print read(text) == ["cat\\n", "dog\\n", "owl"]
    """)
    assert run("run", "--python2", old).out == "True\n" * 3


def test_python2_division_of_arrays_tensors_and_in_dataset_functions():
    old = script("""
        import numpy as np, tensorflow as tf
        values = np.array([[7, 9]])
        values[:, 1:] /= 2
        halves = tf.data.Dataset.range(5, 6).map(lambda number: number / 2 + 1 / 2)
        tensors = [halves.make_one_shot_iterator().get_next(), 7 / tf.constant(2), tf.constant(7.0) / 2]
        print (values / 2).tolist(), tf.zeros([5]).shape[0] / 2, map(float, tf.Session().run(tensors))
    """)
    assert run("run", "--python2", old).out == "[[3, 2]] 2 [2.0, 3.0, 3.5]\n"


def test_the_script_gets_its_arguments_any_device_and_its_exit_status():
    old = script("""
        import sys, tensorflow as tf
        with tf.device("/gpu:7"):
            two = tf.reduce_sum(tf.get_variable("ones", [4 / 2], tf.int32, tf.ones_initializer()))
        with tf.train.MonitoredSession() as session:
            print(__name__, sys.argv[1:], session.run(two), tf.executing_eagerly())
        sys.exit(7)
    """)
    process = run("run", old, "--help", "--python2", status=7)
    assert process.out == "__main__ ['--help', '--python2'] 2 False\n"


def test_a_seeded_script_starts_from_the_same_weights():
    old = script("""
        import tensorflow as tf
        tf.set_random_seed(1)
        outputs, _ = tf.nn.dynamic_rnn(tf.contrib.rnn.GRUCell(2, input_size=2), tf.ones([1, 2, 2]), dtype=tf.float32)
        outputs = tf.layers.dense(outputs, 2)
        with tf.train.MonitoredSession() as session:
            print(session.run(outputs))
    """)
    assert run("run", old).out == run("run", old).out


def test_flags_keep_the_freedoms_of_early_versions():
    old = script("""
        import tensorflow as tf
        flags = tf.app.flags
        flags.DEFINE_string("log_dir", "logs", "absl has one too")
        flags.DEFINE_integer("steps", 1e3, "")
        flags.FLAGS._parse_flags()
        flags.DEFINE_integer("late", 1, "")
        flags.FLAGS.mine = [1]
        FLAGS = flags.FLAGS
        print(FLAGS.log_dir, FLAGS.steps, FLAGS.late, FLAGS.mine, "steps" in FLAGS.__flags)
    """)
    assert run("run", old, "--log_dir=here", "--late", "5").out == "here 1000.0 5 [1] True\n"


def test_a_signal_ends_the_script():
    process = Process("run", script("import time; print('up', flush=True); time.sleep(600)"))
    assert process.wait_until(lambda: "up" in process.out)
    process.signal(signal.SIGTERM)
    process.wait(-signal.SIGTERM)


def test_a_traceback_has_the_owners_lines_only():
    script("def area((width, height)):\n    print width\n    open('absent')\n", "shapes.py")
    process = Process("run", "--python2", script("import shapes\nshapes.area((1, 2))\n"))
    process.wait_until(lambda: False)

    assert process.status == 1
    assert 'old.py", line 2' in process.err
    assert 'shapes.py", line 3' in process.err
    assert "imports.py" not in process.err
    assert not Path("__pycache__").exists()


def test_refusals_name_the_cause():
    assert "old.py, line 2: this is Python 2" in refusal("run", script("x = 1\nprint x\n"), status=2)
    assert "does not exist" in refusal("run", "absent.py")
    assert "a script is needed" in refusal("run", "--python2", status=2)

    message = refusal("run", script("import tensorflow as tf\ntf.contrib.rnn.NASCel(3)\n"))
    assert "old.py, line 2: tf.contrib.rnn.NASCel is not available" in message
    assert "nearest name is NASCell" in message


def test_a_scripts_own_log_lines_and_warnings_are_shown_whatever_they_say():
    script("import warnings\nwarnings.warn('mine 5 is deprecated')", "tensorflow_helpers.py")
    old = script("""
        import logging, warnings, tensorflow as tf, tensorflow_helpers
        tf.logging.warning("mine 1 is deprecated")
        tf.logging.log_first_n(tf.logging.ERROR, "Instructions for mine 2", 1)
        logging.getLogger("tensorflow").warning("mine 3 is deprecated")
        warnings.warn("`tf.contrib` in mine 4 is deprecated")
        tf.nn.rnn_cell.BasicLSTMCell(1)
        total = tf.Print(tf.layers.dense(tf.to_float([[1]]), 1), [], "mine 6")
        tf.train.MonitoredSession().run(total)
    """)
    said = run("run", old).err
    assert [number for number in range(1, 7) if f"mine {number}" not in said] == []
    assert [line for line in said.splitlines() if "deprecated" in line and "mine" not in line] == []


def test_python2_leaves_the_attributes_of_a_scripts_own_classes_alone():
    old = script("""
        class Config(dict):
            def __init__(self, **entries):
                dict.__init__(self, entries)
                self.__dict__ = self

        class Stop(Exception):
            @property
            def message(self):
                print "asked"
                return "mine"

        config = Config(values=[0.1, 0.01])
        print config.values, config.keys()
        print Stop().message
    """)
    assert run("run", "--python2", old).out == "[0.1, 0.01] ['values']\nasked\nmine\n"


def test_a_queue_on_an_absent_gpu_is_filled_from_the_cpu():
    old = script("""
        import tensorflow as tf
        with tf.device("/gpu:5"):
            queue = tf.FIFOQueue(1, tf.int32)
        with tf.device("/cpu:0"):
            fill = queue.enqueue(3)
        with tf.device("/gpu:1"), tf.device("/cpu"):
            take = queue.dequeue()
        with tf.Session() as session:
            session.run(fill)
            print(session.run(take))
    """)
    assert run("run", old).out == "3\n"


def test_absent_gpus_are_noted_again_only_for_a_larger_number():
    old = script("""
        import tensorflow as tf
        for index in (9, 8, 9, 11):
            with tf.Graph().as_default(), tf.device("/gpu:%d" % index):
                tf.Session().run(tf.constant(1) + 1)
    """)
    assert re.findall(r"the script asks for (\d+) GPUs", run("run", old).err) == ["10", "12"]


def test_scipys_imshow_hands_a_stretched_image_to_the_viewer():
    Path("show.py").write_text(
        "from PIL import ImageShow\n"
        "from scipy.misc import imshow\n"
        "class Printer(ImageShow.Viewer):\n"
        "    def show(self, image, **options):\n"
        "        print(list(image.tobytes()))\n"
        "        return True\n"
        "ImageShow.register(Printer, 0)\n"
        "imshow([[0.0, 0.2], [1.0, 0.0]])\n"
    )
    assert run("run", "show.py").out == "[0, 51, 255, 0]\n"
