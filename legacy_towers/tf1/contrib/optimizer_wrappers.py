"""The optimizers of `tf.contrib.opt` that add something to another: weight decay, or a moving average."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = [
    *("AdamWOptimizer", "DecoupledWeightDecayExtension", "MomentumWOptimizer", "MovingAverageOptimizer"),
    "extend_with_decoupled_weight_decay",
]

_Optimizer: Any = tf.train.Optimizer


class DecoupledWeightDecayExtension(_Optimizer):
    """Shrinks each variable before its update. The decay is not multiplied by the learning rate."""

    def __init__(self, weight_decay: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._weight_decay = weight_decay
        self._decayed: set[str] = set()

    def minimize(self, *arguments: Any, decay_var_list: Iterable[Any] | None = None, **options: Any) -> Any:
        # As in TensorFlow 1, the list has no effect here: every variable decays.
        return super().minimize(*arguments, **options)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Any = None, decay_var_list: Any = None
    ) -> Any:
        self._decayed = {variable.name for variable in decay_var_list or ()}
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _after_decay(self, grad: Any, var: Any, rows: Any = None) -> Any:
        if self._decayed and var.name not in self._decayed:
            return tf.control_dependencies([])

        # It waits for the gradient, or the forward pass could read the variable already shrunk.
        decay = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        with tf.control_dependencies([grad]):
            if rows is None:
                shrink = tf.assign_sub(var, decay * var)
            else:
                shrink = tf.scatter_sub(var, rows, decay * tf.gather(var, rows))
        return tf.control_dependencies([shrink])

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        with self._after_decay(grad, var):
            return super()._apply_dense(grad, var)

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        with self._after_decay(grad, var):
            return super()._resource_apply_dense(grad, var)

    def _apply_sparse(self, grad: Any, var: Any) -> Any:
        with self._after_decay(grad.values, var, grad.indices):
            return super()._apply_sparse(grad, var)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any) -> Any:
        with self._after_decay(grad, var, indices):
            return super()._resource_apply_sparse(grad, var, indices)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    return type("OptimizerWithDecoupledWeightDecay", (DecoupledWeightDecayExtension, base_optimizer), {})


class AdamWOptimizer(DecoupledWeightDecayExtension, tf.train.AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, tf.train.MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)


class MovingAverageOptimizer(_Optimizer):
    """Keeps a moving average of the variables that another optimizer trains."""

    def __init__(
        self, opt: Any, average_decay: float = 0.9999, num_updates: Any = None, sequential_update: bool = True
    ) -> None:
        super().__init__(use_locking=False, name="MovingAverage")
        self._optimizer = opt
        self._ema = tf.train.ExponentialMovingAverage(average_decay, num_updates)
        self._sequential_update = sequential_update
        self._swapped_names: dict[str, str] = {}

    def compute_gradients(self, *arguments: Any, **options: Any) -> Any:
        return self._optimizer.compute_gradients(*arguments, **options)

    def apply_gradients(self, grads_and_vars: Iterable[Any], global_step: Any = None, name: Any = None) -> Any:
        grads_and_vars = list(grads_and_vars)
        update = self._optimizer.apply_gradients(grads_and_vars, global_step=global_step, name=name)

        trained = [variable for gradient, variable in grads_and_vars if gradient is not None]
        with tf.control_dependencies([update] if self._sequential_update else []):
            average = self._ema.apply(trained)

        for variable in trained:
            average_name = self._ema.average(variable).op.name
            self._swapped_names[variable.op.name] = average_name
            self._swapped_names[average_name] = variable.op.name
        return tf.group(update, average, name="train_with_avg")

    def swapping_saver(
        self, var_list: Sequence[Any] | None = None, name: str = "swapping_saver", **options: Any
    ) -> Any:
        """A Saver that stores each average under its variable's name, and the variable under the average's."""
        if not self._swapped_names:
            raise RuntimeError("call apply_gradients or minimize before swapping_saver.")

        variables: Any = tf.global_variables() if var_list is None else var_list
        stored = variables if isinstance(variables, dict) else {variable.op.name: variable for variable in variables}
        by_name = {variable.op.name: variable for variable in stored.values()}

        swapped = {}
        for key, variable in stored.items():
            twin = self._swapped_names.get(variable.op.name, variable.op.name)
            if twin not in by_name:
                raise ValueError(f"var_list has {variable.op.name} but not {twin}.")
            swapped[key] = by_name[twin]
        return tf.train.Saver(swapped, name=name, **options)
