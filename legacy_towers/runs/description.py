"""run.json: what a run folder says about the run that wrote it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..console import warn
from ..errors import Failure

NAME = "run.json"
FORMAT_VERSION = 1

# These choose when a run starts, stops and reports. They do not shape its curve.
BOOKKEEPING = frozenset(
    {
        *("max_steps", "epoch", "n_epochs", "restore", "restore_step", "train_dir", "logdir", "checkpoint"),
        *("checkpoint_dir", "checkpoint_every", "max_checkpoints", "summary_every", "validate_every"),
        *("log_device_placement", "profile", "peer_timeout", "require_gpus", "slurm", "thread_per_gpu"),
    }
)


def read(folder: Path) -> dict[str, Any]:
    """The folder's description; empty for a legacy folder, which has none."""
    path = folder / NAME
    if not path.is_file():
        return {}
    try:
        description = json.loads(path.read_bytes())
        version = int(description["format_version"])
        description["flags"] = dict(description["flags"])
    except (ValueError, KeyError, TypeError):
        warn(f"{path} cannot be read, and is ignored.")
        return {}
    if version > FORMAT_VERSION:
        raise Failure(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade legacy_towers."
        )
    return description


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The settings that both descriptions have, that shape a curve, and that differ."""

    def settings(description: Mapping[str, Any]) -> dict[str, Any]:
        flags = {f"--{k}": v for k, v in description.get("flags", {}).items() if k not in BOOKKEEPING}
        return flags | {k: description[k] for k in ("model", "towers", "batch", "data") if k in description}

    old, new = settings(before), settings(after)
    return {name: (old[name], new[name]) for name in old if name in new and old[name] != new[name]}
