"""The functions that take a PyTorch module."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockstep._run import PathLike, Run

if TYPE_CHECKING:
    from torch import nn


def save_model(module: nn.Module, example_inputs: Any, path: PathLike) -> None:
    """Writes an archive for `"model": {"type": "exported", "path": ...}`. The module is left as it was.

    It holds the training and the evaluation graph, and a sample batch with PyTorch's outputs and gradients, against
    which lockstep checks itself before it trains.

    module: submodules in evaluation mode stay so in training, unless the whole module is in evaluation mode.
    example_inputs: a tuple of `forward`'s arguments, a lone tensor, or a dict of keyword arguments. Each tensor has the
        batch as its first axis.
    """
    from lockstep._torch.archive import write_archive
    from lockstep._torch.example import Example
    from lockstep._torch.working_copy import unwrap

    module = unwrap(module)
    write_archive(module, Example.of(module, example_inputs), Path(path))


def fit(
    module: nn.Module,
    inputs: Any,
    labels: Any = None,
    *,
    ranks: int | str = 1,
    run_dir: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    **config: Any,
) -> Run:
    """Trains a module from its current weights, and puts the new ones into it. So it does after Ctrl-C.

    inputs: an array or a tensor, or a dict or a tuple of them, for the arguments of `forward`. If the module
        takes floats, uint8 is divided by 255.
    labels: none if the module returns its own loss.
    ranks, set: as for `train`.
    run_dir: by default a new folder under runs/. A run that is there already is moved aside, and never resumed.
    config: any section or key of a config, such as `optimizer={"lr": 0.01}` or `precision="bf16"`. The defaults are
        AdamW, 10 epochs, batches of 64, and a loss that suits the labels.
    """
    from lockstep._torch.fit import fit_module
    from lockstep._torch.working_copy import unwrap

    return fit_module(unwrap(module), inputs, labels, config, changes=set or {}, ranks=ranks, run_dir=run_dir)
