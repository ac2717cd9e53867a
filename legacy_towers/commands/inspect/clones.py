"""Describing a copy of one of our models' original repositories: what was edited, and the commands that follow it."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...console import listing
from ...recipes import MODELS, recipe_of, scripts_of
from ...recipes.base import Recipe
from ...recipes.clone import Clone, OwnFile, lacking_names, read_as, spell_edits
from ...recipes.flag_values import FlagValues, as_typed
from ...recipes.original import Original
from ...recipes.own_code import OwnCode
from .findings import Caveat, Findings, guarded, next_step


def describe_clones(folder: Path, files: list[Path], run: list[str], described: set[Path]) -> Findings:
    """`run` is the start of the command that runs a script. The files that are described are added to `described`."""
    for kind in map(recipe_of, MODELS):
        yield from guarded(_describe(kind, folder, files, run, described))


def _describe(
    kind: type[Recipe[Any]], folder: Path, files: list[Path], run: list[str], described: set[Path]
) -> Findings:
    clone = Clone(kind.original, [folder])
    if not clone:
        return
    described.update(file.path for file in clone.files)

    yield f"{folder}: a copy of {kind.original.repository}, which is our {kind.name}"
    if clone.config:
        yield from _config(kind, clone, clone.config)
    if clone.net_edits():
        yield f"  the net is edited, in {spell_edits(clone.net_edits())}; the commands below use it"
    elif clone.model:
        yield f"  {clone.model.path} has the original's net"

    clone.script = None
    if clone.unused_edits():
        yield Caveat(f"  only `run` follows the edits in {spell_edits(clone.unused_edits())}")
    yield next_step("write its drop-ins", "scripts", kind.name, folder)
    yield next_step("train with its files", "train", kind.name, f"--model_code={folder}")

    for script in _scripts(kind.original, files):
        described.add(script.path)
        yield from _script(kind, folder, script, run)


def _config(kind: type[Recipe[Any]], clone: Clone, config: OwnFile) -> Findings:
    if not config.is_edited():
        yield f"  {config.path} has the original's constants"
        return

    defaults: dict[str, Any] = {}
    for settings in (kind.settings_type, kind.preparation_type):
        defaults |= vars(FlagValues().settings(settings))
    flags = OwnCode(clone).configured_flags(may_run=False)
    changed = {name: value for name, value in flags.items() if value != defaults.get(name)}
    if changed:
        yield f"  {config.path} is edited, as if by {as_typed(changed)}"
    if config.edited_parts():
        yield f"  {config.path} has edits that only running it would tell, in {listing(config.edited_parts())}"


def _scripts(original: Original, files: list[Path]) -> Iterator[OwnFile]:
    """A script is known by its name, or else by having most of its functions and constants unedited."""
    for path in files:
        candidates = [read_as(path, source, original) for source in original.scripts if not lacking_names(path, source)]
        named = [file for file in candidates if Path(file.source.path).name == path.name]
        alike = [file for file in candidates if len(file.edited_parts()) < len(file.outline.parts) / 2]
        yield from (named or alike)[:1]


def _script(kind: type[Recipe[Any]], folder: Path, script: OwnFile, run: list[str]) -> Findings:
    name = Path(script.source.path).name
    yield f"{script.path}: the original's {name}. {scripts_of(kind.name)[name].summary}"

    flags = as_typed(script.edited_flags())
    if flags:
        yield f"  its edited constants, as flags: {flags}"
    if script.edited_parts():
        yield Caveat(f"  its code is edited, in {listing(script.edited_parts())}; only `run` follows that")

    # `scripts` writes NAME_towers.py beside a file of the original's name.
    drop_in = folder / name
    if drop_in.exists() and b"legacy_towers" not in drop_in.read_bytes():
        drop_in = drop_in.with_stem(f"{drop_in.stem}_towers")
    yield next_step("run it as it is", *run, script.path)
    yield f"  to run its drop-in: python {shlex.quote(str(drop_in))} {flags}".rstrip()
