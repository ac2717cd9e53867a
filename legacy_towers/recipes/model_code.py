"""--model_code: which of the owner's files a command uses, and what it says about them."""

import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..console import listing, note, warn
from ..errors import Failure, UsageError
from ..files import local_path
from ..flags import Flags
from .clone import Clone, OwnFile, spell_edits
from .flag_values import FlagValues, as_typed
from .original import Original
from .own_code import OwnCode

Classes = Sequence[type[Flags]]


def with_model_code(
    original: Original,
    values: FlagValues,
    classes: Classes,
    drop_in: Path | None = None,
    start_tensorflow: Callable[[], None] = lambda: None,
) -> FlagValues:
    """Adds the constants of the owner's files, for a command with those flags. A drop-in finds them by itself."""
    named = values.given.get("model_code")
    if named == "":
        return values
    if named is None and not drop_in:
        _point_out_edits(original, classes)
        return values

    # Find the files, without running any.
    folders = [local_path(named, "--model_code")] if named else [Path(drop_in or "").parent, Path()]
    clone = Clone(original, folders, drop_in.name if drop_in else None)
    if named and not clone:
        raise Failure(_nothing_found(clone, folders[0]))
    _warn_of_passed_over(clone)

    types = _flag_types(classes)
    _leave_out_unrelated(clone, types, is_drop_in=bool(drop_in))
    if not clone:
        return values

    # Their constants become values of flags.
    code = OwnCode(clone)
    if code.must_run_config():
        start_tensorflow()
    constants = _checked(code.configured_flags(), clone.config, types)
    if clone.script:
        constants |= _checked(clone.script.edited_flags(), clone.script, types)
    values = replace(values, constants=constants, code=code)
    _validate(values, classes, clone)
    return values.with_defaults(model_code=str(clone.files[0].path.parent))


def announce(values: FlagValues, *, own_net: bool | None = None) -> None:
    """Says which of the owner's files are used, and which edits are not. `own_net` is None where no net is built."""
    if not values.code:
        return
    clone = values.code.clone
    if clone.config:
        note(f"using the constants of {clone.config.path}")
    script_flags = clone.script.edited_flags() if clone.script else {}
    not_overridden = values.constants.keys() - values.given
    in_force = {name: value for name, value in script_flags.items() if name in not_overridden}
    if clone.script and in_force:
        note(f"using the constants edited in {clone.script.path}: {as_typed(in_force)}")

    if clone.model and own_net is not None:
        _announce_net(clone, clone.model, own_net)
    edits = clone.unused_edits()
    if edits:
        warn(
            f"this input or training code is not the original's, and is not used: {spell_edits(edits)}. "
            "`legacy-towers run` runs your own script as it is."
        )


def _announce_net(clone: Clone, model: OwnFile, own_net: bool) -> None:
    if own_net:
        sign = clone.python2_sign()
        as_python2 = f", read as Python 2 ({sign})" if sign else ""
        note(f"using the net and the loss of {model.path}{as_python2}")
    else:
        note(f"{model.path} has the original's net and loss, so their faster built-in equals are used")

    functions = [name for name in clone.original.unused if name in model.outline.parts]
    unused = [f"{name}()" for name in functions] + [f"the functions of {file.path}" for file in clone.replaced]
    if unused:
        note(f"not used, since the inputs, towers and metrics are ours: {listing(unused, 10)}")


def _leave_out_unrelated(clone: Clone, types: Mapping[str, Any], *, is_drop_in: bool) -> None:
    """Face's trainer does not read the configuration, and `prepare` has nothing to do with a trainer or a net."""
    if not any(flag in types for flag in clone.original.config.constants.values()):
        clone.config = None
        clone.replaced = []
    if "net_digest" not in types:
        clone.net = []
        if not is_drop_in:
            clone.script = None


def _point_out_edits(original: Original, classes: Classes) -> None:
    """A command runs no file that was not named, but the user may expect it to."""
    with suppress(Failure, OSError):
        clone = Clone(original, [Path()])
        _warn_of_passed_over(clone)
        _leave_out_unrelated(clone, _flag_types(classes), is_drop_in=False)

        edited = list(clone.net_edits())
        if clone.config and clone.config.is_edited():
            edited.append(clone.config.path)
        if clone.script and clone.script.edited_flags():
            edited.append(clone.script.path)
        if edited:
            warn(f"the edits in {listing(edited)} are ignored. To use them, pass --model_code=.")


def _warn_of_passed_over(clone: Clone) -> None:
    config = clone.original.config
    for path, lacking in clone.passed_over.items():
        is_config = path.name == Path(config.path).name
        found_instead = clone.config if is_config else clone.model
        if found_instead:
            continue
        flags = dict.fromkeys(f"--{flag}" for flag in config.constants.values() if flag)
        advice = f" If it is this model's, pass its values as {listing(flags)}." if is_config else ""
        warn(f"{path} is ignored: it does not define {listing(lacking, 3)}, as the original's does.{advice}")


def _nothing_found(clone: Clone, folder: Path) -> str:
    if not folder.is_dir():
        return f"--model_code: there is no folder {folder}."
    original = clone.original
    sought = listing(source.path for source in (original.config, *original.net[:1]))
    reasons = [f" {path} does not define {listing(lacking, 3)}." for path, lacking in clone.passed_over.items()]
    return f"--model_code: {folder} has none of the files of {original.repository}: {sought}.{''.join(reasons)}"


def _flag_types(classes: Classes) -> dict[str, Any]:
    return {name: hint for kind in reversed(classes) for name, hint in typing.get_type_hints(kind).items()}


def _checked(constants: Mapping[str, Any], file: OwnFile | None, types: Mapping[str, Any]) -> dict[str, Any]:
    """Those that this command has flags for, each as its flag's type."""
    checked = {}
    for name, value in constants.items():
        if name not in types or not file:
            continue
        alternatives = typing.get_args(types[name])  # as in `int | None`
        kind = alternatives[0] if alternatives else types[name]
        # Old scripts wrote 1e6 for a count, and 1 for a rate.
        is_same_number = kind in (int, float, bool) and isinstance(value, int | float) and kind(value) == value
        if not is_same_number and not isinstance(value, types[name]):
            raise Failure(f"{file.path}: its value for --{name} must be of type {kind.__name__}, not {value!r}.")
        checked[name] = kind(value) if is_same_number else value
    return checked


def _validate(values: FlagValues, classes: Classes, clone: Clone) -> None:
    """Tells a constant that is out of bounds from a flag that is."""
    for kind in classes:
        try:
            values.settings(kind)
        except UsageError as error:
            replace(values, constants={}).settings(kind)
            files = listing(file.path for file in (clone.config, clone.script) if file)
            raise Failure(f"{error} That value is from {files}; the flag overrides it.") from None
