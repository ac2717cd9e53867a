"""What the settings of `run` mean for each Session that the program opens."""

from functools import cache

import tensorflow.compat.v1 as tf

from .._tf.rewritten_sessions import Rewrite
from ..console import warn
from ..cpu import kernels
from ..tf1.devices import place_every_session
from ..towers.mixed_precision import MixedPrecision, note_slow_hardware
from .settings import RunSettings


def set_up_sessions(settings: RunSettings) -> None:
    """The hardware is judged only when a Session opens, since the program may hide GPUs before that."""

    def prepare(config: tf.ConfigProto, on_gpus: bool) -> Rewrite | None:
        note_slow_hardware(settings.precision, on_gpus=on_gpus)
        mixed = MixedPrecision(settings.precision, on_gpus=on_gpus)
        mixed.configure(config)
        return mixed.rewrite(kernels.faster_kernels if settings.cpu_kernels else kernels.tensorflows_kernels)

    @cache
    def on_cluster() -> None:
        if settings.precision != "float32":
            warn(f"--precision={settings.precision} has no effect on a Session that connects to a tf.train.Server.")

    place_every_session(prepare, on_cluster)
