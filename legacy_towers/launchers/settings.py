"""The flags of `legacy-towers run`."""

from dataclasses import dataclass

from ..flags import Flags, flag
from ..tf1.versions import Dialect, parse_version


@dataclass(frozen=True, kw_only=True)
class RunSettings(Flags):
    """Every Python process of the job gets these. So the values are plain ones, and paths are absolute."""

    python2: bool = flag(False, "Read the program as Python 2: syntax, integer division and library names.")
    tensorflow: str = flag("1.15", "The version of TensorFlow that the program was written for, from 0.11.")
    cpu_kernels: bool = flag(True, "Use our faster CPU kernels, and not only TensorFlow's own.")

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_version(self.tensorflow)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.python2, parse_version(self.tensorflow))
