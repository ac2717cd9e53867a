"""`TowerTrainer.verify`: builds the port's step at the old run's sizes, and hands it to the check."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from .._tf import compat
from ..console import counted, note
from ..graph.editor import CannotRun
from ..graph.nodes import node_of
from ..graph.walk import ancestors
from ..inputs.batches import StepInputs
from ..inputs.order import Share
from ..inputs.towers import TowerInputs
from ..options import Options
from ..towers.collectives import Collectives
from ..towers.placement import place, session_config
from ..towers.randomness import seed_by_name
from ..towers.review import review_step
from ..towers.step import build_step
from ..verify.bridge import Bridge
from ..verify.check import check
from ..verify.feeding import given_feeds
from ..verify.old_run import OldRun
from ..verify.old_step import OldStep
from ..verify.port import Port, flattened
from ..verify.verdict import UNDECIDED, Undecided, Verdict
from .launch import Plan


class Sizes(NamedTuple):
    towers: int
    batch: int | None  # per tower; None where it may vary

    def __str__(self) -> str:
        examples = f" of {counted(self.batch, 'example')}" if self.batch else ""
        return counted(self.towers, "tower") + examples


@dataclass
class Verification:
    """One old run, and what the user said about it.

    Attributes:
        options: Those of --verify are read from here.
        resize: Called with the port's sizes and the old ones, where they differ. It may leave by an exception.
    """

    path: Path
    options: Options
    resize: Callable[[Sizes, Sizes, Bridge], None] = lambda _ours, _theirs, _bridge: None
    _old: OldStep | None = None

    def verdict(self, plan: Plan, bridge: Bridge) -> Verdict:
        try:
            return self._verdict(plan, bridge)
        except (Undecided, CannotRun) as reason:
            return Verdict(UNDECIDED, str(self._old.run.checkpoint.path if self._old else self.path), [], [str(reason)])

    def _verdict(self, plan: Plan, bridge: Bridge) -> Verdict:
        old = self._old_step(plan.step.options)
        ours = Sizes(plan.num_towers, _batch_size(plan))
        old_batches = old.batch_sizes()
        fits = not old_batches or not ours.batch or ours.batch in old_batches
        theirs = Sizes(len(old.towers), ours.batch if fits else old_batches[0])
        if theirs == ours:
            return self._check(old, plan, bridge)

        # The program's flags are the sure way to those sizes, since a schedule or a net may depend on them too.
        self.resize(ours, theirs, bridge)
        advice = f"The old run had {theirs}, and the port has {ours}. Pass the flags that give it those sizes."
        inputs = copy(plan.inputs)
        if isinstance(inputs, StepInputs) and theirs.batch:
            inputs.batch_size = theirs.batch
        try:
            verdict = self._check(old, replace(plan, num_towers=theirs.towers, inputs=inputs), bridge)
        except (ValueError, AssertionError):
            raise Undecided(advice) from None
        if verdict:
            return replace(verdict, paired=[f"The port was given the old run's {theirs}.", *verdict.paired])
        return replace(verdict, verdict=UNDECIDED, reasons=[advice, *verdict.reasons])

    def _old_step(self, options: Options) -> OldStep:
        if not self._old:
            try:
                run = OldRun(self.path)
                note(f"checking against {run.checkpoint.path} and its graph")
                fed = map(node_of, given_feeds(self.options.verify_feed, run.nodes))
                self._old = OldStep(run, self.options.verify_train_op, fed, options.update_ops)
            except (LookupError, TypeError, AttributeError) as error:
                raise Undecided(f"The .meta file of {self.path} is damaged: its ops do not fit ({error!r}).") from None
        return self._old

    def _check(self, old: OldStep, plan: Plan, bridge: Bridge) -> Verdict:
        precision = plan.step.options.precision
        options = replace(
            plan.step.options, precision="float32", tensor_float_32=False, require_gpus=False, variable_update="shared"
        )
        with ExitStack() as stack:
            port = _start_port(replace(plan, step=replace(plan.step, options=options)), bridge, stack)
            verdict = check(old, port, plan.policy, bridge, given_feeds(self.options.verify_feed, old.nodes))
        if precision != "float32":
            verdict.not_seen.append(f"--precision={precision}: the port ran in float32.")
        if plan.step.options.variable_update != "shared":
            verdict.not_seen.append("--variable_update=replicated: the port ran with shared variables.")
        return verdict


def _start_port(plan: Plan, bridge: Bridge, stack: ExitStack) -> Port:
    """All towers run in this process, with no run folder and no hooks."""
    options = plan.step.options
    placement = place(plan.num_towers, options, task="")
    # The step is built as it would train. It runs beside the old ops, some of which determinism would refuse.
    with compat.repeatable_kernels(options.deterministic), tf.Graph().as_default() as graph, tf.device(placement.host):
        inputs = TowerInputs(plan.inputs, _share(plan))
        step = build_step(plan.step, inputs.batches, placement, Collectives())
        review_step(ancestors([*tf.nest.flatten(step.fetches), inputs.initializer]))
        bridged = [flattened(bridge.inputs(batch)) if bridge.inputs else [] for batch in inputs.batches]
        tables = tf.tables_initializer()
        seed_by_name(graph, options.seed)

    session = tf.Session(graph=graph, config=session_config(options))
    stack.callback(session.close)
    port = Port(step, session, bridged)
    port.run(tables)
    port.run(inputs.initializer)
    stack.callback(session.run, inputs.destroy)
    return port


def _share(plan: Plan) -> Share:
    options = plan.step.options
    return Share(0, 0, plan.num_towers, plan.num_towers, options.seed, options.shuffle)


def _batch_size(plan: Plan) -> int | None:
    if isinstance(plan.inputs, StepInputs):
        return plan.inputs.batch_size
    with tf.Graph().as_default():
        batch = TowerInputs(plan.inputs, _share(plan)).batches[0]
    shapes = [part.shape for part in tf.nest.flatten(batch)]
    return shapes[0].as_list()[0] if shapes[0].rank else None
