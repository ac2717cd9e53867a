"""--model_code: which of the user's files a command uses, and what it says about them.

The files are also held against what a run recorded, so that a run never changes its net in silence.
"""

import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...console import listing, note, warn
from ...errors import Failure, UsageError
from ...files import local_path
from ...flags import Flags, with_role
from ...runs.description import Description
from ..flag_values import FlagValues, as_typed
from ..settings import RecipeSettings
from .original import Original
from .repository import UserFile, UserRepository, spell_edits

Classes = Sequence[type[Flags]]


def with_model_code(
    original: Original | None,
    values: FlagValues,
    classes: Classes,
    drop_in: Path | None = None,
    start_tensorflow: Callable[[], None] = lambda: None,
) -> FlagValues:
    """Adds the constants of the user's files, for a command with those flags. A drop-in finds them by itself."""
    named = values.given.get("model_code")
    if not original or named == "":
        return values
    if named is None and not drop_in:
        _point_out_edits(original, classes)
        return values

    # Find the files, without running any.
    folders = [local_path(named, "--model_code")] if named else [Path(drop_in or "").parent, Path()]
    code = UserRepository(original, folders, drop_in.name if drop_in else None)
    if named and not code:
        raise Failure(_nothing_found(code, folders[0]))
    _warn_of_passed_over(code)

    types = _flag_types(classes)
    _leave_out_unrelated(code, types, is_drop_in=bool(drop_in))
    if not code:
        return values

    # Their constants become values of flags.
    if code.must_run_config():
        start_tensorflow()
    constants = _checked(code.configured_flags(), code.config, types)
    if code.script:
        constants |= _checked(code.script.edited_flags(), code.script, types)
    values = replace(values, constants=constants, code=code)
    _validate(values, classes, code)
    return values.with_defaults(model_code=str(code.files[0].path.parent))


def with_recorded_code(
    kind: type[RecipeSettings], values: FlagValues, run_at: Callable[[FlagValues], Description]
) -> FlagValues:
    """A run that was trained without the files that a drop-in has found goes on without them, if they differ.

    `run_at` describes the run that a command with those values would open.
    """
    if not values.code or "model_code" in values.given:
        return values

    run = run_at(values)
    bookkeeping = with_role(kind(), "bookkeeping")
    kept_constants = {name: value for name, value in values.constants.items() if name in bookkeeping}

    # A run that was made without the files lies in the default folder, and not in the one that they name.
    without_files = replace(values, constants={}, code=None).with_defaults(model_code="")
    is_elsewhere = not run
    if is_elsewhere:
        run = run_at(without_files)
        kept_constants = {}
    if not run or run["flags"].get("model_code"):
        return values
    if is_elsewhere and run["flags"].get("model_code", "") is None:
        return values  # `legacy-towers train` made that run, and the files ask for another

    # Where the files change nothing, they may as well be used.
    recorded = {}
    differing = {}
    for name, constant in values.constants.items():
        if name in run["flags"] and name not in bookkeeping and name not in values.given:
            recorded[name] = run["flags"][name]
            if recorded[name] != constant:
                differing[name] = recorded[name]
    code: UserRepository = values.code
    if not (differing or code.net_edits() or is_elsewhere):
        return values

    files = listing(file.path for file in (code.config, code.model, code.script) if file and file.is_edited())
    kept = f" ({as_typed(differing)})" if differing else ""
    note(
        f"this run was made without {files or 'your files'}, so it keeps the built-in net and its recorded settings"
        f"{kept}. To use your files, pass --model_code={values.defaults['model_code']} or start another run."
    )
    return replace(without_files, implied=recorded, constants=kept_constants)


def check_net(settings: RecipeSettings, values: FlagValues, run: Description) -> None:
    """An edit need not change a tensor's name or shape, so only the run can tell which net is its own."""
    if not run:
        return
    recorded = run["flags"].get("net_digest", "")
    if recorded == settings.net_digest:
        return

    folder = run["flags"].get("model_code")
    has_model = values.code and values.code.model
    if recorded and not has_model and values.given.get("model_code") != "":
        raise Failure(
            f"this run was trained with the net in the folder {folder}, which is not run unless it is named. "
            f"Pass {as_typed({'model_code': folder})}, or wherever that code is now."
        )
    if not recorded:
        warn("this run was trained with the built-in net, and yours is used now.")
    elif settings.net_digest:
        warn("the model code has been edited since this run was trained with it.")
    else:
        warn(f"this run was trained with the net in the folder {folder}, and the built-in net is used now.")


def announce(values: FlagValues, *, uses_its_net: bool | None = None) -> None:
    """Says which of the user's files are used, and which edits are not. `uses_its_net` is None if no net is built."""
    if not values.code:
        return
    code: UserRepository = values.code
    if code.config:
        note(f"using the constants of {code.config.path}")
    script_flags = code.script.edited_flags() if code.script else {}
    not_overridden = values.constants.keys() - values.given
    in_force = {name: value for name, value in script_flags.items() if name in not_overridden}
    if code.script and in_force:
        note(f"using the constants edited in {code.script.path}: {as_typed(in_force)}")

    if code.model and uses_its_net is not None:
        _announce_net(code, code.model, uses_its_net)
    edits = code.unused_edits()
    if edits:
        warn(
            f"this input or training code is not the original's, and is not used: {spell_edits(edits)}. "
            "`legacy-towers run` runs your own script as it is."
        )


def _announce_net(code: UserRepository, model: UserFile, uses_its_net: bool) -> None:
    if uses_its_net:
        sign = code.python2_sign()
        as_python2 = f", read as Python 2 ({sign})" if sign else ""
        note(f"using the net and the loss of {model.path}{as_python2}")
    else:
        note(f"{model.path} has the original's net and loss, so the faster built-in equivalents are used")

    functions = [name for name in code.original.unused if name in model.outline.parts]
    unused = [f"{name}()" for name in functions] + [f"the functions of {file.path}" for file in code.replaced]
    if unused:
        note(f"not used, since the inputs, towers and metrics are ours: {listing(unused, 10)}")


def _leave_out_unrelated(code: UserRepository, types: Mapping[str, Any], *, is_drop_in: bool) -> None:
    """Face's trainer does not read the configuration, and `prepare` has nothing to do with a trainer or a net."""
    if not any(flag in types for flag in code.original.config.constants.values()):
        code.config = None
        code.replaced = []
    if "net_digest" not in types:
        code.net = []
        if not is_drop_in:
            code.script = None


def _point_out_edits(original: Original, classes: Classes) -> None:
    """A command runs no file that was not named, but the user may expect it to."""
    with suppress(Failure, OSError):
        code = UserRepository(original, [Path()])
        _warn_of_passed_over(code)
        _leave_out_unrelated(code, _flag_types(classes), is_drop_in=False)

        edited = list(code.net_edits())
        if code.config and code.config.is_edited():
            edited.append(code.config.path)
        if code.script and code.script.edited_flags():
            edited.append(code.script.path)
        if edited:
            warn(f"the edits in {listing(edited)} are ignored. To use them, pass --model_code=.")


def _warn_of_passed_over(code: UserRepository) -> None:
    config = code.original.config
    for path, lacking in code.passed_over.items():
        is_config = path.name == Path(config.path).name
        found_instead = code.config if is_config else code.model
        if found_instead:
            continue
        flags = dict.fromkeys(f"--{flag}" for flag in config.constants.values() if flag)
        advice = f" If it is this model's, pass its values as {listing(flags)}." if is_config else ""
        warn(f"{path} is ignored: it does not define {listing(lacking, 3)}, as the original's does.{advice}")


def _nothing_found(code: UserRepository, folder: Path) -> str:
    if not folder.is_dir():
        return f"--model_code: there is no folder {folder}."
    original = code.original
    sought = listing(source.path for source in (original.config, *original.net[:1]))
    reasons = [f" {path} does not define {listing(lacking, 3)}." for path, lacking in code.passed_over.items()]
    return f"--model_code: {folder} has none of the files of {original.repository}: {sought}.{''.join(reasons)}"


def _flag_types(classes: Classes) -> dict[str, Any]:
    return {name: hint for kind in reversed(classes) for name, hint in typing.get_type_hints(kind).items()}


def _checked(constants: Mapping[str, Any], file: UserFile | None, types: Mapping[str, Any]) -> dict[str, Any]:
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


def _validate(values: FlagValues, classes: Classes, code: UserRepository) -> None:
    """Tells a constant that is out of bounds from a flag that is."""
    for kind in classes:
        try:
            values.settings(kind)
        except UsageError as error:
            replace(values, constants={}).settings(kind)
            files = listing(file.path for file in (code.config, code.script) if file)
            raise Failure(f"{error} That value is from {files}; the flag overrides it.") from None
