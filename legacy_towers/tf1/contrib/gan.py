"""The training loop of `tf.contrib.gan`, for scripts that build their own nets and losses."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tf_slim.training import training

__all__ = ["GANTrainOps", "GANTrainSteps", "RunTrainOpsHook", "gan_train", "get_sequential_train_hooks"]


class GANTrainOps(NamedTuple):
    generator_train_op: Any
    discriminator_train_op: Any
    global_step_inc_op: Any
    train_hooks: Sequence[Any] = ()


class GANTrainSteps(NamedTuple):
    generator_train_steps: int
    discriminator_train_steps: int


_ONE_EACH = GANTrainSteps(1, 1)


class RunTrainOpsHook(tf.train.SessionRunHook):
    def __init__(self, train_ops: Any, train_steps: int) -> None:
        self._train_ops = train_ops
        self._train_steps = train_steps

    def before_run(self, run_context: Any) -> None:
        for _ in range(self._train_steps):
            run_context.session.run(self._train_ops)


def get_sequential_train_hooks(train_steps: GANTrainSteps = _ONE_EACH) -> Callable[[GANTrainOps], list[Any]]:
    """In each step the generator trains first, and then the discriminator."""

    def get_hooks(train_ops: GANTrainOps) -> list[Any]:
        generator = RunTrainOpsHook(train_ops.generator_train_op, train_steps.generator_train_steps)
        discriminator = RunTrainOpsHook(train_ops.discriminator_train_op, train_steps.discriminator_train_steps)
        return [generator, discriminator, *train_ops.train_hooks]

    return get_hooks


def gan_train(
    train_ops: GANTrainOps,
    logdir: str,
    get_hooks_fn: Any = None,
    master: str = "",
    is_chief: bool = True,
    scaffold: Any = None,
    hooks: Sequence[Any] | None = None,
    chief_only_hooks: Sequence[Any] | None = None,
    save_checkpoint_secs: int = 600,
    save_summaries_steps: int = 100,
    config: Any = None,
) -> Any:
    get_hooks = get_hooks_fn or get_sequential_train_hooks()
    return training.train(
        train_ops.global_step_inc_op,
        logdir,
        master=master,
        is_chief=is_chief,
        scaffold=scaffold,
        hooks=[*(hooks or ()), *get_hooks(train_ops)],
        chief_only_hooks=chief_only_hooks,
        save_checkpoint_secs=save_checkpoint_secs,
        save_summaries_steps=save_summaries_steps,
        config=config,
    )


def image_grid(
    input_tensor: Any, grid_shape: Sequence[int], image_shape: Sequence[int] = (32, 32), num_channels: int = 3
) -> Any:
    """Lays a batch out as one image, row by row."""
    rows, columns = grid_shape
    height, width = image_shape
    grid = tf.reshape(input_tensor, [rows, columns, height, width, num_channels])
    return tf.reshape(tf.transpose(grid, [0, 2, 1, 3, 4]), [1, rows * height, columns * width, num_channels])
