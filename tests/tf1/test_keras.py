"""1.15's Keras beside tf-keras, and inside a TowerTrainer. The conformance suite compares it with 1.15."""

import lzma
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
from processes import ROOT, program, run
from pytest import approx
from samples import metrics, tensors

from legacy_towers import load
from legacy_towers.tf1.keras_checkpoints import renamed_since

RECORDED = ROOT / "tests/recorded/tf_keras"


def old_file(name, text):
    Path(name).write_text("import numpy as np, tensorflow as tf\nL = tf.keras.layers\n" + textwrap.dedent(text))
    return name


@pytest.fixture
def released_files():
    shutil.copytree(RECORDED, ".", dirs_exist_ok=True)
    for name in ("recurrent.py", "port.py"):
        Path(f"{name}.txt").rename(name)


def test_a_scripts_saver_opens_a_checkpoint_with_tf_keras_names(released_files):
    printed = run("run", "recurrent.py", "script/model", "next/model").out
    assert list(map(float, printed.split())) == approx(list(map(float, Path("script.txt").read_text().split())), 1e-4)
    assert "lstm/lstm_cell/kernel/Adam" in tensors("script/model") and "lstm/kernel/Adam" in tensors("next/model")


def test_the_trainer_resumes_a_run_with_tf_keras_names(released_files):
    run("port.py", 4)
    ours, theirs = tensors("run"), tensors("later/model.ckpt-3")
    renamed = renamed_since(theirs, ours)
    assert renamed["tower_0/lstm/lstm_cell/bias/Adam"] == "tower_0/lstm/bias/Adam"
    for name, value in theirs.items():
        assert ours[renamed.get(name, name)] == approx(value, abs=1e-4), name


@pytest.mark.parametrize(
    ("stored", "wanted", "is_renamed"),
    [
        ("net/net/gru_1/gru_cell/bias/Adam_1", "net/net/gru_1/bias/Adam_1", True),
        ("Adam/lstm/lstm_cell/kernel/m", "Adam/lstm/kernel/m", True),
        ("rnn_2/first/kernel", "rnn_2/kernel", True),
        ("rnn/minimal_cell/w", "rnn/w", True),
        ("vgg16/dense/kernel", "vg_g16/dense/kernel", True),
        ("net/dense/kernel", "net/kernel", False),
        ("lstm/kernel", "lstm/lstm_cell/kernel", False),
    ],
)
def test_only_tf_keras_names_are_renamed_and_only_where_needed(stored, wanted, is_renamed):
    assert renamed_since([stored], [wanted]) == ({stored: wanted} if is_renamed else {})
    assert renamed_since([stored, wanted], [wanted]) == renamed_since([stored], [stored, wanted]) == {}


def test_the_order_of_a_mixed_stack_is_not_guessed():
    stored = [f"rnn/stacked_rnn_cells/{cell}/kernel" for cell in ("gru_cell", "lstm_cell")]
    assert renamed_since(stored, ["rnn/kernel", "rnn/kernel_1"]) == {}


def test_names_that_only_tf_keras_has_still_work():
    script = """
    from tensorflow.keras.layers import GaussianDropout, Rescaling
    from tensorflow.keras.optimizers.legacy import SGD
    rows = np.ones((4, 3), "f")

    model = tf.keras.Sequential([Rescaling(2.0, input_shape=(3,)), L.Dense(1, "gelu", kernel_initializer="ones")])
    model.save("model.h5")
    assert np.allclose(tf.keras.models.load_model("model.h5").predict(rows), 6)

    inputs = tf.keras.Input((3,))
    model = tf.keras.Model(inputs, L.EinsumDense("ab,bc->ac", 1, kernel_initializer="ones")(inputs))
    model.compile(SGD(tf.keras.optimizers.schedules.CosineDecay(0.1, 9)), "huber")
    assert np.allclose([model.train_on_batch(rows, rows[:, 0]) for _ in range(2)], [1.5, 1.2])
    assert [weight.op.name for weight in model.weights] == ["einsum_dense/kernel"], model.weights
    assert not hasattr(L, "NoSuchLayer")
    np.testing.assert_raises(TypeError, L.Conv2D, 2, 1, groups=2)
    """
    run("run", old_file("old.py", script))


HANDED = """
def recurrent(cell):
    assert isinstance(cell, tf.nn.rnn_cell.RNNCell) and not isinstance(cell, (tf.nn.rnn_cell.GRUCell, L.LSTMCell))
    stack = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.DropoutWrapper(cell, state_keep_prob=1e-6)])
    _, (state,) = tf.nn.dynamic_rnn(stack, tf.ones([1, 2, 3]), dtype=tf.float32)
    assert isinstance(state, tf.nn.rnn_cell.LSTMStateTuple), state
    assert len(tf.nn.rnn_cell.MultiRNNCell([cell]).trainable_weights) == 2
    return state

def in_keras_layers(cell, layer):
    return L.Bidirectional(layer)(L.RNN(cell, return_sequences=True)(tf.ones([1, 2, 3])))

def losses_of_a_model(dense, dropout):
    model = tf.keras.Sequential([L.Dense(99, input_shape=(1,), kernel_initializer="ones"), dropout])
    model = tf.keras.Model(model.input, dense(model.output))
    model.compile("sgd", "mae")
    batch = np.ones((1, 1)), np.zeros((1, 1))
    return model.test_on_batch(*batch), model.train_on_batch(*batch), len(model.trainable_weights)
"""


def test_a_port_hands_its_own_cells_and_layers_to_old_code():
    old_file("old.py", HANDED)
    port = """
    sys.path.insert(0, ".")
    import keras  # first, since on TensorFlow 2.15 the last Keras to be imported takes over a hook that both use
    import tf_keras
    from tf_keras.api._v1.keras.__internal__.legacy import rnn_cell
    own = tf.keras.layers.Dense
    with lt.tf1_imports():
        import old
    import h5py, keras
    assert tf.keras.layers.Dense is own is not old.L.Dense and keras.__version__ != "2.2.4"
    with h5py.File("own.h5", "w") as file:
        file.attrs["name"] = b"text"
        assert file.attrs["name"] == "text"

    L = tf_keras.layers
    with tf.Graph().as_default(), tf.Session() as session:
        state = old.recurrent(rnn_cell.LSTMCell(2))
        assert old.in_keras_layers(L.GRUCell(2), L.LSTM(2)).shape == (1, 4)
        session.run(tf.global_variables_initializer())
        memory, output = session.run(state)
        assert memory.all() and not output.any()

        tested, trained, weights = old.losses_of_a_model(L.Dense(1, kernel_initializer="ones"), L.Dropout(0.5))
        assert (tested, weights) == (99, 4) and trained % 2 == 0, (tested, trained, weights)

    # The gradient of 1.15's own dropout is built after the Session has run.
    with tf.Graph().as_default(), tf.Session():
        assert old.losses_of_a_model(old.L.Dense(1, kernel_initializer="ones"), old.L.Dropout(0.5))[0] == 99
    """
    run(program(port))


EAGER = """
def fitted(rows):
    model = tf.keras.Sequential([L.Dense(1, use_bias=False, kernel_initializer="ones", input_shape=(1,))])
    model.compile(tf.keras.optimizers.SGD(0.25), "mse")
    losses = model.fit(rows, 0 * rows, epochs=2, verbose=0).history["loss"]
    model.save("exported", save_format="tf")
    return [*losses, tf.keras.models.load_model("exported").predict(rows).item()]

def predicted(file, rows):
    return tf.keras.models.load_model(file).predict(rows, verbose=0).item()
"""


def test_old_code_fits_and_loads_models_in_a_port_that_runs_eagerly():
    old_file("old.py", EAGER)
    port = """
    sys.path.insert(0, ".")
    import tf_keras
    with lt.tf1_imports():
        import old
    rows = np.ones((1, 1), "f")
    assert tf.executing_eagerly() and old.fitted(rows) == [1, 0.25, 0.25]

    model = tf_keras.Sequential([tf_keras.layers.Dense(1, kernel_initializer="ones", input_shape=(1,))])
    for file in ("tf_keras.h5", "tf_keras_saved_model"):
        model.save(file)
        assert old.predicted(file, rows) == 1
    """
    run(program(port))


PORT = """
sys.path.insert(0, ".")
import functools
with lt.tf1_imports():
    import keras_net
model = functools.cache(lambda graph: keras_net.build())

def loss(tower, batch):
    net = model(tf.get_default_graph())
    outputs = net(batch[0], training=True)
    for update in net.get_updates_for(batch[0]):
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
    penalty = sum(net.get_losses_for(None))
    return {"loss": tf.reduce_mean(outputs) + penalty, "penalty": penalty}

def trainer(folder, **options):
    return toy.trainer(loss, toy.adam, folder=folder, data=[keras_net.STEPS], **options)
"""


@pytest.fixture
def keras_net():
    shutil.copytree(ROOT / "tests/recorded/keras_towers", ".", dirs_exist_ok=True)
    Path("keras_net.py.txt").rename("keras_net.py")
    Path("old/model.ckpt-1.meta").write_bytes(lzma.decompress(Path("old/model.ckpt-1.meta.xz").read_bytes()))


def test_keras_layers_train_on_towers_and_resume_exactly(keras_net):
    training = """
trainer("whole", logical_devices=2).train(3)
trainer("parts").train(1)
print(tf.train.load_variable("parts", "tower_0/sequential/batch_normalization/moving_mean")[0])
trainer("parts").train(3)
trainer("replicated", variable_update="replicated", logical_devices=2).train(3)
"""
    printed = run(program(PORT + training)).out
    assert float(printed.split()[-1]) == approx(0.05) and metrics("whole")[0]["penalty"] == approx(1)

    whole, parts, replicated = (
        tensors(folder)["tower_0/sequential/lstm/kernel"] for folder in ("whole", "parts", "replicated")
    )
    assert parts.tolist() == whole.tolist() and replicated == approx(whole, 1e-4)


@pytest.mark.slow
def test_keras_layers_pass_the_check_against_their_old_graph(keras_net):
    report = run(program(PORT + "print(trainer('run').verify('old'))")).out
    assert report.startswith("SAME"), report


def test_keras_layers_are_exported_from_their_old_checkpoint(keras_net):
    describing = """
net = lambda steps: {"outputs": model(tf.get_default_graph())(steps, training=False)}
lt.run_script(lambda flags: None, inference=lambda flags: lt.Inference(net, input_spec=tf.TensorSpec([2, 1])))
"""
    run(program(PORT + describing), "export", "exported", "--checkpoint=old")
    steps = np.linspace(0, 1, 16, dtype="f").reshape(8, 2, 1)
    assert load("exported").predict(steps)["outputs"] == approx(np.load("old/predicted.npy"), abs=1e-6)
