"""`legacy-towers kernel`: installs a Jupyter kernel whose cells see TensorFlow 1."""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..console import say
from ..errors import UsageError, require
from ..flags import Flags, flag
from ..launchers.children import python_command
from ..launchers.settings import RunSettings
from .command_line import CommandLine
from .usage import example_of

_USAGE = """legacy-towers kernel [FLAGS]

Installs a Jupyter kernel whose cells are old code, as under `legacy-towers run`, whose flags it takes too."""

_ONLY_FOR_RUN = ("verify", "verify_train_op", "verify_feed", "json", "scratch")


@dataclass(frozen=True, kw_only=True)
class Settings(Flags):
    name: str | None = flag(None, "The kernel's name, if not legacy-towers or legacy-towers-python2.")
    prefix: str | None = flag(
        None, "The folder of a Python environment to install the kernel in; by default, your account's.", path=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", self.name):
            raise UsageError(f"--name takes letters, digits, dots, hyphens and underscores, not {self.name!r}.")


def run(arguments: Sequence[str]) -> None:
    line = CommandLine(
        arguments,
        Settings,
        RunSettings,
        usage=_USAGE,
        example=example_of("kernel"),
        hidden=["encoding", *_ONLY_FOR_RUN],
    )
    if refused := [name for name in _ONLY_FOR_RUN if name in line.values.given]:
        raise UsageError(f"a kernel cannot take --{refused[0]}. Give it to `legacy-towers run NOTEBOOK.ipynb`.")
    settings = line.settings(Settings)
    job = line.settings(RunSettings)
    require("ipykernel", "notebook")
    kernels = require("jupyter_client.kernelspec", "notebook").KernelSpecManager()

    name = settings.name or ("legacy-towers-python2" if job.python2 else "legacy-towers")
    title = f"TensorFlow {job.tensorflow} ({name})"
    description = {
        "argv": [*python_command(job), "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": title,
        "language": "python",
    }
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, name)
        source.mkdir()
        (source / "kernel.json").write_text(json.dumps(description, indent=1))
        folder = kernels.install_kernel_spec(str(source), name, user=not settings.prefix, prefix=settings.prefix)
    say(f'Installed in {folder}. In Jupyter, choose the kernel "{title}".')
