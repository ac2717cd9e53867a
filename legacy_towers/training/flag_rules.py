"""Training flags that make no sense together, or would do nothing. Most are checked before TensorFlow is imported."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from ..console import warn
from ..errors import UsageError
from ..options import Options, ScriptFlags, verify_flags
from ..user_flags import VALIDATION_FLAGS, is_programs_own

if TYPE_CHECKING:
    from ..inference.description import Inference

_typed: ContextVar[Options | None] = ContextVar("typed", default=None)
_given: ContextVar[Collection[str]] = ContextVar("given", default=())


def check_training_flags(settings: Options) -> None:
    if verify_flags(settings).verify is None:
        _check_validation_is_on(settings)
        check_restore_flags(settings)


def check_restore_flags(options: Options) -> None:
    if options.restore_step is not None and not options.restore:
        raise UsageError("--restore_step and --norestore contradict each other.")


@contextmanager
def typed_on_command_line(settings: Options, given: Collection[str]) -> Iterator[None]:
    """Lets trainers see the flags of a script that does not pass them on."""
    settings_token = _typed.set(settings)
    given_token = _given.set(given)
    try:
        yield
    finally:
        _typed.reset(settings_token)
        _given.reset(given_token)


def warn_of_unused_flags(options: Options, towers: int, train_dir: Path, max_steps: int) -> None:
    """`main` hands these to the trainer itself, and may take them from older flags with other names."""
    typed = _typed.get()
    if not isinstance(typed, ScriptFlags):
        return
    given = _given.get()

    def overruled(name: str, used: object) -> None:
        warn(f"--{name}={getattr(typed, name)} was given, but the script passes {used} to the trainer instead.")

    if "num_gpus" in given and towers != typed.num_gpus:
        overruled("num_gpus", towers)
    if "train_dir" in given and not train_dir.absolute().is_relative_to(Path(typed.train_dir).absolute()):
        overruled("train_dir", train_dir)
    if "max_steps" in given and max_steps > typed.max_steps:  # an early phase of training may stop sooner
        overruled("max_steps", max_steps)
    for name in [setting.name for setting in fields(Options) if setting.name in given]:
        if not is_programs_own(typed, name) and getattr(options, name) != getattr(typed, name):
            overruled(name, getattr(options, name))


def check_validation_flags(settings: Options, inference: "Inference | None") -> None:
    """`settings` are those that the trainer was given."""
    given = _validation_flags_given(settings)
    typed = _typed.get()
    dropped = _validation_flags_given(typed) if typed and type(settings) is not type(typed) else []
    dropped = [name for name in dropped if name not in given]

    asked = given + dropped
    if asked and (inference is None or inference.validation is None):
        raise UsageError(
            f"--{asked[0]} needs held-out data, and this script describes none. "
            "Give TowerTrainer inference=lt.Inference(net, ..., validation=...)."
        )
    if dropped:
        raise UsageError(f"--{dropped[0]} does not reach the trainer. Give TowerTrainer options=flags.")
    _check_validation_is_on(settings)


def _check_validation_is_on(settings: Options) -> None:
    given = _validation_flags_given(settings)
    if given and "validate_every" not in given:
        raise UsageError(f"--{given[0]} needs --validate_every, the steps between validations.")


def _validation_flags_given(settings: Options) -> list[str]:
    return [name for name in VALIDATION_FLAGS if getattr(settings, name) and not is_programs_own(settings, name)]
