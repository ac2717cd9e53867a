"""The one place where a process applies the settings of `run`."""

from .. import runtime
from .settings import RunSettings


def start_tensorflow1(settings: RunSettings) -> None:
    """Imports TensorFlow, and gives it TensorFlow 1's behaviour for the rest of the process."""
    runtime.start_tensorflow()
    from .._tf import v1_behaviour
    from ..cpu import kernels
    from ..tf1 import deletion, devices
    from ..tf1.libraries import arithmetic
    from ..tf1.python2 import process

    devices.place_every_session(kernels.faster_kernels if settings.cpu_kernels else kernels.tensorflows_kernels)
    v1_behaviour.for_old_script()
    arithmetic.restore_old_rules()
    deletion.protect_folders()
    if settings.python2:
        process.fetch_byte_strings()
