"""The command line. Each subcommand is a module with `run(arguments)`."""

import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from .. import runtime
from ..errors import UsageError, exit_on_failure
from ..recipes import MODELS, recipe_of, scripts_of

_SUBCOMMANDS = {
    "run": "SCRIPT [ARGS]     run a TensorFlow 1 script unedited",
    "prepare": "MODEL         make a model's data files",
    "train": "MODEL           train it, or resume",
    "evaluate": "MODEL        score a checkpoint",
    "predict": "MODEL IMAGES  read image files or folders",
    "export": "MODEL FOLDER   write a SavedModel",
    "compare": "A B           say whether two runs, or two checkpoints, are the same",
    "inspect": "PATH          describe a checkpoint, run folder or data file",
    "scripts": "MODEL FOLDER  write a model's drop-in scripts",
}
_USAGE = "\n".join(
    [
        "usage: legacy-towers SUBCOMMAND [FLAGS]\n",
        *(f"  {name} {text}" for name, text in _SUBCOMMANDS.items()),
        f"\nMODEL is one of {', '.join(MODELS)}. Add --help to a subcommand for its flags.",
    ]
)


def main() -> None:
    with exit_on_failure():
        word, *arguments = sys.argv[1:] or [""]
        if word in ("-h", "--help", "help"):
            print(_USAGE)
        elif not word:
            raise UsageError(f"a subcommand is needed.\n{_USAGE}")
        else:
            subcommand = _one_of(_SUBCOMMANDS, word, "subcommand")
            if subcommand != "compare":  # it needs TensorFlow only for some kinds of file
                runtime.start_tensorflow()
            import_module(f"{__name__}.{subcommand}").run(arguments)


def drop_in(model: str, script: str) -> None:
    """Runs the replacement for a legacy script, on this process's arguments."""
    with exit_on_failure():
        runtime.start_tensorflow()
        entry = scripts_of(model)[script]
        entry.run(sys.argv[1:], f"{script} [FLAGS]\n{entry.summary}")


def take_model(subcommand: str, arguments: Sequence[str]) -> tuple[Any, Sequence[str]]:
    """The recipe that the first argument names, and the other arguments."""
    if not arguments or arguments[0].startswith("-"):
        usage = f"usage: legacy-towers {subcommand} {_SUBCOMMANDS[subcommand]}\nMODEL is one of {', '.join(MODELS)}."
        if not {"-h", "--help"} & set(arguments):
            raise UsageError(f"a model must come first.\n{usage}")
        print(usage, "Name one before --help for its flags.")
        sys.exit(0)
    return recipe_of(_one_of(MODELS, arguments[0], "model")), arguments[1:]


def _one_of(choices: Iterable[str], word: str, kind: str) -> str:
    if word not in choices:
        close = get_close_matches(word, list(choices), n=1)
        advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."
        raise UsageError(f"there is no {kind} {word!r}. {advice}")
    return word
