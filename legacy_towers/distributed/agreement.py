"""What the workers of a job must have in common: flags, data and devices."""

import glob
import re
import socket
from collections import defaultdict
from typing import Any

import tensorflow.compat.v1 as tf

from .._tf.gpus import describe_gpus
from ..console import counted, listing, warn
from ..errors import Failure
from ..runs.description import Description, differences

Facts = dict[str, Any]

# A script need not declare what its flags are for, if their names say so.
_PATH_ENDINGS = ("dir", "path", "_file", "_filename", "_prefix", "dataset")
_ENDS_A_RUN = re.compile("epochs?$|^patience$")
# With --patience, these decide when a run ends too.
_VALIDATION = ("validate_every", "validation_examples")


def facts_of(description: Description, max_steps: int) -> Facts:
    """What this worker tells the others. Paths may differ between machines; the data's fingerprint may not."""
    flags = description["flags"]
    declared = [name for name in flags if name in description["paths"] or name.endswith(_PATH_ENDINGS)]
    shared = {name: value for name, value in flags.items() if name not in declared}
    ending = {name: value for name, value in shared.items() if _ENDS_A_RUN.search(name)}
    if flags.get("patience") is not None:
        ending |= {name: flags[name] for name in _VALIDATION}

    return description | {
        "flags": shared,
        "absl_flags": {},  # one such as --task_index is meant to differ, so these get only a warning
        "undeclared": {name: v for name, v in description["absl_flags"].items() if not name.endswith(_PATH_ENDINGS)},
        "found_paths": [name for name, value in shared.items() if _names_files(value)],
        "ending": {f"--{name}": value for name, value in ending.items()} | {"--max_steps (or the epochs)": max_steps},
        "layout": _layout(description["devices"]),
        "machine": socket.gethostname(),
        "cards": _cards(description["devices"]["towers"]),
    }


def refuse_differences(everyones: list[Facts]) -> None:
    chiefs, *others = everyones
    for worker, theirs in enumerate(others, 1):
        differing = differences(chiefs, theirs)
        # A flag that names files on both machines is a path, whatever it is called.
        for name in set(chiefs["found_paths"]) & set(theirs["found_paths"]):
            differing.pop(f"--{name}", None)
        for name, value in chiefs["ending"].items():
            if theirs["ending"].get(name, value) != value:
                differing[name] = (value, theirs["ending"][name])

        faults = [f"{name} is {a} on worker 0 and {b} on worker {worker}" for name, (a, b) in differing.items()]
        if faults:
            raise Failure(f"the workers disagree: {'; '.join(faults)}. Give all the same flags and data.")
        if chiefs["layout"] != theirs["layout"]:
            raise Failure(
                f"the workers' devices differ: worker 0 has {chiefs['layout']}, and worker {worker} "
                f"({theirs['machine']}) has {theirs['layout']}. Check its driver and CUDA_VISIBLE_DEVICES."
            )


def warn_of_uneven_workers(everyones: list[Facts]) -> None:
    versions = {str(facts["versions"].get("tensorflow")) for facts in everyones}
    models = {card["name"] for facts in everyones for card in facts["cards"]}
    for what, found in (("versions of TensorFlow", versions), ("GPUs", models)):
        if len(found) > 1:
            warn(f"the workers have different {what} ({listing(sorted(found))}), so their variables may drift apart.")

    for worker, facts in enumerate(everyones):
        differing = differences({"flags": everyones[0]["undeclared"]}, {"flags": facts["undeclared"]})
        for name, (chiefs, theirs) in differing.items():
            warn(f"{name} is {chiefs} on worker 0 and {theirs} on worker {worker}. Check that it is meant to differ.")

    # Not a refusal, since the slices of a partitioned card have one address.
    users = defaultdict(set)
    for worker, facts in enumerate(everyones):
        for card in facts["cards"]:
            users[f"{card['pci bus id']} of {facts['machine']}"].add(worker)
    for card, workers in users.items():
        if len(workers) > 1:
            warn(
                f"workers {listing(sorted(workers))} share the GPU at {card}, which NCCL refuses. "
                "Use fewer towers, or give each worker its own CUDA_VISIBLE_DEVICES."
            )


def _names_files(value: object) -> bool:
    """Whether a flag's value is a path or pattern that exists on this machine, or a list of them."""
    parts = value.split(",") if isinstance(value, str) else value
    if not parts or not isinstance(parts, list):
        return False
    return all(isinstance(part, str) and re.search("[/.]", part) and any(glob.iglob(part)) for part in parts)


def _layout(devices: dict[str, Any]) -> str:
    towers = set(devices["towers"])
    kind = tf.DeviceSpec.from_string(min(towers)).device_type
    variables = tf.DeviceSpec.from_string(devices["variables"]).device_type
    return f"towers on {counted(len(towers), kind)} and variables on a {variables}"


def _cards(towers: list[str]) -> list[dict[str, str]]:
    """The name and the address of each GPU that runs a tower."""
    devices = map(tf.DeviceSpec.from_string, set(towers))
    numbers = sorted(device.device_index for device in devices if device.device_type == "GPU")
    lines = describe_gpus() if numbers else []
    return [_card(lines[number]) for number in numbers]


def _card(description: str) -> dict[str, str]:
    """TensorFlow describes a GPU as `device: 0, name: NAME, pci bus id: ADDRESS, ...`."""
    card = {}
    for field in ("name", "pci bus id"):
        _, _, rest = description.partition(f"{field}: ")
        card[field] = rest.split(",")[0]
    return card
