"""Every model of the zoo trains and evaluates as in PyTorch. The large ones run only with LOCKSTEP_WHOLE_ZOO=1."""

import copy
import functools
import os

import pytest
import torch
from exported import Task, assert_evaluates_as_pytorch, assert_follows_pytorch, cached, configure, export
from zoo import ZOO

SAMPLES = 13
LARGE = {"resnet18", "efficientnet_b0", "convnext_tiny", "densenet121", "swin_t", "timm_vit_tiny", "whisper", "qwen2"}
WITH_OWN_LOSS = {"llama", "qwen2", "bert", "t5", "whisper", "vae", "clip"}
WITH_BATCH_NORM = {"resnet18", "mobilenet_v3_small", "efficientnet_b0", "densenet121", "conv1d"}
WHOSE_SAMPLES_INTERACT = WITH_BATCH_NORM | {"clip"}
WITH_DROPOUT = {
    "mobilenet_v3_small",
    "efficientnet_b0",
    "convnext_tiny",
    "swin_t",
    "vit",
    "timm_vit_tiny",
    "bert",
    "t5",
}
WITH_DROPOUT |= {"whisper", "lstm", "gru", "transformer_encoder", "conv1d", "graphsage"}


def models(names):
    skip = pytest.mark.skipif(not os.environ.get("LOCKSTEP_WHOLE_ZOO"), reason="set LOCKSTEP_WHOLE_ZOO=1 to run it")
    return [pytest.param(name, marks=[skip] if name in LARGE else []) for name in ZOO if name in names]


def more_samples(example):
    """Floats get other values. Ids keep theirs, so that masks and labels still fit them."""
    copies = [example.flip(-1), example.roll(1, -1)] if example.is_floating_point() else [example.flip(0), example]
    return torch.cat([example, *copies])[:SAMPLES]


@functools.lru_cache(maxsize=1)
def task_for(name):
    module, example = ZOO[name]()
    task = Task(module, tuple(map(more_samples, example)), name=name)
    # With five samples, deep batch norms amplify rounding errors from step to step, in PyTorch as here.
    task.optimizer["lr"] = 1e-5 if name in WITH_BATCH_NORM - {"conv1d"} else 0.003
    if name not in WITH_OWN_LOSS:
        with torch.no_grad():
            shape = copy.deepcopy(module)(*example).shape[1:]
        torch.manual_seed(1)
        task.labels = torch.randint(shape[0], (SAMPLES, *shape[1:])) if shape else torch.randn(SAMPLES)
    return task


@pytest.mark.parametrize("name", models(ZOO))
def test_it_follows_pytorch_on_one_rank(lockstep, name):
    # A contrastive loss is another one for each size of batch.
    assert_follows_pytorch(lockstep, task_for(name), evaluates=name != "clip")


@pytest.mark.parametrize("name", models(ZOO.keys() - WHOSE_SAMPLES_INTERACT))
def test_it_follows_pytorch_on_three_uneven_ranks(lockstep, name):
    assert_follows_pytorch(lockstep, task_for(name), ranks=3)


@pytest.mark.parametrize("name", models(WITH_DROPOUT))
def test_after_training_with_dropout_it_evaluates_as_eval_does(lockstep, name):
    task = task_for(name)
    archive = cached(lockstep, task, ".pt2", lambda path: export(copy.deepcopy(task.module), task.inputs, path))
    run = configure(lockstep, task, archive, {"train.steps": 2})
    assert "seems to" not in lockstep.train(run, timeout=900).stderr  # Nothing in the archive raises a doubt.
    assert_evaluates_as_pytorch(lockstep, task, run, copy.deepcopy(task.module))
