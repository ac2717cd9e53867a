"""Which ops each side runs. The script's call shows its own, and the old graph's are those that correspond."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...console import counted, listing
from ...graph.meta import MetaGraph
from ..old.run import OldRun
from ..old.updates import (
    TrainOp,
    Updates,
    by_scope,
    fed_otherwise,
    find_train_ops,
    gradient_writers,
    is_update,
    never_changed,
    possible_train_ops,
    updates_run_beside,
)
from ..verdict import Findings, Undecided
from .first_step import FirstStep, script_sources


class UpdatePairs:
    """Each train op of the old graph with the script's. A GAN has two, which are compared one after the other.

    Args:
        named: The old ops that the user says the old loop ran, if any.

    Attributes:
        pairs: The old side's updates and the script's. Those of the script's first call come first.
    """

    def __init__(self, old: OldRun, script: FirstStep, named: Sequence[str], findings: Findings) -> None:
        self._old = old
        self._script = script
        self._findings = findings
        self._old_optimizing = gradient_writers(old)
        self._optimizing = gradient_writers(script)
        self._theirs = _in_order(old, self._old_optimizing, "old")
        self._ours = _in_order(script, self._optimizing, "script's")
        self._named = find_train_ops(old, self._old_optimizing, named) if named else []

        # The train ops that one call runs together stay together.
        pairs = self._pair_train_ops()
        called = [pair for pair in pairs if pair[1].writers & self._optimizing & script.ran]
        later = [pair for pair in pairs if pair not in called]
        self.pairs = []
        if called:
            in_old, in_script = zip(*called)
            self.pairs.append(self._updates(_merged(in_old), _merged(in_script), script.ran))
        self.pairs += [self._updates(theirs, ours, set()) for theirs, ours in later]
        if not self.pairs:
            raise Undecided("None of the script's train ops trains the weights that the old ones do.")
        if later:
            findings.not_seen.append(
                f"When the script runs {listing(ours.name for _, ours in later)}, and with what inputs: "
                "the check stopped the script before that call."
            )

    def _pair_train_ops(self) -> list[tuple[TrainOp, TrainOp]]:
        theirs = list(self._theirs)
        ours = list(self._ours)
        pairs = list(zip(theirs, ours))
        if len(theirs) != len(ours):
            pairs = []
            while theirs and ours:
                best = max(((a, b) for a in theirs for b in ours), key=_likeness)
                pairs.append(best)
                theirs.remove(best[0])
                ours.remove(best[1])

        wanted = [op for op in self._theirs if not self._named or self._named_for(op)]
        pairs = [pair for pair in pairs if pair[0] in wanted]
        if len(pairs) < len(wanted) or (len(pairs) < len(self._ours) and not self._named):
            self._findings.unchecked.append(
                f"The old graph has {counted(len(self._theirs), 'train op')} "
                f"({listing(op.name for op in self._theirs)}), and the script had built {len(self._ours)} at its "
                f"first step. To compare only some, name them with --verify_train_op=NAME,NAME."
            )
        return pairs

    def _named_for(self, train_op: TrainOp) -> list[TrainOp]:
        return [op for op in self._named if op.writers & train_op.writers & self._old_optimizing]

    def _updates(self, theirs: TrainOp, ours: TrainOp, ran: set[str]) -> tuple[Updates, Updates]:
        """`ran` are the writers of the script's call, if it is the one that runs this train op."""
        old, script = self._old, self._script
        also_ran = _of_global_variables(script, ran - ours.writers)
        if self._named:
            theirs = _merged(self._named_for(theirs))
            old_beside = {writer for op in self._named if not op.trained for writer in op.writers} - theirs.writers
        else:
            old_beside = self._beside_old(theirs, also_ran)

        # A group may hold more than the call ran. That part counts only if the old side has it too.
        old_written = _written(old, theirs.writers | old_beside)
        unused = {op for op in ours.writers - ran - self._optimizing if script.writers[op][0] not in old_written}
        if ran:
            ours = replace(ours, writers=ours.writers - unused)

        # The script may run the rest in calls of their own.
        written = _written(script, ours.writers | also_ran)
        lacking = [writer for writer in old_beside if old.writers[writer][0] not in written]
        beside = also_ran | _counterparts(old, lacking, script)
        if ran and not self._named:
            self._ask_about((ours.writers | beside) - ran - self._optimizing, theirs, old_beside)
        return _as_updates(old, theirs, old_beside), _as_updates(script, ours, beside)

    def _beside_old(self, train_op: TrainOp, also_ran: set[str]) -> set[str]:
        """What the script's call ran beside its train op, and whatever else the checkpoint shows to have run."""
        old = self._old
        writers = set(train_op.writers)
        like_the_script = _counterparts(self._script, also_ran, old) - writers
        variables = _written(old, like_the_script)

        # A checkpoint that is numbered 0 may be from before the first step.
        statistics = [name for name in variables if old.nodes.attribute(name, "shape").shape.dim]
        layers = by_scope(statistics) if old.checkpoint.step > 1 else []
        never_run = {name for layer in layers if never_changed(old, layer) for name in layer}

        elsewhere = fed_otherwise(old, writers, script_sources(old.nodes)).union(*(op.writers for op in self._theirs))
        elsewhere |= {writer for writer, (name, *_) in old.writers.items() if name in variables}
        seen = Findings()
        step = old.find_step(self._old_optimizing & writers, writers)
        further = updates_run_beside(old, writers, elsewhere, step, "first", seen)
        self._findings.paired += seen.paired
        self._findings.unchecked += seen.unchecked

        like_the_script = {writer for writer in like_the_script if old.writers[writer][0] not in never_run}
        return like_the_script | _of_global_variables(old, further)

    def _ask_about(self, unseen: Iterable[str], train_op: TrainOp, old_beside: set[str]) -> None:
        """The script's call left these writers out. Both sides run them, which is right only if a later call does."""
        script = self._script
        variables = sorted(_written(script, _of_global_variables(script, unseen)))
        if not variables:
            return
        if len(self._ours) > 1:
            self._findings.not_seen.append(f"Whether the script updates {listing(variables, 3)} after its first call.")
            return
        names = ",".join([train_op.name, *_handles(self._old, old_beside)])
        self._findings.unchecked.append(
            f"The script's first training call does not update {listing(variables, 3)}, which the old loop seems to "
            f"have done. If a later call does, say so with --verify_train_op={names}."
        )


def _in_order(run: MetaGraph, optimizing: set[str], whose: str) -> list[TrainOp]:
    train_ops = possible_train_ops(run, optimizing, whose)
    return sorted(train_ops, key=lambda op: min(map(run.nodes.position.__getitem__, op.writers & optimizing)))


def _likeness(pair: tuple[TrainOp, TrainOp]) -> float:
    theirs, ours = pair
    return len(theirs.trained & ours.trained) / len(theirs.trained | ours.trained)


def _merged(train_ops: Sequence[TrainOp]) -> TrainOp:
    writers = frozenset().union(*(op.writers for op in train_ops))
    trained = frozenset().union(*(op.trained for op in train_ops))
    return TrainOp(",".join(op.name for op in train_ops), writers, trained)


def _as_updates(run: MetaGraph, train_op: TrainOp, beside: set[str]) -> Updates:
    """A step counter that these do not advance is a variable like any other."""
    writers = train_op.writers | beside
    step = run.find_step(gradient_writers(run) & writers, writers)
    return Updates([train_op], beside, step if step in _written(run, writers) else None)


def _written(run: MetaGraph, writers: Iterable[str]) -> set[str]:
    return {variable for writer in writers for variable in run.writers[writer]}


def _of_global_variables(run: MetaGraph, writers: Iterable[str]) -> set[str]:
    """The others keep metrics, which no step reads."""
    return {writer for writer in writers if run.writers[writer][0] in run.global_variables}


def _counterparts(run: MetaGraph, writers: Iterable[str], other: MetaGraph) -> set[str]:
    """The other graph's updates of the same variables. Where towers have one each, they go by their order."""
    chosen = set(writers)
    found: set[str] = set()
    for variable in _written(run, chosen):
        own, others = _updates_of(run, variable), _updates_of(other, variable)
        if len(own) == len(others):
            others = [counterpart for writer, counterpart in zip(own, others) if writer in chosen]
        found.update(others)
    return found


def _updates_of(run: MetaGraph, variable: str) -> list[str]:
    return [writer for writer, (name, *_) in run.writers.items() if name == variable and is_update(run, writer)]


def _handles(run: OldRun, writers: set[str]) -> list[str]:
    """Few names for many writers: their collection, or the ops that group them."""
    nodes = run.nodes
    collected = writers & nodes.ancestors(run.collection("update_ops"), control=True)
    names = ["update_ops"] if collected else []
    for writer in nodes.in_order(writers - collected):
        groups = [op for op in nodes.followers.get(writer, ()) if nodes.types[op] == "NoOp"]
        names.append(groups[0] if groups else writer)
    return list(dict.fromkeys(names))
