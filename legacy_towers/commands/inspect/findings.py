"""What `inspect` reports."""

import shlex
from collections.abc import Iterator

from ...errors import Failure

# A description is its lines, and a Failure for each thing that is wrong.
Findings = Iterator[str | Failure]


class Caveat(str):
    """A line about something that may need seeing to, though nothing is damaged."""


def guarded(findings: Findings) -> Findings:
    """What stops one description is its last finding, and does not stop the others."""
    try:
        yield from findings
    except Failure as failure:
        yield failure


def next_step(purpose: str, *words: object) -> str:
    """A line with a command to type."""
    return f"  to {purpose}: legacy-towers {shlex.join(map(str, words))}"
