"""Training flags that make no sense together. Commands check these before they import TensorFlow."""

from ..errors import UsageError
from ..options import Options
from .validation_flags import check_validation_is_on

_VERIFY_FLAGS = ("verify", "verify_train_op", "verify_feed", "json")


def check_training_flags(settings: Options) -> None:
    if verify_flags(settings).verify is None:
        check_validation_is_on(settings)
        check_restore_flags(settings)


def check_restore_flags(options: Options) -> None:
    if options.restore_step is not None and not options.restore:
        raise UsageError("--restore_step and --norestore contradict each other.")


def verify_flags(settings: Options) -> Options:
    """The flags of the check, less any whose name the program has taken for one of its own."""
    fields = type(settings).__dataclass_fields__
    ours = [name for name in _VERIFY_FLAGS if fields[name] is Options.__dataclass_fields__[name]]
    options = Options(**{name: getattr(settings, name) for name in ours})
    if options.verify == "":
        raise UsageError("--verify needs the old run's folder, as in --verify=old_run.")
    for name in ours:
        if options.verify is None and getattr(options, name):
            raise UsageError(f"--{name} has an effect only with --verify=OLD_RUN.")
    return options
