"""Builds a step for GPUs that are not there, and checks its placement."""

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

from ..console import listing
from ..graph.walk import ancestors
from ..inputs.batches import Inputs
from ..inputs.order import Share
from ..inputs.towers import TowerInputs
from ..towers.collectives import Collectives
from ..towers.placement import place_on
from ..towers.step import TrainingSpec, build_step
from .traffic import HOST, Traffic, all_reduce_bytes, size_of

# The ops of our models' towers that have no GPU kernel. docs/gpus.md says what they cost.
HOST_OPS = frozenset({"CTCLoss"})

# For what else crosses: batch norm's statistics, losses, seeds, and the input and gradient of CTCLoss.
_ALLOWANCE = 1.05


class SimulatedPlacement:
    """Where the ops of a step with one tower on each device would run, and what they would send."""

    def __init__(self, spec: TrainingSpec, inputs: Inputs, devices: Sequence[str]) -> None:
        options = spec.options
        towers = len(devices)
        self.placement = place_on(devices, HOST, towers, options)
        with tf.Graph().as_default(), tf.device(HOST):
            batches = TowerInputs(inputs, Share(0, 0, towers, towers, options.seed, options.shuffle)).batches
            step = build_step(spec, batches, self.placement, Collectives())
        self.traffic = Traffic(ancestors(tf.nest.flatten(step.fetches)))
        self.weight_bytes = sum(size_of(variable) for _, variable in step.for_hooks().gradients)
        self._batch_bytes = sum(map(size_of, tf.nest.flatten(batches[0])))

    def expected_bytes(self, device: str) -> int:
        """What the mode should cost that device in each direction."""
        towers = self.placement.towers
        if self.placement.replicated:
            weights = all_reduce_bytes(self.weight_bytes, len(towers))
        elif device == self.placement.variables:
            weights = self.weight_bytes * (len(towers) - towers.count(device))
        else:
            weights = self.weight_bytes * towers.count(device)
        return weights + self._batch_bytes * (len(towers) if device == HOST else 1)

    def faults(self) -> list[str]:
        traffic = self.traffic
        faults = []
        strays = sorted(f"{node.name} ({node.op})" for node in traffic.without_gpu_kernel if node.op not in HOST_OPS)
        if strays:
            faults.append(f"no GPU kernel for {listing(strays, 4)}")
        uncounted = sorted(tensor.name for tensor in traffic.of_unknown_size if tensor.dtype.is_floating)
        if uncounted:
            faults.append(f"values of unknown size cross between devices: {listing(uncounted, 4)}")
        for device in dict.fromkeys([self.placement.variables, *self.placement.devices]):
            moved = max(traffic.sent[device], traffic.received[device])
            expected = self.expected_bytes(device)
            if moved > _ALLOWANCE * expected:
                faults.append(f"{device} moves {moved:,} bytes per step, where {expected:,} are expected")
        return faults


def simulated_gpus(count: int) -> list[str]:
    return [f"/device:GPU:{number}" for number in range(count)]
