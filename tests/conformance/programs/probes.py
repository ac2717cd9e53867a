"""What a conformance program reports with. It runs as old code, on Python 2.7 too."""

import json
import os
import sys
import traceback
import zlib

RECORDING = "PROBES_RECORDING" in os.environ
_PROGRAM = os.path.abspath(sys.argv[0])


def probe(function=None, name=None, differs=None, tolerance=1e-4):
    """Calls a function now, and reports what it returns. Also a decorator, with or without options.

    `differs` marks a known difference, by quoting some words of its row in docs/compatibility.md.
    """
    if function is None:
        return lambda function: probe(function, name, differs, tolerance)

    report = {"name": name or function.__name__, "differs": differs, "tolerance": tolerance}
    if os.environ.get("PROBES_ONLY", "") in report["name"]:
        try:
            report["value"] = plain(function())
        except Exception:
            report["crash"] = traceback.format_exc()
        with open(os.environ["PROBES_REPORT"], "a") as file:
            file.write(json.dumps(report) + "\n")
    return function


def graph_probe(build=None, name=None, **options):
    """A probe that is called in a new graph, with a default session."""
    if build is None:
        return lambda build: graph_probe(build, name, **options)

    def in_a_graph():
        import tensorflow as tf

        with tf.Graph().as_default(), tf.Session():
            return build()

    probe(in_a_graph, name or build.__name__, **options)
    return build


def model_probe(build=None, name=None, **options):
    """A probe that returns tensors, or a training op, to be measured."""
    if build is None:
        return lambda build: model_probe(build, name, **options)

    graph_probe(lambda: measure(build()), name or build.__name__, **options)
    return build


def measure(results):
    """The variables, the results and their gradients from fixed weights, and the variables after their updates."""
    import numpy as np
    import tensorflow as tf
    from tensorflow.python.util import nest

    session = tf.get_default_session()
    variables, trainable = tf.global_variables(), tf.trainable_variables()
    record = {"variables": [[v.op.name, v.get_shape().as_list(), v in trainable] for v in variables]}

    if isinstance(results, tf.Operation):
        fetches, updates = {}, [results] * 4
    else:
        results = [result for result in nest.flatten(results) if result is not None]
        floats = [result for result in results if not isinstance(result, tf.SparseTensor) and result.dtype.is_floating]
        total = sum(tf.reduce_sum(tf.sin(tf.cast(result, tf.float32) + 1)) for result in floats)
        gradients = tf.gradients(total, trainable) if trainable and floats else []
        dense = [tf.convert_to_tensor(gradient) for gradient in gradients if gradient is not None]
        penalties = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
        fetches = {"values": results, "gradients": dense, "penalties": penalties}
        updates = [tf.get_collection(tf.GraphKeys.UPDATE_OPS)]

    tables = tf.get_collection(tf.GraphKeys.TABLE_INITIALIZERS)
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer(), tables])
    once = session.run(trainable)
    session.run([v.initializer for v in trainable])
    starts = [np.unique(pair) for pair in zip(once, session.run(trainable))]
    record["constant starts"] = [start[0].item() if len(start) == 1 else None for start in starts]
    weights = {v.initializer.inputs[1]: numbers(v.op.name, *v.get_shape().as_list()) for v in trainable}
    session.run([v.initializer for v in trainable], weights)

    record.update(session.run(fetches))
    record["gradients"] = [digest(gradient) for gradient in record.get("gradients", [])]
    for update in updates:
        session.run(update)
    record["afterwards"] = [digest(value) for value in session.run(variables)]
    return record


def digest(array):
    """Two numbers that stand for a large array: its norm, and a mean that depends on the order."""
    import numpy as np

    flat = np.ravel(array).astype(np.float64)
    return [float(np.linalg.norm(flat)), float(flat.dot(np.cos(np.arange(flat.size))) / max(flat.size, 1))]


def numbers(name, *shape):
    """Values from -1 to 1 that depend only on the name and the shape."""
    import numpy as np

    seed = zlib.crc32(name.encode("ascii")) & 0xFFFFFFFF
    return np.asarray(np.random.RandomState(seed).uniform(-1, 1, shape), np.float32)


def given(*shape):
    import tensorflow as tf

    return tf.constant(numbers("input", *shape))


def raised(function, *arguments, **options):
    """The name of the exception that a call raises, or None."""
    try:
        function(*arguments, **options)
    except Exception as error:
        return type(error).__name__


def kept(name):
    """The path of a file that is kept with the records, such as a checkpoint. Write it only while RECORDING."""
    return os.path.join(os.path.dirname(os.path.dirname(_PROGRAM)), "recorded", name)


def plain(value):
    """A value as JSON can hold it. An array keeps its type and shape, and Python 3's bytes stay apart from text."""
    if isinstance(value, bytes):
        text = value.decode("latin-1")
        return text if _PROGRAM.endswith(".py2.txt") else {"bytes": text}
    if isinstance(value, type(b"".decode("ascii"))):
        return value
    if hasattr(value, "dtype") and hasattr(value, "ravel"):
        return {value.dtype.name + str([int(size) for size in value.shape]): plain(value.ravel().tolist())}
    if isinstance(value, dict):
        return {str(key): plain(value[key]) for key in value}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float("%.7g" % value)
    json.dumps(value)
    return value
