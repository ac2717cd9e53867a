"""`legacy-towers run`: an old script as it is, on today's TensorFlow."""

import os
import sys
from collections.abc import Sequence

from .. import runtime
from .._tf import patches
from ..errors import Failure, UsageError
from ..files import local_path

_USAGE = """usage: legacy-towers run [--python2] [--nocpu_kernels] SCRIPT [ARGS]

Runs a TensorFlow 1 script unedited, tf.contrib included. Everything after SCRIPT is the script's.
If it deletes a folder, the files that were there before the launch are set aside.

  --python2        read the script and its own modules as Python 2: syntax, integer division and library names
  --nocpu_kernels  use only TensorFlow's own CPU kernels, and not our faster ones"""


def run(arguments: Sequence[str]) -> None:
    words = list(arguments)
    options = set()
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option == "--":
            break
        if option in ("-h", "--help"):
            print(_USAGE)
            return
        if option == "--nocpu_forms":  # the older name
            option = "--nocpu_kernels"
        if option not in ("--python2", "--nocpu_kernels"):
            raise UsageError(f"run has no flag {option}. The script's own flags go after its name.\n{_USAGE}")
        options.add(option)

    if not words:
        raise UsageError(f"a script is needed.\n{_USAGE}")
    script = local_path(words[0])
    if not script.is_file():
        problem = "is a folder. Name the script in it" if script.is_dir() else "does not exist"
        raise Failure(f"{script} {problem}.")

    if "--python2" in options:
        _fix_order_of_sets()
    runtime.start_tensorflow()
    from ..cpu import kernels
    from ..tf1.devices import place_every_session
    from ..tf1.script import run_as_main

    place_every_session(kernels.tensorflows_kernels if "--nocpu_kernels" in options else kernels.faster_kernels)
    run_as_main(script, words[1:], python2="--python2" in options)


def _fix_order_of_sets() -> None:
    """Python 2 hashed a string alike in every launch. Python 3 does so only if told as it starts."""
    if not os.environ.get("PYTHONHASHSEED"):
        patches.HASH_SEED.set("0")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
