"""Hooks into the training loop, for printing, summaries, validation and schedules."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..checkpoints.matching import assign
from ..checkpoints.read import Tensors
from ..console import listing, say
from ..errors import Failure
from ..runs.folder import RunFolder
from ..towers.names import HOOK_SCOPE
from ..towers.step import StepGraph
from ..towers.variables import all_variables


@dataclass(frozen=True)
class Step:
    """One finished step. Losses are from before its update.

    Attributes:
        number: Counted from 0.
        loss, tower_losses: The first update's loss: its mean over towers, and each tower's.
        learning_rate: As the trainer's `learning_rate` gave it, or None.
        seconds: How long it took.
        fetched: The values of what this hook's `fetches` returned.
        losses: The mean over towers of each loss that `tower_loss` returned by name.
    """

    number: int
    loss: float
    tower_losses: list[float]
    learning_rate: float | None
    seconds: float
    fetched: Any = None
    losses: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Requests:
    """What hooks have asked of the loop."""

    stop: bool = False
    save: bool = False


@dataclass(frozen=True)
class Run:
    """A run in progress, as hooks see it.

    Attributes:
        session: It holds the variables. What a hook changes in it is saved, and reaches every worker.
        first_step: Where this launch began.
        resumed_from: The checkpoint that it resumed, or None.
    """

    session: tf.Session
    first_step: int
    resumed_from: Path | None
    _folder: RunFolder | None
    _summary_every: int
    _requests: Requests

    def summary_is_due(self, number: int) -> bool:
        return bool(self._folder and self._summary_every and number % self._summary_every == 0)

    def write_summary(
        self,
        number: int,
        scalars: Mapping[str, float] | None = None,
        histograms: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """Adds values for TensorBoard, under exactly these tags."""
        # They are written later, on another thread, so they are copied now.
        own_scalars = {tag: float(np.asarray(value).item()) for tag, value in (scalars or {}).items()}
        own_histograms = {tag: np.array(values) for tag, values in (histograms or {}).items()}
        if self._folder:
            self._folder.write_summary(number, own_scalars, own_histograms)

    def assign(self, variable: tf.Variable | str, value: Any) -> None:
        """Sets a variable, or the one of that name, such as a learning rate."""
        variables = all_variables(self.session.graph)
        name = variable if isinstance(variable, str) else variable.op.name
        if name not in variables:
            raise Failure(f"run.assign: there is no variable {name!r}. There are {listing(variables)}.")
        if not variables[name].shape.is_compatible_with(np.shape(value)):
            raise Failure(f"run.assign: {name} has the shape {variables[name].shape}, not {np.shape(value)}.")
        assign(self.session, variables, {name: value})

    def request_save(self) -> None:
        """Writes a checkpoint at the end of this step."""
        self._requests.save = True

    def request_stop(self) -> None:
        """Ends the run on every worker: this step is finished and saved, and `train` returns."""
        self._requests.stop = True


class Hook:
    """Override what you need. On several machines, hooks run on worker 0 alone."""

    def build(self, graph: StepGraph) -> None:
        """Add ops here. A net built now shares the towers' variables."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """In a resumed run, this receives what `state_dict` returned for the checkpoint."""

    def begin(self, run: Run) -> None:
        """The weights are in `run.session`, and the first step comes next."""

    def fetches(self, run: Run, number: int) -> Any:
        """Tensors to compute along with that step, in any structure."""
        return ()

    def after_step(self, run: Run, step: Step) -> None:
        """The update has been applied."""

    def after_validation(self, run: Run, step: Step, metrics: Mapping[str, float]) -> None:
        """The weights that this step left have been validated, as `--validate_every` asks."""

    def before_save(self, run: Run, step: Step) -> None:
        """A checkpoint of this step is about to be written."""

    def state_dict(self) -> dict[str, Any]:
        """What to keep of this hook in a checkpoint: numbers, strings, lists and dicts."""
        return {}

    def end(self, run: Run) -> None:
        """The run has reached `max_steps`, or a hook has asked it to stop, and it is saved."""


class PrintProgress(Hook):
    """Prints the line that descendants of the CIFAR-10 example print, with the last tower's loss.

    Args:
        batch_size: Examples per tower.
        every: Steps between lines.
        line: A format string of time, step, loss, losses, learning_rate, examples_per_sec and sec_per_batch.
    """

    def __init__(
        self,
        batch_size: int,
        *,
        every: int = 10,
        line: str = "{time}: step {step}, loss = {loss:.2f} "
        "({examples_per_sec:.1f} examples/sec; {sec_per_batch:.3f} sec/batch)",
    ) -> None:
        self._batch_size = batch_size
        self._every = every
        self._line = line

    def after_step(self, run: Run, step: Step) -> None:
        if step.number % self._every:
            return
        sec_per_batch = step.seconds / len(step.tower_losses)
        line = self._line.format(
            time=datetime.now(),
            step=step.number,
            loss=step.tower_losses[-1],
            losses=step.losses,
            learning_rate=step.learning_rate,
            examples_per_sec=self._batch_size / sec_per_batch,
            sec_per_batch=sec_per_batch,
        )
        say(line)


def state_of_hooks(hooks: Sequence[Hook]) -> Tensors:
    """What their `state_dict` methods return, as tensors of a checkpoint."""
    tensors = {}
    for name, hook in _by_name(hooks).items():
        state = hook.state_dict() if isinstance(hook, Hook) else {}
        if state:
            try:
                text = json.dumps(state, default=_as_json)
            except TypeError as error:
                raise Failure(f"{type(hook).__name__}.state_dict cannot be saved: {error}.") from None
            tensors[name] = np.frombuffer(text.encode(), np.uint8)
    return tensors


def restore_hooks(hooks: Sequence[Hook], tensors: Tensors) -> None:
    for name, hook in _by_name(hooks).items():
        if name in tensors:
            hook.load_state_dict(json.loads(tensors[name].tobytes()))


def _by_name(hooks: Sequence[Hook]) -> dict[str, Hook]:
    """By class rather than position, so that adding a hook of another class loses no state."""
    named = {}
    seen: Counter[str] = Counter()
    for hook in hooks:
        kind = type(hook).__name__
        named[f"{HOOK_SCOPE}{kind}/{seen[kind]}"] = hook
        seen[kind] += 1
    return named


def _as_json(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a {type(value).__name__} is no number, string, list or dict")
    return value.tolist()
