"""The flags of `legacy-towers run`."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from ..flags import Flags, flag
from ..options import check_verify_flags
from ..tf1.installed import check_package_names
from ..tf1.versions import Dialect, parse_version


@dataclass(frozen=True, kw_only=True)
class RunSettings(Flags):
    """Every Python process of the job gets these. So the values are plain ones, and paths are absolute."""

    python2: bool = flag(False, "Read the program as Python 2: syntax, integer division and library names.")
    tensorflow: str = flag("1.15", "The version of TensorFlow that the program was written for, from 0.11 to 1.15.")
    old_packages: tuple[str, ...] = flag(
        (), "Installed packages that were also written for TensorFlow 1, by their import names."
    )
    precision: str = flag(
        "float32",
        "The type of matrix products and convolutions; weights stay float32.",
        choices=("float32", "bfloat16"),
    )
    cpu_kernels: bool = flag(True, "Use our faster CPU kernels, and not only TensorFlow's own.")

    verify: str | None = flag(
        None, "Do not train: check the first training step against the graph in this old run folder.", path=True
    )
    verify_train_op: tuple[str, ...] = flag((), "For --verify: the names of the train ops that the old loop ran.")
    verify_feed: tuple[str, ...] = flag((), "For --verify: what the old loop fed, as PLACEHOLDER=VALUE.")
    json: bool = flag(False, "Print the verdict of --verify as JSON.")
    scratch: str | None = flag(None, "Set by --verify for the processes that it starts.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_verify_flags(self)
        parse_version(self.tensorflow)
        check_package_names(self.old_packages)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.python2, parse_version(self.tensorflow))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "RunSettings":
        values: dict[str, Any] = json.loads(text)
        values.update({name: tuple(value) for name, value in values.items() if isinstance(value, list)})
        return cls(**values)
