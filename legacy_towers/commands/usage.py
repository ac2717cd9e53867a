"""The subcommands, and the words that choose one and its model."""

import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from ..errors import UsageError
from ..recipes import MODELS, spec_of
from ..recipes.spec import ModelSpec

SUBCOMMANDS = {
    "run": "SCRIPT [ARGS]     run a TensorFlow 1 script, module, shell script or notebook unedited",
    "kernel": "               install a Jupyter kernel whose cells see TensorFlow 1",
    "prepare": "MODEL         make a model's data files",
    "train": "MODEL           train it, or resume",
    "evaluate": "MODEL        score a checkpoint",
    "predict": "MODEL IMAGES  read image files or folders",
    "export": "MODEL PATH     write a SavedModel, an ONNX or TFLite file, or the weights",
    "compare": "A B           say whether two runs, or two checkpoints, are the same",
    "inspect": "PATH          describe old code, a checkpoint, a graph, a run folder or a data file",
    "scripts": "MODEL FOLDER  write a model's drop-in scripts",
    "fetch": "                get TensorFlow 1.15's Python sources, which old code needs",
    "gpus": "                 check this machine's GPUs, and time them",
}
# What follows the subcommand, and its model if it takes one. A model's spec may have examples of its own.
_EXAMPLES = {
    "run": "train.py --num_gpus=2",
    "kernel": "--python2",
    "prepare": "",
    "train": "",
    "evaluate": "--checkpoint=my_run --mistakes=mistakes.csv",
    "predict": "images/ --checkpoint=my_run",
    "export": "my_export --checkpoint=my_run",
    "compare": "old_run new_run --plot=curves.png",
    "inspect": "old_project/",
    "scripts": "my_project/",
    "fetch": "",
    "gpus": "--notiming",
}
_MODELS = f"MODEL is one of {', '.join(MODELS)}. To predict or export, it may be graph: an old .meta or .pb file."
USAGE = "\n".join(
    [
        "usage: legacy-towers SUBCOMMAND [FLAGS]\n",
        *(f"  {name} {text}" for name, text in SUBCOMMANDS.items()),
        f"\n{_MODELS} Add --help to a subcommand for its flags.",
    ]
)


def example_of(subcommand: str, spec: ModelSpec | None = None) -> str:
    if not spec:
        return example_for(f"legacy-towers {subcommand}", subcommand)
    command = f"legacy-towers {subcommand} {spec.name}"
    return f"{command} {spec.examples[subcommand]}" if subcommand in spec.examples else example_for(command, subcommand)


def example_for(command: str, subcommand: str) -> str:
    """`command` is all that the user types before the subcommand's own arguments."""
    return f"{command} {_EXAMPLES[subcommand]}".rstrip()


def with_example(example: str, usage: str) -> str:
    """The start of a help text."""
    usage = f"usage: {usage.removeprefix('usage: ')}"
    return f"example: {example}\n\n{usage}" if example else usage


def take_model(subcommand: str, arguments: Sequence[str]) -> tuple[ModelSpec, Sequence[str]]:
    """The model that the first argument names, and the other arguments."""
    if arguments and not arguments[0].startswith("-"):
        model = one_of(MODELS, arguments[0], "model")
        return spec_of(model), arguments[1:]

    usage = f"usage: legacy-towers {subcommand} {SUBCOMMANDS[subcommand]}\n{_MODELS}"
    if not {"-h", "--help"} & set(arguments):
        raise UsageError(f"a model must come first.\n{usage}")
    print(
        with_example(example_of(subcommand, spec_of(next(iter(MODELS)))), usage),
        "Name one before --help for its flags.",
    )
    sys.exit(0)


def one_of(choices: Iterable[str], word: str, kind: str) -> str:
    if word in choices:
        return word
    close = get_close_matches(word, list(choices), n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."
    raise UsageError(f"there is no {kind} {word!r}. {advice}")
