"""Process-wide set-up. Commands ask for it; importing the package never does."""

import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.metadata import distributions, version

from ._tf import cpp_logging, patches
from .errors import Failure

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
# NVIDIA's, before and after its first use, and that of Windows under WSL.
_GPU_DRIVERS = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg")


def start_tensorflow() -> None:
    """Imports TensorFlow without its start-up noise. Setting TF_CPP_MIN_LOG_LEVEL brings it back."""
    check_numpy()
    grow_gpu_memory()
    _keep_freed_memory()
    # Importing and building a graph make millions of objects that stay, and each collection walks them.
    patches.GARBAGE_THRESHOLD(200_000)
    if platform.machine() == "x86_64":
        # TensorFlow turns oneDNN on only for recent CPUs, but it is faster on older ones too.
        patches.ONEDNN.set_default("1")
    if patches.CPP_LOG_LEVEL.set_default("3") != "3":
        _import_tensorflow()
        return
    if "tensorflow" in sys.modules:  # as in a port, whose imports come before `run_script`
        patches.LATE_CPP_LOG_LEVEL(cpp_logging.FATAL)
    # Some lines are written before TensorFlow has read its log level.
    standard_error = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        _import_tensorflow()
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    patches.LOG_LEVEL(logging.ERROR)
    _hide_deprecation_warnings()


@contextmanager
def quiet_tensorflow() -> Iterator[None]:
    """As quiet as a command, but only for a while, since the process is the caller's."""
    with ExitStack() as undo:
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
            _hide_deprecation_warnings()
            # Where threads overlap, only one that found a log loud makes it loud again.
            if (earlier := patches.LATE_CPP_LOG_LEVEL(cpp_logging.FATAL)) < cpp_logging.FATAL:
                undo.callback(patches.LATE_CPP_LOG_LEVEL, earlier)
            if (earlier := patches.tensorflow_logger.level) < logging.ERROR:
                patches.LOG_LEVEL(logging.ERROR)
                undo.callback(patches.LOG_LEVEL, earlier)
        yield


def _hide_deprecation_warnings() -> None:
    patches.WARNING_FILTER("ignore", message=".*deprecated", module=r"(tensorflow|tf_slim|tf_keras)(\.|$)")


def _import_tensorflow() -> None:
    """Leaves Keras until it is used: with SciPy and Matplotlib, which it brings, it is a quarter of the import."""
    if "tensorflow" in sys.modules:
        return
    # None makes an import fail.
    postponed = patches.EARLY_KERAS_IMPORTS - sys.modules.keys()
    sys.modules.update(dict.fromkeys(postponed))  # type: ignore[arg-type]
    try:
        import_module("tensorflow")
    finally:
        for name in postponed:
            del sys.modules[name]
    patches.GARBAGE_FREEZE()


def check_numpy() -> None:
    """TensorFlow 2.22 declares that it works with NumPy 1.26, so pip installs the pair, but it is built for NumPy 2."""
    numpy = version("numpy")
    if not numpy.startswith("1."):
        return
    for name in ("tensorflow", "tensorflow_cpu"):
        tensorflow = next((found.version for found in distributions(name=name)), "")
        if tensorflow.startswith("2.22."):
            raise Failure(
                f"TensorFlow {tensorflow} crashes with NumPy {numpy}. Run: pip install 'numpy>=2'. "
                "To keep this NumPy, run: pip install 'tensorflow<2.22'"
            )


def grow_gpu_memory() -> None:
    """Stops TensorFlow from taking all of each GPU's memory, unless the user has said otherwise."""
    patches.GPU_MEMORY_GROWTH.set_default("true")


def _keep_freed_memory() -> None:
    """glibc hands every large tensor back to the kernel, which then zeroes it again each step."""
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    patches.ALLOCATOR(_M_MMAP_MAX, 0)
    patches.ALLOCATOR(_M_TRIM_THRESHOLD, -1)
    # One arena reuses the most, but the many input threads that feed GPUs would queue for its lock.
    if not _may_use_gpus():
        patches.ALLOCATOR(_M_ARENA_MAX, 1)


def _may_use_gpus() -> bool:
    """Without asking TensorFlow, which has not been imported yet."""
    are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not are_hidden and any(map(os.path.exists, _GPU_DRIVERS))
