"""The PyTorch rewrite. It trains on one batch in memory until it is killed."""

import numpy as np
import torch

from . import torch_nets
from .timing import record
from .workloads import Workload


def train(name: str, workload: Workload, precision: str) -> None:
    """`name` is "eager" or "compiled"."""
    weights = torch_nets.load(dict(np.load("weights.npz")))
    loss_of = getattr(torch_nets, workload.model)(weights)
    if name == "compiled":
        loss_of = torch.compile(loss_of)
    parameters = list(weights.values())
    optimizer = _optimizer(workload.model, parameters)
    averages = [parameter.detach().clone() for parameter in parameters if workload.model == "face"]

    images, labels = map(torch.from_numpy, np.load("batch.npz").values())
    # Inductor cannot take the argmax of uint8, which captcha's labels are.
    towers = list(zip(images.chunk(workload.towers), labels.long().chunk(workload.towers)))

    while True:
        optimizer.zero_grad()
        total = 0.0
        for batch in towers:
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
                loss = loss_of(*batch) / workload.towers
            loss.backward()
            total += loss.item()
        optimizer.step()
        if averages:
            with torch.no_grad():
                torch._foreach_lerp_(averages, parameters, 1e-4)
        record(name, total)


def _optimizer(model: str, parameters: list[torch.Tensor]) -> torch.optim.Optimizer:
    if model == "face":
        return torch.optim.SGD(parameters, 0.01, fused=True)
    if model == "slim":
        return torch.optim.SGD(parameters, 0.01, momentum=0.9, fused=True)
    return torch.optim.Adam(parameters, 1e-3 if model == "capsnet" else 1e-4, fused=True)
