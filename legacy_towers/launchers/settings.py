"""The flags of `legacy-towers run`."""

from dataclasses import dataclass

from ..flags import Flags, flag


@dataclass(frozen=True, kw_only=True)
class RunSettings(Flags):
    """Every Python process of the job gets these. So the values are plain ones, and paths are absolute."""

    python2: bool = flag(False, "Read the program as Python 2: syntax, integer division and library names.")
    cpu_kernels: bool = flag(True, "Use our faster CPU kernels, and not only TensorFlow's own.")
