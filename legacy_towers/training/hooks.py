"""Small hooks into the training loop, for printing, summaries and validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow.compat.v1 as tf

from ..console import say
from ..towers.gradients import GradientList
from ..towers.tower import Tower

if TYPE_CHECKING:
    from ..runs.folder import RunFolder


@dataclass(frozen=True)
class Step:
    """One finished step. Losses are from before its update."""

    number: int  # from 0
    loss: float  # the mean over towers
    tower_losses: list[float]
    learning_rate: float | None
    seconds: float
    fetched: Any = None  # the values of what this hook's `fetches` returned


@dataclass(frozen=True)
class StepGraph:
    """The built step. Hooks may rely on `towers` and `gradients`."""

    towers: list[Tower]  # this process's
    gradients: GradientList  # averaged
    model_variables: list[tf.Variable]
    summaries: list[tf.Tensor]
    fetches: dict[str, Any]  # running these is one step
    stop_asked: tf.Tensor
    iterator: tf.data.Iterator


@dataclass(frozen=True)
class Run:
    """A run in progress, as hooks see it."""

    session: tf.Session
    first_step: int  # where this launch began
    resumed_from: Path | None
    _folder: "RunFolder | None"
    _summary_every: int

    def summary_is_due(self, number: int) -> bool:
        return bool(self._folder and self._summary_every and number % self._summary_every == 0)

    def write_summary(
        self,
        number: int,
        scalars: Mapping[str, float] | None = None,
        histograms: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """Adds values for TensorBoard, under exactly these tags."""
        if folder := self._folder:
            folder.later(lambda: folder.events.add(number, scalars or {}, histograms or {}, ()))


class Hook:
    """Override what you need. On several machines, hooks run on worker 0 alone."""

    def build(self, graph: StepGraph) -> None:
        """Add ops here. A net built now shares the towers' variables."""

    def begin(self, run: Run) -> None:
        """The weights are in `run.session`, and the first step comes next."""

    def fetches(self, run: Run, number: int) -> Any:
        """Tensors to compute along with that step, in any structure."""
        return ()

    def after_step(self, run: Run, step: Step) -> None:
        """The update has been applied."""

    def before_save(self, run: Run, step: Step) -> None:
        """A checkpoint of this step is about to be written."""

    def end(self, run: Run) -> None:
        """The run has reached `max_steps` and is saved."""


class PrintProgress(Hook):
    """Prints the line that descendants of the CIFAR-10 example print, with the last tower's loss.

    Args:
        batch_size: Examples a tower.
        every: Steps between lines.
        line: A format string of time, step, loss, learning_rate, examples_per_sec and sec_per_batch.
    """

    def __init__(
        self,
        batch_size: int,
        *,
        every: int = 10,
        line: str = "{time}: step {step}, loss = {loss:.2f} "
        "({examples_per_sec:.1f} examples/sec; {sec_per_batch:.3f} sec/batch)",
    ) -> None:
        self._batch_size, self._every, self._line = batch_size, every, line

    def after_step(self, run: Run, step: Step) -> None:
        if step.number % self._every == 0:
            sec_per_batch = step.seconds / len(step.tower_losses)
            say(
                self._line.format(
                    time=datetime.now(),
                    step=step.number,
                    loss=step.tower_losses[-1],
                    learning_rate=step.learning_rate,
                    examples_per_sec=self._batch_size / sec_per_batch,
                    sec_per_batch=sec_per_batch,
                )
            )
