"""PyTorch's counterpart of a lockstep config. The options have PyTorch's names, so they are passed on as they are."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from lockstep.gpu_check.peer.train import OPTIMIZERS, PRESETS
from torch import nn

Section = Mapping[str, Any]
Built = TypeVar("Built")

LAYERS: dict[str, Callable[..., nn.Module]] = {
    "linear": nn.LazyLinear,
    "conv2d": nn.LazyConv2d,
    "max_pool2d": nn.MaxPool2d,
    "avg_pool2d": nn.AvgPool2d,
    "batch_norm": nn.LazyBatchNorm2d,
    "flatten": nn.Flatten,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "dropout": nn.Dropout,
}
LOSSES: dict[str, Callable[..., nn.Module]] = {"cross_entropy": nn.CrossEntropyLoss, "mse": nn.MSELoss}


def build(table: Mapping[str, Callable[..., Built]], section: Section, **more: object) -> Built:
    options = {**section, **more}
    return table[options.pop("type")](**options)


def build_model(config: Section, sample_shape: Sequence[int]) -> nn.Module:
    if "layers" not in config["model"]:
        return build(PRESETS, config["model"])
    model = nn.Sequential(*(build(LAYERS, layer) for layer in config["model"]["layers"]))
    model(torch.zeros(1, *sample_shape))  # The lazy layers learn their input sizes from this.
    return model


def build_loss(config: Section) -> nn.Module:
    return build(LOSSES, {"type": "cross_entropy", **config.get("loss", {})})


def build_optimizer(config: Section, parameters: Iterable[nn.Parameter], **more: object) -> torch.optim.Optimizer:
    return build(OPTIMIZERS, config["optimizer"], params=parameters, **more)
