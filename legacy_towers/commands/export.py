"""legacy-towers export: a checkpoint as a SavedModel."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

from .. import files
from ..console import say
from ..errors import Failure
from ..recipes.inference import Net
from ..recipes.loading import load_model
from ..recipes.settings import Weights
from .model_flags import parse
from .usage import take_model

_USAGE = """legacy-towers export {model} FOLDER [FLAGS]
The SavedModel takes image files' bytes as `images`."""


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("export", arguments)
    line = parse(kind, arguments, Weights, kind.settings_type, usage=_USAGE.format(model=kind.name), words=(1, 1))
    folder = files.local_path(line.words[0], "FOLDER")
    files.refuse_existing(folder)

    model = load_model(kind, line.values)
    net, session = model.open()
    try:
        with session, files.writing(folder), files.atomic_write(folder.resolve()) as temporary:
            _write_saved_model(net, session, temporary)
    except tf.errors.OpError as error:
        # TensorFlow's message is its temporary path, the system's words and the op, among others.
        cause = error.message.rpartition("; ")[2].splitlines()[0]
        raise Failure(f"could not write {folder}: {cause}.") from None
    say(f"wrote {folder}; its outputs are {', '.join(sorted(net.outputs))}")
    if model.recipe.has_fixed_batch:
        say(
            f"it takes at most {model.recipe.inference_batch} images at once, the batch size that its net was built for"
        )


def _write_saved_model(net: Net, session: tf.Session, folder: Path) -> None:
    folder.mkdir()
    with tempfile.TemporaryDirectory() as links, net.graph.as_default():
        # TensorFlow takes only UTF-8 paths, and some for patterns.
        link = Path(links, "model")
        link.symlink_to(folder)

        signature = tf.saved_model.predict_signature_def({"images": net.encoded}, net.outputs)
        builder = tf.saved_model.Builder(str(link))
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature}, clear_devices=True)
        builder.save()
