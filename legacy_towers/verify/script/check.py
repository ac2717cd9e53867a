"""A script's check: each of its train ops goes through the stages beside the old graph's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...checkpoints.policy import CheckpointPolicy
from ...console import counted, listing, note
from ...errors import Failure
from ...graph.editor import CannotRun
from ...graph.nodes import node_of, short_name
from ...graph.writes import increment_of
from ..feed_choices import given_feeds
from ..old.run import OldRun
from ..old.step import OldStep
from ..old.updates import Updates, find_train_ops, gradient_writers, possible_train_ops
from ..stages import Stages, blaming_the_old_graph, pair_variables
from ..verdict import FOR_PORTS, Difference, Findings, Undecided, Verdict
from .first_step import FirstStep
from .inputs import pair_inputs, sources_of_both, take_batch, zero_settings
from .pipelines import compare_pipelines
from .program import ScriptPort, WholeProgram
from .starting_values import compare_starting_values, set_by_the_script
from .updates import UpdatePairs

_NEVER_SEEN = (
    "Python outside the graph, such as reading the examples, their order, or the loop's own conditions.",
    "The weights' initialisers, and branches that the first batch did not take.",
    "How each op rounds. Both graphs ran on today's TensorFlow, without the faster CPU kernels that `run` trains with, "
    "and without --precision.",
)
_PORT = re.compile(r"(?<=[Tt]he )port\b|(?<=, )port(?= )")
_PORT_SETTING = re.compile(r" \((--update_ops|`ema_decay`)\)")


class ScriptCheck:
    """Reads the old run, and refuses one that cannot be checked, before the script is started.

    Args:
        train_ops, feeds: The entries of --verify_train_op and --verify_feed.
    """

    def __init__(self, path: Path, train_ops: Sequence[str], feeds: Sequence[str]) -> None:
        self._named = train_ops
        with blaming_the_old_graph(path):
            self._old = old = OldRun.newest(path)
            self._given = given_feeds(feeds, old.nodes)
            if train_ops:
                find_train_ops(old, gradient_writers(old), train_ops)
            possible_train_ops(old, gradient_writers(old))
        self.checkpoint = old.checkpoint.path
        note(f"checking against {self.checkpoint} and its graph")

    def verdict(self, folder: Path) -> Verdict:
        """`folder` holds the script's first step."""
        findings = Findings()
        lines: Mapping[str, str] = {}
        try:
            script = _read(folder)
            lines = script.lines
            for theirs, ours in UpdatePairs(self._old, script, self._named, findings).pairs:
                own = self._compare(theirs, script, ours)
                if own.certain or own.measured:
                    findings.doubts = own.doubts
                for part in ("certain", "measured", "unchecked", "checked", "paired", "not_seen"):
                    getattr(findings, part).extend(getattr(own, part))
                if own.certain or own.measured:
                    break
        except Undecided as reason:
            findings.unchecked.insert(0, str(reason))

        findings.not_seen += _NEVER_SEEN
        verdict = findings.verdict(str(self.checkpoint))
        return replace(verdict, differences=[_located(difference, lines) for difference in verdict.differences])

    def _compare(self, theirs: Updates, script: FirstStep, ours: Updates) -> Findings:
        findings = Findings()
        try:
            old_sources, sources = sources_of_both(self._old, theirs, script, ours, findings)
            old_sources |= set(map(node_of, self._given)).difference(self._old.variables)
            with blaming_the_old_graph(self.checkpoint):
                old = WholeProgram(self._old, theirs, old_sources)
            _compare(old, ScriptPort(script, ours, sources), self._given, findings)
        except (Undecided, CannotRun) as reason:
            findings.unchecked.insert(0, str(reason))
        return findings


def in_a_scripts_words(report: str) -> str:
    """The stages speak of a port, and advise its author."""
    for advice in FOR_PORTS:
        report = report.replace(f" {advice}", "").replace(advice, "")
    return _PORT.sub("script", _PORT_SETTING.sub("", report))


def _read(folder: Path) -> FirstStep:
    try:
        return FirstStep(folder)
    except Failure:
        raise Undecided("The script's graph lists no trainable variables.") from None


def _located(difference: Difference, lines: Mapping[str, str]) -> Difference:
    if difference.op not in lines:
        return difference
    return replace(difference, detail=f"{difference.detail} See {lines[difference.op]}.".lstrip())


def _compare(old: WholeProgram, port: ScriptPort, given: Mapping[str, str], findings: Findings) -> None:
    if len(old.towers) != len(port.towers):
        raise Undecided(
            f"The old run had {counted(len(old.towers), 'tower')}, and the script has {len(port.towers)}. Give the "
            "script the flags that the old run had."
        )
    if not _count_alike(old, port, findings):
        return
    pairs = pair_variables(old, port, CheckpointPolicy(), {}, findings)
    if not pairs.fit:
        return
    compare_starting_values(old, port, pairs, given, findings)
    take_batch(port, findings)
    pairing = pair_inputs(old, port, given, findings)
    compare_pipelines(old.nodes, port.nodes, pairing, given, findings)

    stages = Stages(old, port, pairs, given, findings)
    paired = [place.variable for place in pairs.places.values()]
    with port.started([*paired, *filter(None, [port.step])]), stages.started() as both:
        both.pairing = pairing
        both.state |= set_by_the_script(old, port, pairs)
        stages.take_steps()

        zeros = zero_settings(port)
        if zeros and not findings.measured:
            port.batch |= {name: np.full_like(port.batch[name], 0.5) for name in zeros}
            findings.checked.append(
                f"The same steps again, with 0.5 in place of the 0 fed to {listing(map(short_name, zeros))}."
            )
            stages.take_steps()


def _count_alike(old: OldStep, port: OldStep, findings: Findings) -> bool:
    """Both step counters are set to each step's number, so no step shows what is added to them."""
    theirs, ours = (increment_of(side.nodes, side.step, side.increments()) if side.step else 0 for side in (old, port))
    is_alike = theirs == ours and bool(old.step) == bool(port.step)
    if not is_alike:
        op = min(port.increments() or port.optimizing)
        where = f"what a step adds to {old.step or port.step}"
        findings.certain.append(Difference("schedule", where, theirs, ours, op=op))
    return is_alike
