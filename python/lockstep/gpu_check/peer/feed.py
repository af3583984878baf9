"""Feeds PyTorch as lockstep is fed: each batch comes from the host's memory, and images travel as bytes."""

import ast
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


def read_npy(path: str) -> Tensor:
    """Only what benchmark/files.py writes. A GPU machine may lack NumPy."""
    content = bytearray(Path(path).read_bytes())
    start = 10 + int.from_bytes(content[8:10], "little")
    header = ast.literal_eval(content[10:start].decode().strip())
    element = {"|u1": torch.uint8, "<i8": torch.int64}[header["descr"]]
    return torch.frombuffer(content, dtype=element, offset=start).view(header["shape"])


def read_samples(source: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    if source["format"] == "npy":
        return read_npy(source["inputs"]), read_npy(source["labels"])
    tokens = torch.frombuffer(bytearray(Path(source["path"]).read_bytes()), dtype=torch.int16).long() & 0xFFFF
    return tokens[:-1].view(-1, source["context"]), tokens[1:].view(-1, source["context"])


def feed(inputs: Tensor, labels: Tensor, size: int, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """Whole batches in the files' order, without end. No loader slows it: a batch is a slice of pinned memory."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        inputs, labels = inputs.pin_memory(), labels.pin_memory()
    streams = torch.get_device_module(device)
    # On a stream of their own, the copies overlap the step before.
    copier = streams.Stream()
    for first in itertools.cycle(range(0, len(inputs) - size + 1, size)):
        with streams.stream(copier):
            batch = [part[first : first + size].to(device, non_blocking=True) for part in (inputs, labels)]
        streams.current_stream().wait_stream(copier)
        if on_gpu:
            for part in batch:
                part.record_stream(streams.current_stream())
        yield batch[0], batch[1].flatten()


class Normalize(nn.Module):
    """From bytes to floats, as lockstep's data.normalize. Images come out channels-last."""

    scale: Tensor
    shift: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("scale", 1 / (255 * torch.tensor(std)), persistent=False)
        self.register_buffer("shift", -torch.tensor(mean) / torch.tensor(std), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        by_channel = [-1] + [1] * (x.dim() - 2)
        floats = x.to(torch.float32, memory_format=torch.channels_last if x.dim() == 4 else torch.contiguous_format)
        return floats * self.scale.view(by_channel) + self.shift.view(by_channel)
