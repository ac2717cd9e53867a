"""Moving max pooling ahead of a layer's bias and ReLU. A maximum commutes with both, which then have less to do."""

from typing import NamedTuple

import tensorflow.compat.v1 as tf

from .._tf.rewritten_sessions import Nodes


class _Layer(NamedTuple):
    bias: tf.Operation | None
    relu: tf.Operation
    pool: tf.Operation

    @property
    def source(self) -> str:
        return (self.bias or self.relu).inputs[0].name

    @property
    def pooled(self) -> str:
        return f"{self.pool.name}/cpu_kernel/MaxPool"


def pool_early(nodes: Nodes) -> Nodes:
    """A `Rewrite`. The layer's activations can still be fetched, but no longer fed: the step now goes round them."""
    replacements: Nodes = {}
    for op in nodes:
        layer = _layer_ending_in(op) if op.type == "MaxPool" else None
        if layer and all(member in nodes for member in layer if member):
            replacements |= _reordered(layer)
    return replacements


def _layer_ending_in(pool: tf.Operation) -> _Layer | None:
    relu = pool.inputs[0].op
    if relu.type != "Relu" or pool.get_attr("data_format") != b"NHWC" or pool.get_attr("padding") == b"EXPLICIT":
        return None
    # Pooling over channels would mix the biases, and without a stride it would save nothing.
    if pool.get_attr("ksize")[3] != 1 or max(pool.get_attr("strides")) == 1:
        return None
    bias = relu.inputs[0].op
    has_bias = bias.type == "BiasAdd" and bias.get_attr("data_format") == b"NHWC"
    layer = _Layer(bias if has_bias else None, relu, pool)
    return None if any(op.control_inputs for op in layer if op) else layer


def _reordered(layer: _Layer) -> Nodes:
    """Nothing, unless the layer is trained and its gradient reaches the activations only through the pooling."""
    activations = layer.relu.outputs[0]
    readers = [op for op in activations.consumers() if op is not layer.pool]
    relu_gradients = [op for op in readers if op.type == "ReluGrad"]
    if not relu_gradients or not all(_follows_pool_gradient(op, layer) for op in relu_gradients):
        return {}

    replacements = {layer.pool: _forward(layer)}
    for relu_gradient in relu_gradients:
        replacements |= _backward(layer, relu_gradient)

    skipped = [layer.bias, layer.relu, *(op.inputs[0].op for op in relu_gradients)]
    for op in filter(None, skipped):
        op.graph.prevent_feeding(op.outputs[0])
    return replacements


def _follows_pool_gradient(relu_gradient: tf.Operation, layer: _Layer) -> bool:
    """Whether all that comes back to the ReLU comes through the pooling."""
    source = relu_gradient.inputs[0].op
    if source.type != "MaxPoolGrad" or source.inputs[1].op is not layer.pool:
        return False
    return source.inputs[0].op is layer.relu and not source.control_inputs and not relu_gradient.control_inputs


def _forward(layer: _Layer) -> list[tf.NodeDef]:
    nodes = [_like(layer.pool, layer.pooled, layer.source)]
    if layer.bias:
        name = f"{layer.pool.name}/cpu_kernel/BiasAdd"
        nodes.append(_like(layer.bias, name, layer.pooled, layer.bias.inputs[1].name))
    return [*nodes, _like(layer.relu, layer.pool.name, nodes[-1].name)]


def _backward(layer: _Layer, relu_gradient: tf.Operation) -> Nodes:
    pool_gradient = relu_gradient.inputs[0].op
    name = f"{relu_gradient.name}/cpu_kernel/ReluGrad"
    small = _like(relu_gradient, name, pool_gradient.inputs[2].name, layer.pool.name)
    large = _like(pool_gradient, relu_gradient.name, layer.source, layer.pooled, name)
    replacements = {relu_gradient: [small, large]}

    # Spreading a gradient over the pooled pixels leaves its sum as it was.
    for op in relu_gradient.outputs[0].consumers():
        if op.type == "BiasAddGrad" and op.get_attr("data_format") == b"NHWC" and not op.control_inputs:
            replacements[op] = [_like(op, op.name, name)]
    return replacements


def _like(op: tf.Operation, name: str, *inputs: str) -> tf.NodeDef:
    attributes = {key: value for key, value in op.node_def.attr.items() if not key.startswith("_")}
    return tf.NodeDef(name=name, op=op.type, input=inputs, device=op.device, attr=attributes)
