"""In bf16, an imported model strays from fp32 about as far as it does under PyTorch's autocast."""

import copy

import pytest
import torch
from exported import cached, configure, export, train_in_pytorch, without_randomness
from safetensors.torch import load_file
from test_zoo import task_for


def distance(state, other):
    return torch.stack([torch.dist(state[name].double(), other[name].double()) for name in other]).norm().item()


def largest_difference(losses, others):
    return max(abs(loss - other) for loss, other in zip(losses, others, strict=True))


@pytest.mark.parametrize("name", ["conv1d", "unet", "vit", "llama", "lstm"])
def test_bf16_is_as_near_to_fp32_as_autocast_is(lockstep, name):
    task = task_for(name)
    with without_randomness(task.module) as module:
        archive = cached(lockstep, task, "-plain.pt2", lambda path: export(copy.deepcopy(module), task.inputs, path))
        exact = train_in_pytorch(task, copy.deepcopy(module))
        # Without AVX-512, oneDNN has no LSTM in bf16, and PyTorch does not turn to its own by itself.
        kernels = torch.backends.mkldnn.flags(enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported(), allow_tf32=None)
        # Its cache would keep the first step's weights.
        with kernels, torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            theirs = train_in_pytorch(task, module)
    run = configure(lockstep, task, archive, {"precision": "bf16"})
    lockstep.train(run, timeout=900)

    ours = load_file(run.checkpoint() / "model.safetensors")
    assert 0.01 < distance(ours, exact["state"]) / distance(theirs["state"], exact["state"]) < 2
    allowed = 3 * largest_difference(theirs["losses"], exact["losses"]) + 1e-3
    assert largest_difference(run.losses().values(), exact["losses"]) < allowed
    assert run.events("guard") == []
