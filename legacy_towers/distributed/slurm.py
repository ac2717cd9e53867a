"""The tasks of a Slurm job step, from the variables that srun sets."""

import itertools
import os
import re

_FIRST_PORT = 8888


def step_tasks() -> tuple[list[str], int]:
    """Every task's address, node by node, and which of them is this process's.

    Raises:
        KeyError, ValueError: If a variable is missing, or makes no sense.
    """
    hosts = expand_hosts(os.environ["SLURM_STEP_NODELIST"])
    counts = expand_counts(os.environ["SLURM_STEP_TASKS_PER_NODE"])
    if len(hosts) != len(counts):
        raise ValueError(f"there are {len(hosts)} nodes, and task counts for {len(counts)}")
    ports = _ports(max(counts))
    addresses = [f"{host}:{port}" for host, count in zip(hosts, counts) for port in ports[:count]]

    # SLURM_PROCID goes node by node only under the block distribution.
    if "SLURM_NODEID" in os.environ and "SLURM_LOCALID" in os.environ:
        index = sum(counts[: int(os.environ["SLURM_NODEID"])]) + int(os.environ["SLURM_LOCALID"])
    else:
        index = int(os.environ["SLURM_PROCID"])
    if not 0 <= index < len(addresses):
        raise ValueError(f"this is task {index} of {len(addresses)}")
    return addresses, index


def expand_hosts(text: str) -> list[str]:
    """`a,gpu[9-10]` is a, gpu9 and gpu10. A name may have several brackets."""
    name = r"(?:[^,\[\]]|\[[^\[\]]+\])+"
    if not re.fullmatch(f"{name}(?:,{name})*", text):
        raise ValueError(f"{text!r} is not a list of hosts")

    hosts = []
    for pattern in re.findall(name, text):
        pieces = re.split(r"[\[\]]", pattern)  # every second piece was in brackets
        choices = [_numbers(piece) if position % 2 else [piece] for position, piece in enumerate(pieces)]
        hosts += ["".join(parts) for parts in itertools.product(*choices)]
    return hosts


def expand_counts(text: str) -> list[int]:
    """`2(x3),1` is 2, 2, 2 and 1."""
    counts = []
    for part in text.split(","):
        count, _, times = part.removesuffix(")").partition("(x")
        counts += [int(count)] * int(times or 1)
    return counts


def _numbers(ranges: str) -> list[str]:
    """`08-10,3` is 08, 09, 10 and 3: a range's first number gives the width."""
    numbers = []
    for part in ranges.split(","):
        first, _, last = part.partition("-")
        numbers += [str(number).zfill(len(first)) for number in range(int(first), int(last or first) + 1)]
    return numbers


def _ports(count: int) -> list[str]:
    """Those of `srun --resv-ports`, if there are enough: two jobs on one node cannot both have the usual ones."""
    reserved = os.environ.get("SLURM_STEP_RESV_PORTS")
    ports = _numbers(reserved) if reserved else []
    return ports if len(ports) >= count else [str(_FIRST_PORT + task) for task in range(count)]
