"""Trains any module in PyTorch and, from its archive, in lockstep, and compares the two.

    def test_my_model(lockstep):
        task = Task(MyModel(), (torch.randn(13, 8),), labels=torch.randint(4, (13,)))
        assert_follows_pytorch(lockstep, task, ranks=3)

Without labels, the model returns its own loss.
"""

import contextlib
import copy
import inspect
import os
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

STEPS = 10
BATCH = 5
OPTIMIZERS = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}


@dataclass
class Task:
    module: nn.Module
    inputs: tuple[Tensor, ...]  # All samples. A step takes BATCH of them, in order.
    labels: Tensor | None = None  # Integers for cross-entropy, or floats for the mean squared error.
    optimizer: dict = field(default_factory=lambda: {"type": "sgd", "lr": 0.01, "momentum": 0.9, "weight_decay": 0.01})
    name: str | None = None  # With $LOCKSTEP_TEST_CACHE, its archive and PyTorch's results are kept under this.

    def loss_type(self):
        if self.labels is None:
            return "model"
        return "mse" if self.labels.is_floating_point() else "cross_entropy"

    def run(self, module, samples=slice(None)):
        """The loss, and the prediction if there is one."""
        result = module(*(x[samples] for x in self.inputs))
        outputs = list(result.values()) if isinstance(result, dict) else result
        outputs = [outputs] if isinstance(outputs, Tensor) else outputs
        prediction = next((output for output in outputs if output.dim() > 0), None)
        prediction = result.get("logits", prediction) if isinstance(result, dict) else prediction
        if self.labels is None:
            return outputs[0], prediction
        criterion = F.mse_loss if self.labels.is_floating_point() else F.cross_entropy
        return criterion(prediction, self.labels[samples]), prediction


@contextlib.contextmanager
def without_randomness(module):
    """Yields a copy of `module` that has no dropout, no stochastic depth and no noise."""
    module = copy.deepcopy(module)
    for part in module.modules():
        is_dropout = any(word in type(part).__name__ for word in ("Drop", "StochasticDepth"))
        for rate in "dropout", "attention_dropout", "activation_dropout", "drop_prob", *["p"] * is_dropout:
            if isinstance(getattr(part, rate, None), float):
                setattr(part, rate, 0.0)
    with (
        mock.patch.object(F, "dropout", lambda x, *_, **__: x),
        mock.patch.object(torch, "randn_like", lambda x: torch.full_like(x, 0.5)),
    ):
        yield module


def export(module, inputs, path):
    """As plain PyTorch does it, with one dynamic axis."""
    batch = torch.export.Dim("batch")
    example = tuple(x[:BATCH].clone() for x in inputs)
    program = torch.export.export(module, example, dynamic_shapes=tuple({0: batch} for _ in inputs))
    torch.export.save(program, path)
    return path


def cached(lockstep, task, suffix, make):
    """The path of a file that `make(path)` has written."""
    cache = os.environ.get("LOCKSTEP_TEST_CACHE")
    path = Path(cache, task.name + suffix) if cache and task.name else lockstep.folder / f"net{suffix}"
    if not path.exists():
        draft = path.with_name(f"{os.getpid()}-{path.name}")
        make(draft)
        draft.rename(path)
    return path


def configure(lockstep, task, archive, changes=None, name="run"):
    """Writes the data and a config, and returns the run."""
    arguments = inspect.signature(task.module.forward).parameters
    arrays = dict(zip(arguments, (x.numpy() for x in task.inputs), strict=False))
    np.savez(lockstep.folder / "inputs.npz", **arrays)
    source = {"format": "npy", "inputs": {argument: f"inputs.npz:{argument}" for argument in arrays}}
    if task.labels is not None:
        np.save(lockstep.folder / "labels.npy", task.labels.numpy())
        source["labels"] = "labels.npy"
    config = {
        "data": {"train": source, "eval": source, "shuffle": False},
        "model": {"type": "exported", "path": archive},
        "loss.type": task.loss_type(),
        "optimizer": task.optimizer,
        "train.global_batch": BATCH,
        "train.steps": STEPS,
    }
    return lockstep.config(config | (changes or {}), name=name)


def train_in_pytorch(task, module):
    settings = dict(task.optimizer)
    optimizer = OPTIMIZERS[settings.pop("type")](module.parameters(), **settings)
    batches = torch.arange(len(task.inputs[0])).split(BATCH)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss, _ = task.run(module, batches[step % len(batches)])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return {"losses": losses, "state": module.state_dict()}


def assert_moved_alike(ours, theirs, initial, noisy=()):
    """Compares how far each tensor has moved, since that is little beside the tensor itself.

    One that PyTorch left alone must keep its bits, unless its name ends as one of `noisy`: those are trained, but their
    gradient is only rounding, which moves them on some CPUs and not on others.
    """
    assert {name: (x.dtype, x.shape) for name, x in ours.items()} == {
        name: (x.dtype, x.shape) for name, x in theirs.items()
    }
    for name, expected in theirs.items():
        error, move = (
            (other.double() - expected.double()).nan_to_num(1e9).where(other != expected, 0).norm().item()
            for other in (ours[name], initial[name])
        )
        rounding = 1e-6 * (expected.double().norm().item() + 1) if move > 0 or name.endswith(noisy) else 0
        assert error <= 0.02 * move + rounding, name


def assert_evaluates_as_pytorch(lockstep, task, run, module, predicts=True):
    """With the run's own weights in `module`."""
    module.load_state_dict(load_file(run.checkpoint() / "model.safetensors"), strict=True)
    with torch.no_grad():
        loss, prediction = task.run(module.eval())
    assert run.events("eval")[-1]["loss"] == pytest.approx(loss.item(), rel=1e-4, abs=1e-4)
    if predicts and prediction is not None:
        lockstep.run("predict", run.dir, "inputs.npz", "--out", "outputs.npy")
        ours = torch.from_numpy(np.load(lockstep.folder / "outputs.npy"))
        torch.testing.assert_close(ours, prediction, rtol=1e-3, atol=1e-4)


def assert_follows_pytorch(lockstep, task, ranks=None, changes=None, evaluates=True):
    """For STEPS steps, with the module's randomness off. Returns the run, and the job."""
    with without_randomness(task.module) as module:
        archive = cached(lockstep, task, "-plain.pt2", lambda path: export(copy.deepcopy(module), task.inputs, path))
        results = cached(lockstep, task, ".pt", lambda path: torch.save(train_in_pytorch(task, module), path))
        expected = torch.load(results)
        run = configure(lockstep, task, archive, changes)
        job = lockstep.train(run, ranks=ranks, timeout=900)

        assert list(run.losses().values()) == pytest.approx(expected["losses"], abs=1e-3)
        assert_moved_alike(
            load_file(run.checkpoint() / "model.safetensors"), expected["state"], task.module.state_dict()
        )
        assert run.events("guard") == []
        if evaluates:
            assert_evaluates_as_pytorch(lockstep, task, run, module, predicts=not ranks)
    return run, job
