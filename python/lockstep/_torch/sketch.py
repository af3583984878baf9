"""A tensor of any size as a few numbers. src/setup/self_check/sketch.cpp computes the same.

A sketch is a random projection, so the distance between two sketches estimates that between their tensors.
"""

import math

import torch
from torch import Tensor

WIDTH = 31
# Masks, such as -inf, would hide all else.
LARGEST = 1e30
CHUNK_ROWS = 1 << 16


def pattern(count: int, seed: int) -> Tensor:
    """Pseudo-random float32 values, of either sign and with a size from 0.5 to 1.5."""
    bits = torch.arange(count, device="cpu") + seed * 1_000_003
    for _ in range(2):
        bits = (bits & 0x7FFFFFFF) * 0x45D9F3B
        bits ^= bits >> 23
    sizes = (bits >> 9 & 1023) / 1024 + 0.5
    return torch.where(bits >> 19 & 1 == 1, sizes, -sizes).float()


def cotangent(output: Tensor, index: int) -> Tensor:
    """The gradient that the check sends back through an output. Large outputs must not drown a loss."""
    return (pattern(output.numel(), index + 1) / math.sqrt(max(output.numel(), 1))).view(output.shape)


def filling(parameter: Tensor) -> Tensor:
    """What stands in for a parameter of zeros, which would hide the layers before it and any mistake in its use."""
    row = parameter.numel() // len(parameter) if parameter.dim() > 1 else 1
    return (pattern(parameter.numel(), 0) * (0.1 / math.sqrt(row))).view(parameter.shape)


def sketch(tensor: Tensor) -> Tensor:
    """Cuts the tensor into rows of WIDTH, and sums them with the weights of a pattern."""
    values = tensor.detach().to_dense().reshape(-1)
    weights = pattern(-(-len(values) // WIDTH), 0).double()
    total = torch.zeros(WIDTH, dtype=torch.float64, device="cpu")
    for first in range(0, len(weights), CHUNK_ROWS):
        chunk = values[first * WIDTH : (first + CHUNK_ROWS) * WIDTH].double()
        rows = torch.nn.functional.pad(chunk.masked_fill(chunk.abs() > LARGEST, 0), (0, -len(chunk) % WIDTH))
        total += weights[first : first + CHUNK_ROWS] @ rows.view(-1, WIDTH)
    return total
