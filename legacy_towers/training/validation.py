"""Validation during training, the best checkpoint, and early stopping."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from ..checkpoints.policy import CheckpointPolicy
from ..console import counted, listing, note, sentence, warn
from ..errors import Failure, UsageError
from ..inference.description import MODES, Inference, Metrics, usual_mode
from ..inference.evaluation import evaluate
from ..inference.held_out import held_out, spread
from ..inference.model import InferenceModel
from ..inference.net import Net
from ..inference.trained import trained_names
from ..inputs.examples import UnusableExample
from ..options import Options
from ..runs.folder import RunFolder
from ..towers import ema
from ..towers.randomness import seed_by_name
from ..towers.variables import all_variables
from .hooks import Hook, Run

_COUNTS = ("examples", "correct", "left_out")


@dataclass
class _Record:
    """What every checkpoint keeps of the validations before it.

    Attributes:
        measure: The metric and the data. Values of different measures cannot be compared.
        stale: Validations since the best.
    """

    measure: str
    best: float | None = None
    best_step: int | None = None
    stale: int = 0


class Validation(Hook):
    """Copies the weights into a graph and Session of its own, and scores them there as `evaluate` would.

    Being a hook, it has its state saved in the checkpoints.
    """

    def __init__(self, inference: Inference, options: Options, policy: CheckpointPolicy, folder: RunFolder) -> None:
        self._inference = inference
        self._options = options
        self._policy = policy
        self._folder = folder
        self._model: InferenceModel | None = None
        self._warnings: set[str] = set()
        self._has_loss = False
        self._validated: int | None = None

        self._monitor, self._mode = _monitor_and_mode(inference, options.monitor)
        self._sign = 1 if self._mode == "max" else -1

        self._examples = held_out(inference)
        total = len(self._examples)
        self._indices = spread(total, options.validation_examples)
        self._measure = f"{self._mode} {self._monitor} on {len(self._indices)} of {total}, {self._examples.fingerprint}"
        self._record = _Record(self._measure)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._record)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["measure"] == self._measure:
            self._record = _Record(**state)
        elif self._is_tracking:
            note("the validation data or metric has changed, so the best so far and the patience count start again")

    @property
    def is_out_of_patience(self) -> bool:
        patience = self._options.patience
        return patience is not None and self._record.stale >= patience

    def why_it_stopped(self) -> str:
        stale = counted(self._record.stale, "validation")
        return f"{self._monitor} has not improved for {stale}; {self._best_so_far()}"

    def is_best(self, number: int) -> bool:
        return self._options.keep_best and self._record.best_step == number

    def prepare(self, session: tf.Session, first_step: int, max_steps: int) -> None:
        """Tries one example, so that a fault in the description shows before any training."""
        every = self._options.validate_every or 1
        if max_steps // every <= first_step // every:
            if self._is_tracking:
                warn(f"--validate_every={every} gives no validation between steps {first_step} and {max_steps}.")
            return

        net = Net(self._inference)
        seed_by_name(net.graph, self._options.seed)  # --deterministic refuses to run a random op without a seed
        self._model = InferenceModel(self._inference, net)
        self._sources = self._variables_to_copy(self._model, session.graph)
        self._model.assign(session.run(self._sources))
        self._model.predict([self._examples.sample()[0]], preprocessed=True)
        if self._needs_monitor:
            self._check_monitor(self._model)
        if self._is_tracking:
            note(f"the best validation is the one with the {'highest' if self._sign > 0 else 'lowest'} {self._monitor}")

    def recover_best(self) -> None:
        """Brings the folder of the best checkpoint into line with the checkpoint that is resumed."""
        step = self._record.best_step
        if not self._options.keep_best or (step is not None and self._folder.recover_best(step)):
            return
        if step is not None:
            note(f"the best checkpoint, of step {step}, is gone, so the best so far and the patience count start again")
        self._record = _Record(self._measure)
        self._folder.best.rewind_to(0)

    def finish_interrupted_copy(self) -> None:
        """For a run that has ended, and may have been killed between its last save and the copy of it."""
        if self._options.keep_best and self._record.best_step is not None:
            self._folder.recover_best(self._record.best_step)

    def validate_if_due(self, run: Run, number: int, keep_alive: Callable[[], None]) -> Metrics | None:
        """`keep_alive` tells the other workers that this one is still at work."""
        if (number + 1) % (self._options.validate_every or 1) or number == self._validated:
            return None
        metrics = self._score(run.session, keep_alive)
        self._validated = number
        self._has_loss = "loss" in metrics

        is_monitored = self._needs_monitor or self._monitor in metrics
        improved = is_monitored and self._note_value(self._monitored(metrics), number)
        if self.is_best(number):
            run.request_save()
        if self.is_out_of_patience:
            run.request_stop()

        self._report(run, number, metrics, improved)
        return metrics

    def end(self, run: Run) -> None:
        if self.is_out_of_patience and self._validated is not None:
            note(f"stopped early, after step {self._validated}: {self.why_it_stopped()}")
            if self._has_loss and self._mode == "max" and self._record.best == 0:
                note(
                    f"{self._monitor} can stay 0 while a model learns. To go on and follow the loss, add --monitor=loss"
                )
        if self.best:
            note(f"the best checkpoint, of step {self._record.best_step}, is in {self.best}")

    @property
    def best(self) -> Path | None:
        """The folder of the best checkpoint, if one is kept."""
        is_kept = self._options.keep_best and self._record.best_step is not None
        return self._folder.best.folder if is_kept else None

    def close(self) -> None:
        if self._model:
            self._model.close()

    @property
    def _is_tracking(self) -> bool:
        return self._options.keep_best or self._options.patience is not None

    @property
    def _needs_monitor(self) -> bool:
        return self._is_tracking or bool(self._options.monitor)

    def _report(self, run: Run, number: int, metrics: Metrics, improved: bool) -> None:
        self._folder.write_validation(number, metrics, improved)
        shown = {name: value for name, value in metrics.items() if name not in _COUNTS}
        run.write_summary(number, {f"validation/{name}": value for name, value in shown.items()})

        values = ", ".join(f"{name} {value:.4f}" for name, value in shown.items())
        line = f"validation after step {number}: {values} on {counted(int(metrics['examples']), 'example')}"
        if self._monitor in metrics:
            line += "; the best so far" if improved else f"; {self._best_so_far()}"
        note(line)

    def _note_value(self, value: float, number: int) -> bool:
        """Returns whether it is an improvement, which a tie is not."""
        best = self._record.best
        if math.isfinite(value) and (best is None or self._sign * value > self._sign * best):
            self._record = _Record(self._measure, value, number)
            return True
        self._record.stale += 1
        return False

    def _best_so_far(self) -> str:
        if self._record.best is None:
            return f"no {self._monitor} has been finite"
        return f"the best is {self._record.best:.4f}, after step {self._record.best_step}"

    def _check_monitor(self, model: InferenceModel) -> None:
        """On one batch, which may be too little for a metric such as AUC. The first validation then tells."""
        batch = self._indices[: self._inference.batch_size]
        try:
            metrics = self._metrics(model, batch)
        except Exception:
            return
        self._monitored(metrics)

    def _monitored(self, metrics: Metrics) -> float:
        if self._monitor not in metrics:
            remedy = "Name one with --monitor, or with Inference's monitor=."
            if self._monitor == "loss":
                remedy = "Return a `loss` from Inference's metrics: only a plain classifier has one by default."
            raise UsageError(f"the metrics are {listing(metrics)}, and not {self._monitor}. {remedy}")
        return metrics[self._monitor]

    def _score(self, session: tf.Session, keep_alive: Callable[[], None]) -> Metrics:
        assert self._model
        self._model.assign(session.run(self._sources))
        return self._metrics(self._model, self._indices, keep_alive)

    def _metrics(
        self, model: InferenceModel, indices: list[int], keep_alive: Callable[[], None] = lambda: None
    ) -> Metrics:
        def leave_out(_index: int, fault: UnusableExample) -> None:
            self._warn_once(f"{sentence(fault)} Left out of validation.")

        return evaluate(
            model, self._examples, indices, on_unusable=leave_out, on_warning=self._warn_once, after_batch=keep_alive
        ).metrics

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            warn(warning)

    def _variables_to_copy(self, model: InferenceModel, graph: tf.Graph) -> dict[str, tf.Variable]:
        """The training graph's variable for each of the model's."""
        trained = all_variables(graph)
        if self._inference.ema:
            if not any(map(ema.is_average, trained)):
                raise UsageError("Inference has ema=True, so TowerTrainer needs ema_decay=.")
            trained = ema.averaged_weights(trained, "the run")

        wanted = model.net.variables
        sources = {name: trained[source] for name, source in trained_names(wanted, trained, self._policy).items()}
        unfit = [name for name in wanted if name not in sources or sources[name].shape != wanted[name].shape]
        if unfit:
            raise Failure(
                f"Inference's net has {listing(unfit)}, and tower_loss has no variable of that name and shape. "
                "Build the same net in both, in the same variable scopes."
            )
        return sources


def _monitor_and_mode(inference: Inference, flag: str | None) -> tuple[str, str]:
    """The description's `mode` is for its own `monitor`, and says nothing of another metric."""
    name = flag or inference.monitor
    metric, _, stated = name.rpartition(":")
    if flag and stated in MODES:
        return metric, stated

    mode = (inference.mode if name == inference.monitor else None) or usual_mode(name)
    if not mode:
        raise UsageError(f"say which {name} is the best, with --monitor={name}:min or --monitor={name}:max.")
    return name, mode
