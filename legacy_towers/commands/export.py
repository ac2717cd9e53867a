from collections.abc import Sequence
from pathlib import Path

import tensorflow.compat.v1 as tf

from .. import files
from ..console import say
from ..errors import Failure
from ..recipes.base import Weights
from ..recipes.inference import Model
from . import take_model
from .command_line import CommandLine


def run(arguments: Sequence[str]) -> None:
    kind, arguments = take_model("export", arguments)
    usage = f"legacy-towers export {kind.name} FOLDER [FLAGS]\nThe SavedModel takes image files' bytes as `images`."
    line = CommandLine(arguments, Weights, kind.settings_type, usage=usage, words=(1, 1))
    folder = Path(line.words[0])
    files.refuse_existing(folder)
    net, session = Model.load(kind, line).open()
    try:
        with files.atomic_write(folder.resolve()) as temporary, net.graph.as_default(), session:
            signature = tf.saved_model.predict_signature_def({"images": net.encoded}, net.outputs)
            builder = tf.saved_model.Builder(str(temporary))
            builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature}, clear_devices=True)
            builder.save()
    except tf.errors.OpError as error:
        raise Failure(f"could not write {folder}: {error.message.splitlines()[-1]}") from None
    say(f"wrote {folder}; its outputs are {', '.join(sorted(net.outputs))}")
