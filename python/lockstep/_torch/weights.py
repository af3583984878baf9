"""Trained weights, from lockstep's files into a module."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

from lockstep._torch.working_copy import tensors_of

DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}


def read_safetensors(path: Path) -> dict[str, Tensor]:
    tensors = {}
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        header.pop("__metadata__", None)
        for name, entry in header.items():
            tensors[name] = torch.empty(entry["shape"], dtype=DTYPES[entry["dtype"]], device="cpu")
            file.seek(start + entry["data_offsets"][0])
            file.readinto(tensors[name].view(-1).view(torch.uint8).numpy().data)
    return tensors


def put_back(module: nn.Module, trained: dict[str, Tensor]) -> None:
    """In place, so that ties, dtypes, devices and an optimizer's references all stay."""
    with torch.no_grad():
        for name, tensor in tensors_of(module).items():
            new = trained.get(name)
            # A frozen float64 must not be rounded by its trip through float32.
            if new is not None and not torch.equal(tensor.to(new), new):
                tensor.copy_(new)
