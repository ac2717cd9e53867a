"""Validation during training, the best checkpoint, and early stopping."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from ..checkpoints.policy import CheckpointPolicy
from ..console import counted, listing, note, warn
from ..errors import Failure, UsageError
from ..inference.description import Inference, Metrics
from ..inference.evaluation import evaluate, held_out
from ..inference.graph import Net
from ..inference.weights import DescribedModel, trained_names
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
        self._model: DescribedModel | None = None
        self._unusable: set[int] = set()
        self._validated: int | None = None

        # A part is spread over the whole, since data is often sorted by class.
        self._examples = held_out(inference)
        total = len(self._examples)
        count = min(options.validation_examples or total, total)
        self._indices = [index * total // count for index in range(count)]

        direction = inference.mode or "max"
        self._sign = 1 if direction == "max" else -1
        self._measure = f"{direction} {inference.monitor} on {count} of {total}, {self._examples.fingerprint}"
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
        return f"{self._inference.monitor} has not improved for {stale}; {self._best_so_far()}"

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
        self._model = DescribedModel(self._inference, net)
        self._sources = self._variables_to_copy(self._model, session.graph)
        self._model.assign(session.run(self._sources))
        self._model.predict([self._examples.sample()[0]], preprocessed=True)
        if self._is_tracking:
            self._check_monitor(self._model)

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

        is_monitored = self._is_tracking or self._inference.monitor in metrics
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
        if self._options.keep_best and self._record.best_step is not None:
            note(f"the best checkpoint, of step {self._record.best_step}, is in {self._folder.best.folder}")

    def close(self) -> None:
        if self._model:
            self._model.close()

    @property
    def _is_tracking(self) -> bool:
        return self._options.keep_best or self._options.patience is not None

    def _report(self, run: Run, number: int, metrics: Metrics, improved: bool) -> None:
        self._folder.write_validation(number, metrics, improved)
        shown = {name: value for name, value in metrics.items() if name not in _COUNTS}
        run.write_summary(number, {f"validation/{name}": value for name, value in shown.items()})

        values = ", ".join(f"{name} {value:.4f}" for name, value in shown.items())
        line = f"validation after step {number}: {values} on {counted(int(metrics['examples']), 'example')}"
        if self._inference.monitor in metrics:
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
            return f"no {self._inference.monitor} has been finite"
        return f"the best is {self._record.best:.4f}, after step {self._record.best_step}"

    def _check_monitor(self, model: DescribedModel) -> None:
        """On one batch, which may be too little for a metric such as AUC. The first validation then tells."""
        batch = self._indices[: self._inference.batch_size]
        try:
            metrics = evaluate(model, self._examples, batch, on_unusable=self._leave_out).metrics
        except Exception:
            return
        self._monitored(metrics)

    def _monitored(self, metrics: Metrics) -> float:
        monitor = self._inference.monitor
        if monitor not in metrics:
            raise UsageError(f"the metrics are {listing(metrics)}, and not {monitor}. Name one with monitor=.")
        return metrics[monitor]

    def _score(self, session: tf.Session, keep_alive: Callable[[], None]) -> Metrics:
        assert self._model
        self._model.assign(session.run(self._sources))
        result = evaluate(
            self._model, self._examples, self._indices, on_unusable=self._leave_out, after_batch=keep_alive
        )
        return result.metrics

    def _leave_out(self, index: int, fault: UnusableExample) -> None:
        if index not in self._unusable:
            self._unusable.add(index)
            warn(f"{fault} Left out of validation.")

    def _variables_to_copy(self, model: DescribedModel, graph: tf.Graph) -> dict[str, tf.Variable]:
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
