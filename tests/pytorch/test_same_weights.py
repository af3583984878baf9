"""Weights start as PyTorch's do, and move between the two through safetensors."""

import json
import math

import pytest
import torch
from comparison import assert_has, evaluate_in_pytorch, make_samples
from safetensors.torch import load_file, save_file

from bench.peer import build_model

SHAPE = (4, 5, 5)
LAYERS = [
    {"type": "conv2d", "out_channels": 512, "kernel_size": [5, 4], "groups": 2},
    {"type": "relu"},
    {"type": "flatten"},
    {"type": "dropout", "p": 0.3},
    {"type": "linear", "out_features": 512},
]
NO_LEARNING = {"optimizer": {"type": "sgd", "lr": 0}, "train.steps": 1}


def configure(lockstep, changes):
    """Returns the run, its config, and PyTorch's model for it."""
    torch.manual_seed(0)
    run = lockstep.config({"data.train.shape": SHAPE, "model.layers": LAYERS} | changes)
    config = json.loads(run.config.read_text())
    return run, config, build_model(config, SHAPE)


def kolmogorov_smirnov(a, b):
    """The largest gap between the distributions of two samples of one size, in units of its typical value."""
    a, b = a.flatten().sort().values, b.flatten().sort().values
    points = torch.cat([a, b])
    gaps = torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True)
    return gaps.abs().max().item() / math.sqrt(2 * len(a))


def test_initial_weights_are_distributed_as_in_pytorch(lockstep):
    run, _, model = configure(lockstep, NO_LEARNING)
    lockstep.train(run)

    weights = load_file(run.checkpoint() / "model.safetensors")
    for name, theirs in model.state_dict().items():
        # Samples of one distribution exceed 2.5 about once in 100,000 times.
        assert kolmogorov_smirnov(weights[name], theirs) < 2.5, name
        assert weights[name].abs().max().item() == pytest.approx(theirs.abs().max().item(), rel=0.03), name


def test_weights_that_pytorch_saved_come_back_unchanged(lockstep):
    path = lockstep.folder / "initial.safetensors"
    run, _, model = configure(lockstep, NO_LEARNING | {"model.init_from": path})
    save_file(model.state_dict(), path, metadata={"format": "pt"})
    lockstep.train(run, ranks=2)

    torch.testing.assert_close(load_file(run.checkpoint() / "model.safetensors"), model.state_dict(), rtol=0, atol=0)


def test_pytorch_loads_a_checkpoint_and_agrees_with_its_evaluation(lockstep):
    torch.manual_seed(1)
    held_out = make_samples(50, SHAPE, 4)
    data = {"train": lockstep.npy(*make_samples(64, SHAPE, 4)), "eval": lockstep.npy(*held_out, name="eval")}
    run, config, model = configure(lockstep, {"data": data, "optimizer.lr": 0.001})
    lockstep.train(run, ranks=2)

    model.load_state_dict(load_file(run.checkpoint() / "model.safetensors"))
    assert_has(json.loads(lockstep.run("eval", run.dir).stdout), evaluate_in_pytorch(config, model, *held_out))
