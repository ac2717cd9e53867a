"""Ops that were C++ in contrib, from ordinary ops. Each takes the arguments of the op's Python function in 1.15."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from .compiled import lacking

_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]], np.float32)


def gather_tree(
    step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any, name: str | None = None
) -> tf.Tensor:
    """Follows each beam back from its last step. The ids are [time, batch, beam]."""
    with tf.name_scope(name, "GatherTree"):
        step_ids = tf.convert_to_tensor(step_ids, tf.int32)
        steps, _, width = tf.unstack(tf.shape(step_ids), num=3)
        beams = tf.broadcast_to(tf.range(width), tf.shape(step_ids)[1:])

        # Past its example's last step, a beam is its own parent.
        has_run = tf.transpose(tf.sequence_mask(max_sequence_lengths, steps))[:, :, tf.newaxis]
        parents = tf.where_v2(has_run, parent_ids, beams)

        def step_back(children: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
            return tf.gather(parents, children, batch_dims=1)

        # Each step's parents are beams of the step before, so the last step needs one more row, and the first none.
        ancestors = tf.scan(step_back, tf.concat([parents, [beams]], axis=0), beams, reverse=True)[1:]
        ids = tf.gather(step_ids, ancestors, batch_dims=2)

        has_ended = tf.cumsum(tf.cast(tf.equal(ids, end_token), tf.int32)) > 0
        return tf.ensure_shape(tf.where_v2(has_run & ~has_ended, ids, end_token), step_ids.shape)


def adjust_hsv_in_yiq(images: Any, delta_h: Any, scale_s: Any, scale_v: Any, name: str | None = None) -> tf.Tensor:
    """Turns and scales the plane of colour, and then scales the whole."""
    with tf.name_scope(name, "AdjustHsvInYiq"):
        angle, saturation, value = (tf.cast(number, tf.float32) for number in (delta_h, scale_s, scale_v))
        cos = saturation * tf.cos(angle)
        sin = saturation * tf.sin(angle)
        change = value * tf.stack([[1.0, 0.0, 0.0], [0.0, cos, -sin], [0.0, sin, cos]])

        in_rgb = tf.matmul(np.linalg.inv(_RGB_TO_YIQ), change @ _RGB_TO_YIQ)
        return tf.einsum("...j,ij->...i", images, in_rgb)


def resampler(data: tf.Tensor, warp: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """Samples each image bilinearly at its points (x, y). What lies outside the image is zero."""
    with tf.name_scope(name, "Resampler"):
        size = tf.cast(tf.shape(data)[2:0:-1], warp.dtype)
        is_near = tf.reduce_all((warp > -1) & (warp < size), axis=-1, keepdims=True)

        # The border of zeros moves every pixel by one.
        padded = tf.pad(data, [[0, 0], [1, 1], [1, 1], [0, 0]])
        points = tf.where_v2(is_near, warp, -tf.ones_like(warp))
        corner = tf.cast(tf.floor(points), tf.int32)[..., ::-1] + 1
        across, down = tf.split(points - tf.floor(points), 2, axis=-1)

        def row(below: int) -> tf.Tensor:
            left, right = (tf.gather_nd(padded, corner + [below, beside], batch_dims=1) for beside in (0, 1))
            return left * (1 - across) + right * across

        samples = row(0) * (1 - down) + row(1) * down
        return tf.ensure_shape(samples, warp.shape[:-1].concatenate(data.shape[-1:]))


def sparse_feature_cross(
    indices: Any, values: Any, shapes: Any, dense: Any, hashed_output: bool, num_buckets: int, **options: Any
) -> Any:
    """Both versions of the op. Only the second has a `hash_key`, and it hashed as the core's op does."""
    if hashed_output and "hash_key" not in options:
        raise lacking("sparse_feature_cross without a hash_key")
    options = {"hash_key": 0, **options, "hashed_output": hashed_output, "num_buckets": num_buckets}
    return tf.raw_ops.SparseCross(indices=indices, values=values, shapes=shapes, dense_inputs=dense, **options)


def image_projective_transform_v2(images: Any, **options: Any) -> tf.Tensor:
    return tf.raw_ops.ImageProjectiveTransformV2(images=images, **options)
