"""`inspect` judges each entry point of old code by what it imports, and its commands work."""

import json
import os
import random
import subprocess
import sys
import textwrap
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from samples import put

from legacy_towers.commands import inspect

TF = "import tensorflow as tf\n"
LEAKED_REUSE = "for i in range(2): tf.get_variable_scope().reuse_variables()"
MAIN = "\nif __name__ == '__main__':\n    main()\n"


@pytest.fixture
def said(capsys):
    def said(files, status=0, path="."):
        for name, text in files.items():
            put(name, textwrap.dedent(text) if isinstance(text, str) else text)
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            inspect.run([path])
        out = capsys.readouterr().out
        assert exit.value.code == status, out
        return out

    return said


def about(out, entry):
    """The lines under an entry point's heading, with the heading."""
    _, heading, rest = f"\n{out}".partition(f"\n{entry}: a ")
    assert heading, out
    return rest[: rest.index("\n", rest.index("  to run it"))]


def command(out, entry):
    return about(out, entry).rpartition("  to run it")[2].partition(": ")[2].replace(":$PYTHONPATH", "")


def notebook(*cells, **metadata):
    cells = [{"cell_type": "code", "source": cell.splitlines(True), "metadata": {}} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "a b"}, *cells], "metadata": metadata})


def test_each_script_has_only_its_own_blockers_and_flags(said):
    out = said(
        {
            "train.py": f"import net\ndef main(): net.build(){MAIN}",
            "net.py": f"{TF}def build(): return tf.nn.relu(5 / 2)\nif __name__ == '__main__': import absent_too",
            "demo.py": "import net, absent_package\nprint(net)",
            "tools/lint.py": "print 'a side script'",
        }
    )
    assert command(out, "train.py") == "legacy-towers run train.py" and "absent" not in about(out, "train.py")
    assert "blocked by demo.py, line 1: the module absent_package is missing" in about(out, "demo.py")
    assert command(out, "tools/lint.py") == "legacy-towers run --python2 tools/lint.py"


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("tf.no_such(1)", "blocked by"),
        ("Net().build()", "blocked by"),
        ("tf.estimator.Estimator(model_fn=broken)", "blocked by"),
        ("try: broken()\n    except KeyboardInterrupt: pass", "blocked by"),
        ("try: tf.no_such\n    except AttributeError: raise SystemExit('upgrade')", "blocked by"),
        ("if len(sys.argv) > 1: broken()", "may stop at"),
        ("{'a': broken, 'b': print}[sys.argv[1]]()", "may stop at"),
        ("if sys.argv: return\n    broken()", "may stop at"),
        ("pass", "in code that seems unused,"),
    ],
)
def test_a_missing_name_blocks_only_where_it_surely_runs(said, body, verdict):
    script = f"""import sys\n{TF}def broken(): tf.no_such(1)
class Net:\n    def build(self): broken()
def main(_):\n    {body}
if __name__ == '__main__': tf.app.run()"""
    out = said({"a.py": script}, status=int(verdict == "blocked by"))
    assert f"  {verdict} a.py, line " in out and out.count("tf.no_such is not available") == 1


@pytest.mark.parametrize(
    "guarded",
    [
        "try: summary = tf.no_such\nexcept AttributeError: summary = tf.summary.scalar",
        "try: stack = tf.stack\nexcept: stack = tf.no_such",
        "try: import no_such\nexcept ImportError: no_such = None",
        "try: from tensorflow.contrib import no_such\nexcept ImportError: pass\nelse: no_such.thing()",
        "try: import fast\nexcept ImportError: pass",
        "if hasattr(tf, 'no_such'): tf.no_such()",
        "if tf.__version__ < '1': tf.mul(1, 2)",
        "tf.no_such = tf.stack\ntf.no_such([1])",
        "def f(tf): return tf.no_such\nf(1)",
    ],
)
def test_a_guarded_name_is_no_problem(said, guarded):
    out = said({"a.py": f"{TF}{guarded}\nprint(1)", "fast.py": "import no_such"})
    assert "no_such" not in out and command(out, "a.py") == "legacy-towers run a.py"


def test_names_are_followed_through_aliases_and_advice_is_never_another_function(said):
    script = f"""{TF}from tensorflow.contrib import slim, tensor_train
cells = tf.contrib.rnn
print(slim.conv2d, cells.NASCel, cells.LSTMCell.call, tf.nn.deconv2d, tf.nn.conv4d, tf.nn.leaky_relu6)
import numpy as np; np.no_such"""
    blockers = [line for line in said({"a.py": script}, 1).splitlines() if "blocked by" in line]
    assert len(blockers) == 6
    assert [line.rpartition(" is ")[2][:7] for line in blockers if "nearest" in line] == ["NASCell"]
    assert any("deconv2d" in line and "conv2d_transpose" in line for line in blockers)


@pytest.mark.parametrize(
    ("body", "flags", "note"),
    [
        ("print 1", "--python2 ", "a print statement"),
        ("import cPickle", "--python2 ", "it uses cPickle"),
        ("xrange(3)", "--python2 ", "it uses xrange"),
        ("from itertools import izip", "--python2 ", "it uses itertools.izip"),
        ("if tf: xrange(3)", "", "needs --python2 if that line is reached"),
        ("def unused(): xrange(3)", "", ""),
        ("import urllib.request; urllib.request.quote", "", ""),
        ("tf.concat(1, [tf.mul(1, 2), 3])", "--tensorflow=0.12 ", "it needs --tensorflow=0.12"),
        ("tf.summary.scalar('a', 1)\n    if tf: tf.histogram_summary('b', 1)", "", "may stop at"),
        ("try: import pandas\n    except ImportError: pass\n    tf.Graph().iteritems()", "", "if that line is reached"),
        (f"{LEAKED_REUSE}\n    tf.train.AdamOptimizer().minimize(1)", "--tensorflow=0.12 ", "of line 3 still holds"),
        (f"{LEAKED_REUSE}\n    tf.train.GradientDescentOptimizer(1).minimize(1)", "", ""),
        (f"with tf.variable_scope(''):\n      {LEAKED_REUSE}\n    tf.train.AdamOptimizer().minimize(1)", "", ""),
        ("tf.mul(1, 2), tf.train.ExponentialMovingAverage(0.9)", "--tensorflow=0.11 ", "if the old run used 0.12"),
        ("tf.mul(1, 2), tf.train.ExponentialMovingAverage(0.9), tf.global_variables()", "--tensorflow=0.12 ", ""),
        ("tf.nn.rnn_cell.MultiRNNCell([tf] * 2)", "", "share their weights unless you add --tensorflow=1.0"),
        ("tf.concat([1, 2], 0)\n    if tf: tf.mul(1, 2)", "", "may stop at"),
    ],
)
def test_a_flag_is_advised_only_where_the_imported_files_need_it(said, body, flags, note):
    out = said({"a.py": "import b\nb.main()", "b.py": f"{TF}def main():\n    {body}"})
    assert command(out, "a.py") == f"legacy-towers run {flags}a.py" and note in out and "blocked" not in out


@pytest.mark.parametrize(
    ("readme", "flags", "note"),
    [
        ("", "--tensorflow=0.12 ", ""),
        ("* TensorFlow r0.10", "--tensorflow=0.11 ", ""),
        ("TensorFlow 0.10 or newer", "--tensorflow=0.12 ", ""),
        ("pip install tensorflow-gpu==1.2.1", "", "If the old run used it, put --tensorflow=1.2 "),
    ],
)
def test_the_readme_settles_which_version_an_optional_line_shows(said, readme, flags, note):
    out = said({"a.py": f"{TF}def old(): tf.mul(1, 2)\nif tf: old()", "README.md": readme})
    assert command(out, "a.py") == f"legacy-towers run {flags}a.py" and note in out


def test_a_fallback_that_is_missing_too_blocks(said):
    script = "try: import absent_a\nexcept ImportError: import absent_b\nprint(1)"
    out = said({"a.py": script, "requirements.txt": "Absent-B==1.0\r\n"}, status=1)
    assert "a.py, line 2: the module absent_b is missing: pip install Absent-B\n" in out and "absent_a" not in out


def test_a_shell_script_is_blocked_if_each_of_its_branches_is(said):
    branches = "if [ $1 ]; then\n python a.py\nelse\n python {}\nfi"
    files = {"a.py": "import absent\nprint(1)", "b.py": "print(1)"}
    out = said({**files, "all.sh": branches.format("a.py -v"), "one.sh": branches.format("b.py")})
    assert "blocked by" in about(out, "all.sh") and "may stop at" in about(out, "one.sh")
    assert "blocked, of 4 entry points: a.py, all.sh\n" in out


def test_one_file_is_judged_with_its_imports_and_in_full(said):
    optional = "".join(f"if ids: import absent_{number}\n" for number in range(7))
    files = {"a.py": "import b\nprint(1)", "b.py": f"ids = dict(zip(set('ab'), range(2)))\n{optional}"}
    assert "absent_6" not in said(files)
    out = said({}, path="a.py")
    assert "absent_6" in out and "vocabulary file:\n    b.py, line 1" in out


def test_a_readme_that_passes_false_the_old_way_is_pointed_out(said):
    script = f"{TF}tf.app.flags.DEFINE_boolean('train', True, '')\ndef main(): pass{MAIN}"
    out = said({"main.py": script, "README.md": "$ python main.py \\\n  --train False"})
    assert "README.md passes `--train False`, which means true unless you add --tensorflow=1.4" in out


@pytest.mark.parametrize(
    ("body", "has_towers"),
    [
        ("for i in range(2):\n        with tf.device('/gpu:%d' % i): pass", True),
        ("for name in names:\n        device = choose(name)\n        with tf.device(device): pass", True),
        ("tf.contrib.estimator.replicate_model_fn(print)", True),
        ("for i in range(2):\n        with tf.name_scope('tower_%d' % i): build('gpu', i)", True),
        ("def tower(i): tf.device('/gpu:%d' % i)\n    losses = [tower(i) for i in range(2)]", True),
        ("for variable in variables:\n        with tf.device(variable.device): pass", False),
        ("for i in range(2):\n        with tf.device('/cpu:0'): pass", False),
        ("with tf.device('/gpu:%d' % FLAGS.gpu): 'the Eiffel tower'", False),
        ("def unused():\n        for i in range(2): tf.device('/gpu:%d' % i)", False),
    ],
)
def test_towers_are_found_in_what_a_script_calls(said, body, has_towers):
    out = said({"train.py": "from net import *\nbuild()", "net.py": f"{TF}def build():\n    {body}"})
    assert about(out, "train.py").startswith("script with towers" if has_towers else "script without towers")


def test_compiled_code_is_named(said):
    out = said(
        {
            "train.py": f"""{TF}import os, importlib, argparse, ctypes
ctypes.CDLL("libc.so.6"), ctypes.CDLL(os.path.join(HERE, "librender.so"))
from lib.nms import cpu_nms, built, old
from lib.cython_bbox import overlaps
from protos import config_pb2
parser = argparse.ArgumentParser()
parser.add_argument('--model', default='ops')
importlib.import_module(parser.parse_args().model)""",
            "ops.py": f"{TF}name = 'roi.so'\ntf.load_op_library(join(HERE, name))\ntf.load_op_library('a/stale.so')",
            "a/stale.so": "libtensorflow_framework.so.1",
            **dict.fromkeys(["lib/__init__.py", "lib/nms/cpu_nms.pyx", "lib/bbox.pyx", "protos/config.proto"], ""),
            "lib/nms/old.so": "initold",
            "render.cpp": "",
            f"lib/nms/built{EXTENSION_SUFFIXES[0]}": "PyInit_built",
        },
        status=1,
    )
    for expected in (
        "cpu_nms is a compiled extension, from Cython in lib/nms/cpu_nms.pyx. You need to build it yourself",
        "cython_bbox is a compiled extension, from Cython in lib/bbox.pyx",
        "lib/nms/old.so was built for another Python",
        "librender is a shared library, from C++ in render.cpp",
        "run protoc on protos/config.proto",
        "blocked by ops.py, line 3: load_op_library needs roi.so, a custom op that has not been built",
        "a/stale.so, a custom op that was not built for TensorFlow 2",
    ):
        assert expected in out
    assert about(out, "train.py").count("blocked by") == 7


@pytest.mark.parametrize(
    ("lines", "is_named"),
    [
        ("ids = {word: i for i, word in enumerate(set(words))}", True),
        ("words = list(set(words)); ids = dict(zip(words, range(len(words))))", True),
        ("pairs = sorted(counts.items(), key=lambda x: -x[1]); a, _ = zip(*pairs); dict(zip(a, range(9)))", True),
        ("for word, _ in Counter(words).most_common(9): ids[word] = len(ids)", True),
        ("for i, word in enumerate(counts.keys()): ids[word] = i + 1", True),
        ("words = list(set(words)); words.sort(); dict(zip(words, range(9)))", False),
        ("pairs = sorted(counts.items(), key=lambda x: (-x[1], x[0])); dict(zip(pairs, range(9)))", False),
        ("ids = {word: i for i, word in enumerate(sorted(set(words)))}", False),
        ("for i, word in enumerate(set(words)): print(i, word)", False),
    ],
)
def test_numbering_by_the_order_of_a_dict_or_set_is_named(said, lines, is_named):
    out = said({"vocabulary.py": f"print(1)\n{lines}"})
    assert ("needs the old vocabulary file:\n    vocabulary.py, line 2\n" in out) == is_named


STARTS = {
    "my repo/pkg/__init__.py": "",
    "my repo/pkg/sizes.py": "HALF = 5 / 2",
    "my repo/pkg/relative.py": "from . import sizes\nprint(sizes.HALF)",
    "my repo/pkg/bin/absolute.py": "import pkg.sizes\nprint(pkg.sizes.HALF)",
    "my repo/tools/beside.py": "",
    "my repo/tools/both.py": "import beside, pkg.sizes\nprint(pkg.sizes.HALF)",
    "my repo/tools/up.py": "import sys\nsys.path.append('..')\nimport pkg.sizes\nprint(pkg.sizes.HALF)",
    "my repo/tools/own.py": """
        import os.path as p, sys
        def add(path): sys.path.insert(0, path)
        add(p.join(p.dirname(__file__), '..', 'pkg'))
        import sizes
        print(sizes.HALF)""",
    "my repo/json/half.py": "import pkg.sizes\nprint(pkg.sizes.HALF)",
    "my repo/reads.py": "print(open('data/half.txt').read())",
    "my repo/data/half.txt": "2.5",
    "my repo/old.py": "print 5 / 2 + .5",
    "my repo/scripts/go.sh": "name=old  # a comment\nCUDA_VISIBLE_DEVICES=0 python -u \\\n  ${name}.py | cat\n",
}
COMMANDS = {
    "pkg/relative.py": "cd 'my repo' && legacy-towers run -m pkg.relative",
    "pkg/bin/absolute.py": "cd 'my repo' && legacy-towers run -m pkg.bin.absolute",
    "tools/both.py": "PYTHONPATH='my repo' legacy-towers run 'my repo/tools/both.py'",
    "tools/up.py": "cd 'my repo/tools' && legacy-towers run up.py",
    "tools/own.py": "legacy-towers run 'my repo/tools/own.py'",
    "json/half.py": "PYTHONPATH='my repo' legacy-towers run 'my repo/json/half.py'",
    "reads.py": "cd 'my repo' && legacy-towers run reads.py",
    "scripts/go.sh": "cd 'my repo' && legacy-towers run --python2 scripts/go.sh",
}


def test_the_command_has_the_folder_the_path_and_the_module_that_it_needs(said):
    out = said(STARTS, path="my repo")
    assert {entry: command(out, f"my repo/{entry}") for entry in COMMANDS} == COMMANDS
    assert command(said({}, path="my repo/pkg/relative.py"), "my repo/pkg/relative.py") == COMMANDS["pkg/relative.py"]


@pytest.mark.slow
@pytest.mark.parametrize("entry", COMMANDS)
def test_the_command_works(said, entry):
    line = about(said(STARTS, path="my repo"), f"my repo/{entry}").rpartition("as it is: ")[2]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(line, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert result.stdout == "2.5\n", result.stderr


def test_an_installed_tensorflow_1_package_is_marked_and_never_imported(said, monkeypatch):
    put("env/site-packages/old_layers/__init__.py", f"{TF}open('it-ran', 'w')\ntf.placeholder")
    put("env/site-packages/new_layers.py", "import tensorflow.compat.v1 as tf\ntf.placeholder")
    monkeypatch.syspath_prepend(Path("env/site-packages").absolute())
    out = said({"a.py": "import old_layers, new_layers\nopen('it-ran', 'w')"})
    assert command(out, "a.py") == "legacy-towers run --old_packages=old_layers a.py"
    assert not Path("it-ran").exists()


def test_notebooks_shell_scripts_and_tests_are_entry_points(said):
    out = said(
        {
            "a.ipynb": notebook("%matplotlib inline\n!pip install x\nx = (5\n  )", "%%bash\nls -l", f"{TF}tf.no_such"),
            "old.ipynb": notebook("print(5 / 2)", kernelspec={"name": "python2"}),
            "all.sh": 'cd "$(dirname "$0")"/src\necho python no.py\nbash inner.sh',
            "src/inner.sh": "python2 -m train",
            "src/train.py": "import absent_package\nprint 1",
            "download.sh": "wget a",
            "test_net.py": "def test_net(): pass\ntest_net()",
            "test_a.py": "def test_it(): assert 1",
        }
    )
    assert "blocked by a.ipynb, cell 3, line 2: tf.no_such" in about(out, "a.ipynb")
    assert command(out, "old.ipynb") == "legacy-towers run --python2 old.ipynb"
    assert "it starts src/train.py\n  blocked by src/train.py, line 1" in about(out, "all.sh")
    assert command(out, "all.sh") == "legacy-towers run all.sh" and "download.sh" not in out
    assert command(out, "test_a.py") == "legacy-towers run -m pytest test_a.py"
    assert about(out, "test_net.py").startswith("script") and "pytest" not in about(out, "test_net.py")


def test_a_broken_file_blocks_only_the_scripts_that_import_it(said):
    files = {"a.py": "import b\nprint(1)", "b.py": "def broken(:", "c.ipynb": "{", "d.py": b"\xff\0"}
    assert "blocked by a.py, line 1: b.py cannot be read as Python" in said(files, status=1)
    saved_on_windows = b"\xef\xbb\xbfimport tensorflow as tf\r\nprint(tf.nn.relu)\r\n"
    assert command(said({"e.py": saved_on_windows}), "e.py") == "legacy-towers run e.py"


def test_no_shell_script_or_notebook_cell_makes_it_fail(said):
    pieces = [*"'\"\\$(){};&|#=\n\n\0%!? ", "python ", "-m ", "cd ", "a.py", "a", "..", "/", "x=", "$x", "0.sh", "if "]
    rng = random.Random(0)
    texts = ["".join(rng.choices(pieces, k=40)) for _ in range(90)]
    files = {f"{number}.sh": text.encode() for number, text in enumerate(texts)}
    files |= {f"{number}.ipynb": notebook(text) for number, text in enumerate(texts)}
    assert command(said({**files, "a.py": "print(1)"}), "a.py") == "legacy-towers run a.py"
