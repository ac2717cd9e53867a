"""Holding the owner's files against what a run recorded, so that a run never changes its net in silence."""

from collections.abc import Callable
from dataclasses import replace

from ..console import listing, note, warn
from ..errors import Failure
from ..flags import with_role
from ..runs.description import Description
from .flag_values import FlagValues, as_typed
from .settings import RecipeSettings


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

    # The first release ignored the files, and so also a run folder that they name.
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
    clone = values.code.clone
    if not (differing or clone.net_edits() or is_elsewhere):
        return values

    files = listing(file.path for file in (clone.config, clone.model, clone.script) if file and file.is_edited())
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
    has_model = values.code and values.code.clone.model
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
