"""The update rules of `tf.contrib.opt`, with the slots and the names that their checkpoints have."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.resource_variable_ops import is_resource_variable

__all__ = ["AdaMaxOptimizer", "LARSOptimizer", "LazyAdamOptimizer", "NadamOptimizer"]


def _apply(kernel: str, **inputs: Any) -> Any:
    """Runs one of TensorFlow's fused updates, on either kind of variable."""
    if not is_resource_variable(inputs["var"]):
        return getattr(tf.raw_ops, kernel)(**inputs).op

    handles = {name: inputs[name].handle for name in ("var", "m", "v", "accum") if name in inputs}
    return getattr(tf.raw_ops, f"Resource{kernel}")(**inputs | handles)


class _AdamVariant(tf.train.AdamOptimizer):
    """Sends both kinds of variable to `_update_all` for a dense gradient, and to `_update_rows` for a sparse one."""

    def _settings(self, var: Any) -> dict[str, Any]:
        beta1_power, beta2_power = self._get_beta_accumulators()
        settings = {
            "beta1_power": beta1_power,
            "beta2_power": beta2_power,
            "lr": self._lr_t,
            "beta1": self._beta1_t,
            "beta2": self._beta2_t,
            "epsilon": self._epsilon_t,
        }
        return {name: tf.cast(value, var.dtype.base_dtype) for name, value in settings.items() if value is not None}

    def _slots_of(self, var: Any) -> dict[str, Any]:
        return {"var": var, "m": self.get_slot(var, "m"), "v": self.get_slot(var, "v")}

    def _update_all(self, **inputs: Any) -> Any:
        return _apply("ApplyAdam", **inputs)

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        return self._update_all(grad=grad, use_locking=self._use_locking, **self._slots_of(var), **self._settings(var))

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        return _AdamVariant._apply_dense(self, grad, var)

    def _apply_sparse_shared(self, grad: Any, var: Any, indices: Any, scatter_add: Any) -> Any:
        return self._update_rows(grad, indices, **self._slots_of(var), **self._settings(var))


def _corrected_rate(lr: Any, beta1_power: Any, beta2_power: Any) -> Any:
    return lr * tf.sqrt(1 - beta2_power) / (1 - beta1_power)


class NadamOptimizer(_AdamVariant):
    """Adam with Nesterov momentum."""

    def _update_all(self, **inputs: Any) -> Any:
        return _apply("ApplyAdam", use_nesterov=True, **inputs)

    def _update_rows(
        self, grad: Any, rows: Any, var: Any, m: Any, v: Any, beta1: Any, beta2: Any, epsilon: Any, **rate: Any
    ) -> Any:
        # Every row's moments decay, but only the rows with a gradient move.
        with tf.control_dependencies([tf.assign(m, m * beta1), tf.assign(v, v * beta2)]):
            additions = [
                tf.scatter_add(m, rows, (1 - beta1) * grad),
                tf.scatter_add(v, rows, (1 - beta2) * grad * grad),
            ]
        with tf.control_dependencies(additions):
            first = tf.gather(m, rows)
            second = tf.gather(v, rows)

        ahead = (1 - beta1) * grad + beta1 * first
        return tf.group(tf.scatter_sub(var, rows, _corrected_rate(**rate) * ahead / (tf.sqrt(second) + epsilon)))


class LazyAdamOptimizer(_AdamVariant):
    """Adam that leaves alone the rows without a gradient, and their moments."""

    def _update_rows(
        self, grad: Any, rows: Any, var: Any, m: Any, v: Any, beta1: Any, beta2: Any, epsilon: Any, **rate: Any
    ) -> Any:
        first = beta1 * tf.gather(m, rows) + (1 - beta1) * grad
        second = beta2 * tf.gather(v, rows) + (1 - beta2) * grad * grad
        step = _corrected_rate(**rate) * first / (tf.sqrt(second) + epsilon)
        return _store_rows(rows, var, step, m, first, v, second)


class AdaMaxOptimizer(_AdamVariant):
    """Adam with the infinity norm for its second moment, which needs no bias correction."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        first_variable = min(var_list, key=lambda variable: variable.name)
        self._create_non_slot_variable(self._beta1, "beta1_power", first_variable)
        for variable in var_list:
            self._zeros_slot(variable, "m", self._name)
            self._zeros_slot(variable, "v", self._name)

    def _update_all(self, **inputs: Any) -> Any:
        return _apply("ApplyAdaMax", **inputs)

    def _update_rows(
        self, grad: Any, rows: Any, var: Any, m: Any, v: Any, beta1: Any, beta2: Any, epsilon: Any, **rate: Any
    ) -> Any:
        first = beta1 * tf.gather(m, rows) + (1 - beta1) * grad
        largest = tf.maximum(beta2 * tf.gather(v, rows), tf.abs(grad))
        step = rate["lr"] / (1 - rate["beta1_power"]) * first / (largest + epsilon)
        return _store_rows(rows, var, step, m, first, v, largest)

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Any:
        with tf.control_dependencies(update_ops):
            beta1_power, _ = self._get_beta_accumulators()
            advance = tf.assign(beta1_power, beta1_power * self._beta1_t)
        return tf.group(*update_ops, advance, name=name_scope)


def _store_rows(rows: Any, var: Any, step: Any, m: Any, first: Any, v: Any, second: Any) -> Any:
    moments = [tf.scatter_update(m, rows, first), tf.scatter_update(v, rows, second)]
    return tf.group(tf.scatter_sub(var, rows, step), *moments)


class LARSOptimizer(tf.train.MomentumOptimizer):
    """Momentum whose rate, for each layer, follows the ratio of the weights' norm to the gradient's."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Sequence[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, momentum, name=name, use_nesterov=use_nesterov)
        self._weight_decay = weight_decay
        self._eeta = eeta
        self._epsilon = epsilon
        self._skip_list = skip_list or ()

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        rate = self._learning_rate_tensor
        if not any(part in var.name for part in self._skip_list):
            weight_norm = tf.norm(var)
            grad_norm = tf.norm(grad)
            trust = self._eeta * weight_norm / (grad_norm + self._weight_decay * weight_norm + self._epsilon)
            rate *= tf.where((weight_norm > 0) & (grad_norm > 0), trust, 1.0)
            grad += self._weight_decay * var

        return _apply(
            "ApplyMomentum",
            var=var,
            accum=self.get_slot(var, "momentum"),
            lr=tf.ones([], grad.dtype),
            grad=grad * rate,
            momentum=self._momentum_tensor,
            use_nesterov=self._use_nesterov,
        )

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        return LARSOptimizer._apply_dense(self, grad, var)
