"""What the check found, as text and as JSON."""

import json
from dataclasses import asdict, dataclass, field

from ..errors import Failure

SAME = "SAME"
DIFFERENT = "DIFFERENT"
UNDECIDED = "UNDECIDED"


# Advice that only a port's author can follow.
RENAMES = "To pair them by name, pass CheckpointPolicy(renames=...)."
EMA_DECAY = "`ema_decay` says which moving averages the port keeps."
NO_UPDATE_OPS = "If the old script never ran its UPDATE_OPS, --update_ops=none makes the port do the same."
FOR_PORTS = (RENAMES, EMA_DECAY, NO_UPDATE_OPS)


class Undecided(Failure):
    """The check cannot go on. The message is the reason."""


@dataclass(frozen=True)
class Difference:
    """One thing in which the port departs from the old graph.

    Attributes:
        cause: The likely kind: net, loss, gradient scale, gradient, optimizer, schedule, statistics or EMA.
        where: The layer or quantity.
        old, new: Its value in the old graph, and in the port.
        detail: Whatever else helps to find the mistake.
        op: The port's op at which it shows, if there is one.
    """

    cause: str
    where: str
    old: float | str
    new: float | str
    detail: str = ""
    op: str = field(default="", compare=False)

    def __str__(self) -> str:
        line = f"{self.cause}: {self.where}: old {shown(self.old)}, port {shown(self.new)}."
        return f"{line} {self.detail}".rstrip()


def shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.7g}"


@dataclass
class Findings:
    """What the stages of the check collect.

    Attributes:
        certain: Differences that hold however the inputs and random draws are paired.
        measured: Differences that were seen in a step.
        doubts: Why a measured difference may be the fault of the pairing, not of the port.
        unchecked: What is still open even if the programs agree.
    """

    certain: list[Difference] = field(default_factory=list)
    measured: list[Difference] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    paired: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    not_seen: list[str] = field(default_factory=list)

    def verdict(self, checkpoint: str) -> "Verdict":
        differences = self.certain if self.doubts and self.certain else self.certain + self.measured
        reasons = []
        if self.certain or (self.measured and not self.doubts):
            word = DIFFERENT
        elif self.measured or self.unchecked:
            word = UNDECIDED
            reasons = list(dict.fromkeys(self.unchecked + self.doubts))
        else:
            word = SAME
        checked = self.checked if word == SAME else []
        lists = [list(dict.fromkeys(lines)) for lines in (checked, self.paired, self.repaired, self.not_seen)]
        return Verdict(word, checkpoint, differences, reasons, *lists)


@dataclass(frozen=True)
class Verdict:
    """The result of `TowerTrainer.verify`. It is true only for SAME, and prints as the command's report.

    Attributes:
        verdict: "SAME", "DIFFERENT" or "UNDECIDED".
        checkpoint: The old checkpoint whose graph and state were used.
        differences: Where the port departs, the likeliest cause first.
        reasons: Why it is undecided.
        checked: What SAME covers.
        paired: What was taken to stand for what.
        repaired: Differences that were made on purpose.
        not_seen: What the check could not see.
    """

    verdict: str
    checkpoint: str
    differences: list[Difference] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    paired: list[str] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)
    not_seen: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == SAME

    def __str__(self) -> str:
        sections: dict[str, list] = {
            "Why": self.reasons,
            "Differences" if self.verdict == DIFFERENT else "Seen, but not certain": self.differences,
            "Checked": self.checked,
            "Paired": self.paired,
            "Repaired on purpose": self.repaired,
            "Not seen": self.not_seen if self else [],
        }
        lines = [f"{self.verdict}: the port against the graph of {self.checkpoint}"]
        for heading, entries in sections.items():
            if entries:
                lines.append(f"{heading}:")
                lines += [f"  - {entry}" for entry in entries]
        return "\n".join(lines)

    def as_json(self) -> str:
        # JSON has no NaN or infinity, so those become text.
        fields = json.loads(json.dumps(asdict(self)), parse_constant=str)
        return json.dumps({"same": bool(self)} | fields)
