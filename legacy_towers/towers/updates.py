"""An update: which loss trains which variables, with which optimizer, and at which steps."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import listing, warn
from ..errors import Failure, UsageError
from ..options import Options
from .dependencies import after, only_if
from .gradients import GradientList, all_finite, clip_gradients, scale_gradients, values_of, without_missing
from .precision import LossScale
from .tower import LOSS, Losses
from .variable_update import SharedVariables
from .variables import by_name, in_scopes

Transform = Callable[[GradientList], GradientList]


@dataclass(frozen=True)
class Update:
    """One optimizer's part in the training step.

    Attributes:
        optimizer: `optimizer(global_step)` returns a `tf.compat.v1.train.Optimizer`, or a function that takes
            the list of (gradient, variable) and returns the op that applies them.
        loss: Which of the losses that `tower_loss` returns by name to minimise.
        scopes: Train only the variables whose names start with one of these.
        when: `when(step)` says whether the update is due at that step, counted from 0.
        reduction: Take the "mean" or the "sum" of the towers' gradients.
        per_tower: Changes each tower's list of (gradient, variable), before the reduction.
        transform: Changes that list after the reduction.
    """

    optimizer: Callable[[tf.Tensor], Any]
    _: KW_ONLY
    loss: str | None = None
    scopes: Sequence[str] = ()
    when: Callable[[int], object] | None = None
    reduction: str = "mean"
    per_tower: Transform | None = None
    transform: Transform | None = None

    def __post_init__(self) -> None:
        if not callable(self.optimizer):
            raise UsageError(
                "optimizer must be a function, as in `lambda global_step: tf.train.AdamOptimizer(1e-3)`, "
                f"not {self.optimizer!r}."
            )
        if isinstance(self.scopes, str):
            raise UsageError(f"scopes must be a list, such as [{self.scopes!r}].")
        if self.reduction not in ("mean", "sum"):
            raise UsageError(f"reduction must be 'mean' or 'sum', not {self.reduction!r}.")
        for name in ("when", "per_tower", "transform"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise UsageError(f"`{name}` must be a function, not {getattr(self, name)!r}.")


class BuiltUpdate:
    """An Update's ops in one graph.

    Attributes:
        loss: The name of its loss.
        tower_gradients: Each tower's gradients.
        tower_checks: For each tower, whether they are finite.
        gradients: What is applied.
        skip_gates: The tensors through which the rest of the step waits for this update. A step in which it
            is not due feeds them, and the Session then leaves its ops out.
    """

    def __init__(
        self,
        update: Update,
        step: tf.Tensor,
        options: Options,
        loss_scale: LossScale | None,
        variables: SharedVariables,
    ) -> None:
        self.definition = update
        self._variables = variables
        self._options = options
        self._loss_scale = loss_scale
        self._optimizer = update.optimizer(step)
        is_optimizer = hasattr(self._optimizer, "compute_gradients") and not hasattr(self._optimizer, "iterations")
        if not is_optimizer and not callable(self._optimizer):  # a Keras optimizer counts its `iterations`
            raise Failure(
                f"the optimizer function must return a tf.compat.v1.train.Optimizer, not {self._optimizer!r}."
            )
        self.loss = ""
        self.tower_gradients: list[GradientList] = []
        self.tower_checks: list[tf.Tensor] = []
        self.gradients: GradientList = []
        self.skip_gates: list[tf.Tensor] = []

    def is_due(self, number: int) -> bool:
        return self.definition.when is None or bool(self.definition.when(number))

    def compute_gradients(self, losses: Losses) -> None:
        """Adds the backward pass of the tower that is being built."""
        self.loss = self._choose_loss(losses)
        loss = losses[self.loss]
        if self._loss_scale:
            gradients = self._gradients_of(loss * self._loss_scale.value)
            gradients = scale_gradients(gradients, 1 / self._loss_scale.value)
        else:
            gradients = self._gradients_of(loss)
        if self.definition.per_tower:
            changed = _transformed(self.definition.per_tower, without_missing(gradients), "per_tower")
            by_id = {id(variable): gradient for gradient, variable in changed}
            gradients = [(by_id.get(id(variable)), variable) for _, variable in gradients]

        self.tower_gradients.append(gradients)
        self.tower_checks.append(self._skip_gate(all_finite(gradients)))

    def backward_pass(self, position: int) -> list[tf.Tensor]:
        """All that `compute_gradients` gave for one tower."""
        gradients = [gradient for gradient, _ in self.tower_gradients[position]]
        parts = tf.nest.flatten(gradients, expand_composites=True)
        return [self.tower_checks[position], *(part for part in parts if part is not None)]

    def set_gradients(self, reduced: GradientList) -> tf.Tensor:
        """Takes the gradients of all towers together, and returns a tensor that waits until they can be applied."""
        unused = [variable.op.name for gradient, variable in reduced if gradient is None]
        subject = "the loss" if self.loss == LOSS else f"the loss {self.loss!r}"
        if len(unused) == len(reduced):
            raise Failure(f"{subject} depends on none of the variables to train ({listing(unused)}).")
        if unused:
            warn(f"{subject} does not depend on {listing(unused)}, which it will not train.")

        self.gradients = without_missing(reduced)
        return self._skip_gate(self._variables.on_every_copy(self._transform_and_clip))

    def apply_gradients(self, condition: tf.Tensor) -> tf.Tensor:
        """Applies them if the condition holds, and returns a tensor that waits for that."""
        apply = partial(self._apply, self._variables.ready_to_apply(self.gradients))
        return self._skip_gate(self._variables.on_every_copy(lambda: only_if(condition, apply)))

    def run_when_due(self, op: tf.Operation) -> tf.Tensor:
        """A tensor that waits for the op, in the steps in which this update is due."""
        return self._skip_gate(after([op]))

    def _transform_and_clip(self) -> tf.Tensor:
        if self.definition.transform:
            self.gradients = without_missing(_transformed(self.definition.transform, self.gradients, "transform"))
        if self._options.clip_norm:
            self.gradients = clip_gradients(self.gradients, self._options.clip_norm)
        return after(values_of(self.gradients))

    def _apply(self, gradients: GradientList) -> Any:
        apply = getattr(self._optimizer, "apply_gradients", self._optimizer)
        applied = apply(gradients)
        if applied is None:
            raise Failure("a hand-written update must return the ops that change the variables.")
        return applied

    def _gradients_of(self, loss: tf.Tensor) -> GradientList:
        variables = self._variables_to_train()
        if not hasattr(self._optimizer, "compute_gradients"):
            return list(zip(tf.gradients(loss, variables), variables))
        # The update waits for all of them anyway, and gating would keep unneeded ones alive.
        return self._optimizer.compute_gradients(loss, variables, gate_gradients=tf.train.Optimizer.GATE_NONE)

    def _choose_loss(self, losses: Losses) -> str:
        name = self.definition.loss
        if name is None and len(losses) == 1:
            return next(iter(losses))
        if name is None and LOSS not in losses:
            raise Failure(f"tower_loss returned {listing(losses)}. Say which to minimise, with Update(..., loss=NAME).")
        if name is not None and name not in losses:
            returned = "one unnamed loss" if list(losses) == [LOSS] else listing(losses)
            raise Failure(f"an Update asks for the loss {name!r}, but tower_loss returned {returned}.")
        return name or LOSS

    def _variables_to_train(self) -> list[tf.Variable]:
        variables = by_name(tf.trainable_variables())
        if not variables:
            raise Failure("tower_loss created no trainable variable.")
        chosen = set(variables)
        if self.definition.scopes:
            chosen &= in_scopes(variables, self.definition.scopes, "Update's scopes")
        if self._options.trainable_scopes:
            chosen &= in_scopes(variables, self._options.trainable_scopes, "--trainable_scopes")
        if not chosen:
            raise UsageError(f"--trainable_scopes leaves nothing for the Update of {listing(self.definition.scopes)}.")
        return [variable for name, variable in variables.items() if name in chosen]

    def _skip_gate(self, tensor: tf.Tensor) -> tf.Tensor:
        self.skip_gates.append(tensor)
        return tensor


def _transformed(transform: Transform, gradients: GradientList, argument: str) -> GradientList:
    result = transform(gradients)
    pairs = list(result) if result is not None and not tf.is_tensor(result) else []
    if not pairs or not all(map(_is_gradient_and_variable, pairs)):
        raise Failure(f"an Update's `{argument}` must return a list of (gradient, variable).")
    return [(gradient, variable) for gradient, variable in pairs]


def _is_gradient_and_variable(pair: Any) -> bool:
    return isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], tf.compat.v2.Variable)
