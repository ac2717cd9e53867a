"""Lets a script's own Saver read a checkpoint in which some variables have the names of another version."""

from collections.abc import Callable, Collection

import tensorflow.compat.v1 as tf

from .._tf import patches
from ..graph.walk import walk
from . import keras_checkpoints, rnn_checkpoints


def renamed_since(stored: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For each stored name that nothing wants, the wanted name that it stands for and that is not stored itself."""
    from_tf_keras = keras_checkpoints.renamed_since(stored, wanted)
    from_versions = rnn_checkpoints.renamed_between_versions(stored, wanted)
    return from_tf_keras | {name: now for name, now in from_versions.items() if now not in from_tf_keras.values()}


def let_savers_read_other_names() -> None:
    patches.SAVER_RESTORE.apply(_trying_other_names)


def _trying_other_names(restore: Callable[..., None]) -> Callable[..., None]:
    def restore_either(saver: tf.train.Saver, sess: tf.Session, save_path: str) -> None:
        try:
            restore(saver, sess, save_path)
        except tf.errors.NotFoundError as error:
            feeds = _stored_names(saver, sess, save_path, error) if sess else {}
            if not feeds:
                raise
            sess.run(saver.saver_def.restore_op_name, {saver.saver_def.filename_tensor_name: save_path, **feeds})

    return restore_either


def _stored_names(saver: tf.train.Saver, session: tf.Session, path: str, error: tf.OpError) -> dict[str, list[str]]:
    """What to feed for the saver's lists of names. Empty if other names explain nothing."""
    last = session.graph.as_graph_element(saver.saver_def.restore_op_name)
    ops = walk([last], lambda op: [*op.control_inputs, *(tensor.op for tensor in op.inputs)])
    lists = [op.inputs[1] for op in ops if op.type == "RestoreV2"]
    wanted = {names.name: [name.decode() for name in tf.make_ndarray(names.op.get_attr("value"))] for names in lists}
    all_wanted = {name for names in wanted.values() for name in names}

    stored = {name for name, _ in tf.train.list_variables(path)}
    then = {now: name for name, now in renamed_since(stored, all_wanted).items()}
    if advice := rnn_checkpoints.unmatched_advice(stored - all_wanted, all_wanted - stored - then.keys()):
        raise tf.errors.NotFoundError(error.node_def, None, f"{error.message}\n\n{advice}") from None
    if not then:
        return {}

    in_graph = [variable.op.name for variable in session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)]
    rnn_checkpoints.check_no_layer_is_lost(stored, in_graph)
    return {tensor: [then.get(name, name) for name in names] for tensor, names in wanted.items()}
