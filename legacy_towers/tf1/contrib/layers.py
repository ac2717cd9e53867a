"""The embedding functions of `tf.contrib.layers`, which tf-slim left out."""

from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim as slim

__all__ = ["embed_sequence", "embedding_lookup_unique", "safe_embedding_lookup_sparse"]


def embedding_lookup_unique(params: Any, ids: Any, partition_strategy: str = "mod", name: str | None = None) -> Any:
    with tf.name_scope(name, "EmbeddingLookupUnique"):
        ids = tf.convert_to_tensor(ids)
        unique, places = tf.unique(tf.reshape(ids, [-1]))
        rows = tf.nn.embedding_lookup(params, unique, partition_strategy)

        embedded = tf.gather(rows, tf.reshape(places, tf.shape(ids)))
        embedded.set_shape(ids.shape.concatenate(rows.shape[1:]))
        return embedded


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Any:
    if not reuse and not (vocab_size and embed_dim):
        raise ValueError("embed_sequence needs vocab_size and embed_dim, unless it reuses its variable.")

    shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
    with tf.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = slim.model_variable(
            "embeddings", shape, initializer=initializer, regularizer=regularizer, trainable=trainable
        )
        return embedding_lookup_unique(table, ids) if unique else tf.nn.embedding_lookup(table, ids)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = None,
    *arguments: Any,
    **options: Any,
) -> Any:
    combiner = combiner or "mean"
    return tf.nn.safe_embedding_lookup_sparse(
        embedding_weights, sparse_ids, sparse_weights, combiner, *arguments, **options
    )
