"""run.json: what a run folder says about the run that wrote it."""

import json
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from fractions import Fraction
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import files
from ..console import warn
from ..errors import Failure
from ..flags import Flags, with_role
from ..options import ScriptFlags
from ..user_flags import LATER_FLAGS, absl_values
from . import names

FORMAT_VERSION = 1

Description = dict[str, Any]  # as JSON gives it
Differences = dict[str, tuple[object, object]]


def describe(settings: Flags, **facts: object) -> Description:
    """A launch's description, as it will read back from the file."""
    versions = {"python": platform.python_version()}
    for package in ("tensorflow", "numpy", "legacy-towers", "tf-slim"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    description = {
        "format_version": FORMAT_VERSION,
        "flags": asdict(settings),
        "absl_flags": absl_values(),
        "bookkeeping": with_role(settings, "bookkeeping"),
        "paths": with_role(settings, "path"),
        "versions": versions,
        **facts,
    }
    return json.loads(json.dumps(description, default=str))


def write(folder: Path, description: Description) -> None:
    files.write_text(names.description(folder), json.dumps(description, indent=1) + "\n")


def read(folder: Path) -> Description:
    """The folder's description; empty for a legacy folder, which has none."""
    path = names.description(folder)
    if not path.is_file():
        return {}
    try:
        description = json.loads(path.read_bytes())
        version = int(description["format_version"])
        description["flags"] = dict(description["flags"])
        description["absl_flags"] = dict(description.get("absl_flags", {}))
    except (ValueError, KeyError, TypeError):
        warn(f"{path} cannot be read, and is ignored.")
        return {}
    if version > FORMAT_VERSION:
        raise Failure(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade legacy_towers."
        )
    if "cpu_forms" in description["flags"]:  # the older name
        description["flags"].setdefault("cpu_kernels", description["flags"]["cpu_forms"])
    return description


def differences(before: Description, after: Description) -> Differences:
    """The settings that both descriptions have, that shape a curve, and that differ."""
    bookkeeping = {
        *with_role(ScriptFlags(), "bookkeeping"),
        *before.get("bookkeeping", ()),
        *after.get("bookkeeping", ()),
    }

    found: Differences = {}
    # An absl flag that is named like one of our later flags is the program's own, whatever ours is for.
    for kind, ignored in (("flags", bookkeeping), ("absl_flags", bookkeeping - set(LATER_FLAGS))):
        differing = _differing(before.get(kind, {}), after.get(kind, {}))
        found |= {f"--{name}": values for name, values in differing.items() if name not in ignored}
    facts: Description = {key: before[key] for key in ("model", "towers", "batch", "data") if key in before}
    return found | _differing(facts, after)


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> Differences:
    return {name: (old[name], new[name]) for name in old if name in new and old[name] != new[name]}


def changes(before: Description, after: Description) -> Differences:
    """The differences, less those that only follow from another: more towers also make a larger batch."""
    changed = differences(before, after)
    ratios = {name: _ratio(*values) for name, values in changed.items()}
    flag_ratios = {ratio for name, ratio in ratios.items() if name.startswith("--") and ratio}
    towers_ratio = ratios.get("towers") or Fraction(1)
    batch_ratios = {towers_ratio, *flag_ratios, *(towers_ratio * ratio for ratio in flag_ratios)}
    data_flags = [name for name in after.get("paths", ()) if name != "init_checkpoint"]

    follows = {
        "towers": towers_ratio in flag_ratios,
        "batch": ratios.get("batch") in batch_ratios,
        "data": any(f"--{name}" in changed for name in data_flags),
    }
    return {name: values for name, values in changed.items() if not follows.get(name)}


def _ratio(old: object, new: object) -> Fraction | None:
    """Of two counts; None for any other setting."""
    return Fraction(new, old) if type(old) is int and type(new) is int and old > 0 else None
