"""The five nets in PyTorch: channels last, with the fused routing, folded batch norm and early pooling of ours."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]
Loss = Callable[[Tensor, Tensor], Tensor]


def load(arrays: dict[str, np.ndarray]) -> Weights:
    def convert(array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if tensor.ndim == 4:
            tensor = tensor.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return tensor.requires_grad_()

    return {name: convert(array) for name, array in arrays.items()}


def _channels_last(images: Tensor) -> Tensor:
    return images.reshape(*images.shape[:3], -1).permute(0, 3, 1, 2).float()


def _dense(x: Tensor, w: Weights, scope: str) -> Tensor:
    return torch.addmm(w[f"{scope}/biases"], x, w[f"{scope}/weights"])


def captcha(w: Weights) -> Loss:
    def loss(images: Tensor, one_hot: Tensor) -> Tensor:
        x = _channels_last(images) / 255 - 0.5
        for n in range(1, 5):
            x = functional.conv2d(x, w[f"conv{n}/weights"], w[f"conv{n}/biases"], padding=1)
            x = functional.max_pool2d(x, 2).relu()
        x = _dense(_dense(x.permute(0, 2, 3, 1).flatten(1), w, "local1").relu(), w, "softmax_linear")
        return functional.cross_entropy(x.float().view(-1, 59), one_hot.argmax(-1).flatten())

    return loss


def capsnet(w: Weights) -> Loss:
    def loss(images: Tensor, labels: Tensor) -> Tensor:
        pixels = _channels_last(images) / 255
        x = functional.conv2d(pixels, w["Conv1_layer/weights"], w["Conv1_layer/biases"]).relu_()
        x = functional.conv2d(x, w["PrimaryCaps_layer/weights"], w["PrimaryCaps_layer/biases"], stride=2)
        inputs = functional.pad(x.permute(0, 2, 3, 1).reshape(-1, 1152, 8), (0, 1), value=1.0).flatten(1)
        scope = "DigitCaps_layer/DigitCaps_layer_w"
        weights = torch.cat(
            [w[f"{scope}/weights"].view(1152, 8, 10, 16), w[f"{scope}/biases"].view(1152, 1, 10, 16)], 1
        )

        # Routing, with one set of logits for the whole batch.
        logits = torch.zeros(1152, 1, 10, 1)
        for rounds_left in (2, 1, 0):
            totals = (inputs @ (weights * logits.softmax(2)).view(-1, 160)).float().view(-1, 10, 16)
            size = totals.square().mean(-1, keepdim=True)
            capsules = totals * (size / ((1 + size) * (size + 1e-9).sqrt()))
            if rounds_left:
                correlation = (inputs.T @ capsules.flatten(1)).view_as(weights)
                logits = logits + (correlation * weights).sum((1, 3), keepdim=True)

        # The margin loss and the reconstruction loss.
        present = functional.one_hot(labels, 10)
        score = capsules.norm(dim=-1)
        margin = present * (0.9 - score).relu().square() + 0.5 * (1 - present) * (score - 0.1).relu().square()
        decoder = "DigitCaps_layer/Decoder/fully_connected"
        x = _dense((capsules * present[..., None]).sum(1), w, decoder).relu()
        x = _dense(_dense(x, w, f"{decoder}_1").relu(), w, f"{decoder}_2").sigmoid()
        return margin.sum(-1).mean() + 0.0005 * (x - pixels.flatten(1)).square().mean()

    return loss


def crnn(w: Weights) -> Loss:
    lstm = torch.nn.LSTM(512, 256, 2, bidirectional=True)
    with torch.no_grad():
        for layer, direction in product(range(2), ("fw", "bw")):
            kernel = w.pop(f"{layer}/{direction}/basic_lstm_cell/kernel")
            bias = w.pop(f"{layer}/{direction}/basic_lstm_cell/bias")
            suffix = "_reverse" if direction == "bw" else ""
            # PyTorch has the forget gate before the candidate, and no forget bias of its own.
            gates = torch.arange(1024).view(4, 256)[[0, 2, 1, 3]].flatten()
            values = {"weight_ih": kernel[:512, gates].T, "weight_hh": kernel[512:, gates].T, "bias_ih": bias[gates]}
            for name, value in (values | {"bias_hh": (gates // 256 == 2).float()}).items():
                getattr(lstm, f"{name}_l{layer}{suffix}").copy_(value)
    w.update(lstm.named_parameters())

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        x = (_channels_last(images) - 128) / 128
        for n in range(1, 8):
            kernel = w[f"conv{n}/kernel"]
            bias = w[f"conv{n}/bias"]
            if n in (3, 5, 7):
                scale = w[f"bn{n}/gamma"] / math.sqrt(1.001)
                kernel = kernel * scale.view(-1, 1, 1, 1)
                bias = bias * scale + w[f"bn{n}/beta"]
            x = functional.conv2d(x, kernel, bias, padding=int(n < 7))
            if n in (1, 2):
                x = functional.max_pool2d(x, 2)
            elif n in (4, 6):
                x = functional.max_pool2d(x, 2, (2, 1), (0, 1))[..., 1:]
            x = x.relu()
        frames = lstm(x[:, :, 0].permute(2, 0, 1))[0]
        scores = _dense(frames.flatten(0, 1), w, "proj").relu().float().view(24, -1, 37).log_softmax(-1)
        lengths = torch.full([len(labels)], 24), (labels >= 0).sum(-1)
        return functional.ctc_loss(scores, labels.clamp(min=0), *lengths, blank=36, reduction="none").mean()

    return loss


def face(w: Weights) -> Loss:
    statistics = {name: (torch.zeros_like(v), torch.ones_like(v)) for name, v in w.items() if name.endswith("gamma")}

    def layer(x: Tensor, scope: str, stride: int = 1) -> Tensor:
        kernel = w[f"resnet_v1_50/{scope}/weights"]
        norm = f"resnet_v1_50/{scope}/BatchNorm"
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(
            x, *statistics[f"{norm}/gamma"], w[f"{norm}/gamma"], w[f"{norm}/beta"], True, 0.003
        )

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        x = functional.max_pool2d(layer(_channels_last(images), "conv1", 2).relu_(), 3, 2, ceil_mode=True)
        for block, units in enumerate((3, 4, 6, 3), 1):
            for unit in range(1, units + 1):
                scope = f"block{block}/unit_{unit}/bottleneck_v1"
                stride = 2 if unit == units and block < 4 else 1
                shortcut = layer(x, f"{scope}/shortcut") if unit == 1 else x[..., ::stride, ::stride]
                x = layer(layer(x, f"{scope}/conv1").relu_(), f"{scope}/conv2", stride).relu_()
                x = layer(x, f"{scope}/conv3").add_(shortcut).relu_()
        kernel = w["resnet_v1_50/logits/weights"]
        bias = w["resnet_v1_50/logits/biases"]
        return functional.cross_entropy(functional.linear(x.mean((2, 3)), kernel.flatten(1), bias).float(), labels)

    return loss


def slim(w: Weights) -> Loss:
    statistics = {name: (torch.zeros_like(v), torch.ones_like(v)) for name, v in w.items() if name.endswith("gamma")}
    decayed = [tensor for name, tensor in w.items() if name.endswith("weights")]

    def normalise(x: Tensor, scope: str) -> Tensor:
        gamma = f"{scope}/BatchNorm/gamma"
        return functional.batch_norm(x, *statistics[gamma], w[gamma], w[f"{scope}/BatchNorm/beta"], True, 0.1, 1e-3)

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        x = _channels_last(images) / 255 - 0.5
        for block, layers in enumerate((2, 2, 3), 1):
            for layer in range(1, layers + 1):
                scope = f"vgg/conv{block}/conv{block}_{layer}"
                x = normalise(functional.conv2d(x, w[f"{scope}/weights"], padding=1), scope)
                if layer == layers:
                    x = functional.max_pool2d(x, 2)
                x = x.relu_()
        x = normalise(x.permute(0, 2, 3, 1).flatten(1) @ w["vgg/fc4/weights"], "vgg/fc4").relu_()
        weight_decay = 0.0005 / 2 * sum(tensor.square().sum() for tensor in decayed)
        return functional.cross_entropy(_dense(x, w, "vgg/logits").float(), labels) + weight_decay

    return loss
