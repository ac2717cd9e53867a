"""A command line for a user's own tower script."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from absl import flags as absl_flags

from .. import limits, runtime
from ..errors import exit_on_failure
from ..flags import flag
from ..options import Options
from .command_line import CommandLine

_FRAMEWORKS = ("absl.", "tensorflow.", "tf_slim.", "tf_keras.", "keras.")


@dataclass(frozen=True, kw_only=True)
class ScriptFlags(Options):
    """`Options`, and the flags that every tower script has. Subclass it to add your own."""

    num_gpus: int = flag(1, "Towers on this machine.", at_least=1, at_most=limits.TOWERS)
    batch_size: int = flag(128, "Examples a tower.", at_least=1, at_most=limits.BATCH)
    max_steps: int = flag(1_000_000, "Stop when this many steps are done in all.", at_least=1)
    train_dir: str = flag("train_dir", "The run folder.")


S = TypeVar("S", bound=ScriptFlags)


def run_script(main: Callable[[S], object], flags: type[S] | None = None, **defaults: object) -> None:
    """Parses the command line, calls `main` with the settings, and reports failures as our commands do.

    Flags that old model code defines with absl or `tf.app.flags` are accepted too. Where one shares
    a name with ours, its default becomes ours and it receives the value that the user gives.

    Args:
        main: Takes an instance of `flags`.
        flags: `ScriptFlags`, or a subclass.
        **defaults: Other defaults for some of the flags, such as `max_steps=300`.
    """
    kind: type = flags or ScriptFlags
    theirs = [
        entry
        for module, entries in absl_flags.FLAGS.flags_by_module_dict().items()
        for entry in entries
        if not module.startswith(_FRAMEWORKS)
    ]
    with exit_on_failure():
        runtime.start_tensorflow()
        kind(**defaults)
        line = CommandLine(sys.argv[1:], kind, usage=f"{sys.argv[0]} [FLAGS]", borrowed=theirs)
        settings: S = line.settings(kind, **{entry.name: entry.value for entry in theirs} | defaults)
        for entry in theirs:
            entry.value = getattr(settings, entry.name, entry.value)
        absl_flags.FLAGS.mark_as_parsed()
        main(settings)
