"""Describing a copy of one of our models' original repositories: what was edited, and the commands that follow it."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....console import listing
from ....recipes import MODELS, spec_of
from ....recipes.flag_values import FlagValues, as_typed
from ....recipes.spec import ModelSpec
from ....recipes.user_code.original import Original
from ....recipes.user_code.repository import UserFile, UserRepository, lacking_names, read_as, spell_edits
from ..findings import Caveat, Findings, guarded, next_step


def describe_originals(folder: Path, files: list[Path]) -> Findings:
    for spec in map(spec_of, MODELS):
        yield from guarded(_describe(spec, folder, files))


def _describe(spec: ModelSpec, folder: Path, files: list[Path]) -> Findings:
    code = UserRepository(spec.original, [folder]) if spec.original else None
    if not code:
        return

    yield f"{folder}: a copy of {code.original.repository}, which is our {spec.name} model"
    if code.config:
        yield from _config(spec, code, code.config)
    if code.net_edits():
        yield f"  the net is edited, in {spell_edits(code.net_edits())}; the commands below use the edited net"
    elif code.model:
        yield f"  {code.model.path} has the original's net"

    code.script = None
    if code.unused_edits():
        yield Caveat(f"  only `run` follows the edits in {spell_edits(code.unused_edits())}")
    yield next_step("write its drop-ins", "scripts", spec.name, folder)
    yield next_step("train with its files", "train", spec.name, f"--model_code={folder}")

    for script in _scripts(code.original, files):
        yield from _script(spec, folder, script)


def _config(spec: ModelSpec, code: UserRepository, config: UserFile) -> Findings:
    if not config.is_edited():
        yield f"  {config.path} has the original's constants"
        return

    defaults: dict[str, Any] = {}
    for settings in filter(None, (spec.settings_type, spec.preparation_type)):
        defaults |= vars(FlagValues().settings(settings))
    flags = code.configured_flags(may_run=False)
    changed = {name: value for name, value in flags.items() if value != defaults.get(name)}
    if changed:
        yield f"  {config.path} is edited, as if by {as_typed(changed)}"
    if config.edited_parts():
        yield (
            f"  {config.path} has edits whose effect is known only when the file is run, "
            f"in {listing(config.edited_parts())}"
        )


def _scripts(original: Original, files: list[Path]) -> Iterator[UserFile]:
    """A script is known by its name, or else by having most of its functions and constants unedited."""
    for path in files:
        candidates = [read_as(path, source, original) for source in original.scripts if not lacking_names(path, source)]
        named = [file for file in candidates if Path(file.source.path).name == path.name]
        alike = [file for file in candidates if len(file.edited_parts()) < len(file.outline.parts) / 2]
        yield from (named or alike)[:1]


def _script(spec: ModelSpec, folder: Path, script: UserFile) -> Findings:
    name = Path(script.source.path).name
    yield f"{script.path}: the original's {name}. {spec.drop_ins[name].summary}"

    flags = as_typed(script.edited_flags())
    if flags:
        yield f"  its edited constants, as flags: {flags}"
    if script.edited_parts():
        yield Caveat(f"  its code is edited, in {listing(script.edited_parts())}; only `run` follows those edits")

    # `scripts` writes NAME_towers.py beside a file of the original's name.
    drop_in = folder / name
    if drop_in.exists() and b"legacy_towers" not in drop_in.read_bytes():
        drop_in = drop_in.with_stem(f"{drop_in.stem}_towers")
    yield f"  to run its drop-in: python {shlex.quote(str(drop_in))} {flags}".rstrip()
