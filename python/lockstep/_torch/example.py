"""The arguments of one call of a module."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from lockstep._error import Error
from lockstep._torch.sketch import pattern

SAMPLES = 4


def arguments_of(module: nn.Module) -> dict[str, inspect.Parameter]:
    """Those of `forward`, but for `*args` and `**kwargs`."""
    every = inspect.signature(module.forward).parameters
    return {name: one for name, one in every.items() if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


@dataclass(frozen=True)
class Example:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @staticmethod
    def of(module: nn.Module, given: Any) -> "Example":
        """A few samples of `given`, on the CPU and with floats as float32."""
        if isinstance(given, Mapping):
            names = arguments_of(module)
            required = [name for name, one in names.items() if one.default is one.empty]
            takes_the_dict = len(required) == 1 and not given.keys() & names.keys()
            example = Example((given,), {}) if takes_the_dict else Example((), dict(given))
        else:
            example = Example(tuple(given) if isinstance(given, tuple | list) else (given,), {})
        example = Example(*_plain((example.args, example.kwargs)))

        sizes = {len(tensor) if tensor.dim() else 0 for tensor in example.tensors()}
        if len(sizes) != 1 or 0 in sizes:
            raise Error(
                "each example input must be a tensor whose first axis is the batch, but their shapes are "
                f"{[list(tensor.shape) for tensor in example.tensors()]}\n"
                "  What is the same for all samples belongs in the module, as a buffer."
            )
        return example.map(_few_samples)

    def tensors(self) -> list[Tensor]:
        return [leaf for leaf in self.leaves() if isinstance(leaf, Tensor)]

    def leaves(self) -> list[Any]:
        return pytree.tree_leaves((self.args, self.kwargs))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Example":
        return Example(*pytree.tree_map_only(Tensor, function, (self.args, self.kwargs)))

    @torch.inference_mode(False)
    def first(self, samples: int) -> "Example":
        """A copy, since `forward` may write to its inputs."""
        return self.map(lambda tensor: tensor[:samples].clone())

    @property
    def batch(self) -> int:
        return len(self.tensors()[0])


def _plain(value: Any) -> Any:
    """Export knows dicts and tensors, but not a tokenizer's output or NumPy's arrays."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    return torch.from_numpy(value.astype(value.dtype.newbyteorder("="))) if isinstance(value, np.ndarray) else value


def _few_samples(tensor: Tensor) -> Tensor:
    """Each input gets a tensor of its own: export takes one that is passed twice, as ids and labels, for one input."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    few = tensor.detach()[:SAMPLES].to("cpu", dtype).clone(memory_format=torch.contiguous_format)
    if len(few) == 1:  # Export would fix the batch at 1.
        few = torch.cat([few] * 3)
    if not few.is_floating_point() or not (few == few[0]).all():
        return few
    # Zeros would hide the first layer, and a batch norm would cancel equal samples.
    fractions = pattern(few.numel(), 0).abs().view(few.shape) - 0.5
    return torch.cat([few[:1], few[1:] * fractions[1:]]) if few.any() else fractions
