"""Groups of tensors and the average of the weights follow PyTorch."""

import math

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from twins import SGD, STEPS, assert_twins, cross_entropy, exported_state, save_state, sgd

LAYERS = [
    {"type": "linear", "out_features": 12},
    {"type": "tanh"},
    {"type": "linear", "out_features": 7},
    {"type": "tanh"},
    {"type": "linear", "out_features": 4},
]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def mlp():
    return nn.Sequential(nn.Linear(8, 12), nn.Tanh(), nn.Linear(12, 7), nn.Tanh(), nn.Linear(7, 4))


def samples(count=16 * STEPS):
    inputs = torch.randn(count, 8)
    return inputs, inputs[:, :4].argmax(1)


class Together:
    """Several optimizers as one. `share` gives the share of its full rate that each group has at a step."""

    def __init__(self, *optimizers, share=lambda step: 1, clip=math.inf):
        self.optimizers, self.clip = optimizers, clip
        self.schedules = [torch.optim.lr_scheduler.LambdaLR(one, lambda done: share(done + 1)) for one in optimizers]

    def zero_grad(self):
        for optimizer in self.optimizers:
            optimizer.zero_grad()

    def step(self):
        weights = [weight for one in self.optimizers for group in one.param_groups for weight in group["params"]]
        nn.utils.clip_grad_norm_(weights, self.clip)
        for part in *self.optimizers, *self.schedules:
            part.step()

    def state(self, model):
        """As optimizer.safetensors names it."""
        states = {weight: state for one in self.optimizers for weight, state in one.state.items()}
        return {
            f"{name}.{key}": values
            for name, weight in model.named_parameters()
            for key, values in states.get(weight, {}).items()
            if key != "step"
        }


def assert_same_state(run, expected, tolerance=1e-4):
    saved = load_file(run.checkpoint() / "optimizer.safetensors")
    assert saved.pop("step").item() == STEPS
    torch.testing.assert_close(saved, expected, rtol=0, atol=tolerance, check_dtype=False)


@pytest.mark.parametrize(("device", "ranks"), [("cpu", 2), ("reference", None)])
def test_groups_train_as_pytorchs_under_one_schedule_and_one_clip(lockstep, device, ranks):
    model = mlp()
    outer = {"lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.3}
    groups = [
        {"params": ["0.*"], "type": "sgd", "lr": 0.2, "momentum": 0.5},
        {"params": ["*.bias"], "lr": 0.03},
        {"params": ["4.*"], "type": "adamw"},
    ]
    changes = {
        "device": device,
        "model.layers": LAYERS,
        "optimizer": {"type": "adamw", "groups": groups, "no_decay": ["4.bias"]} | outer,
        "schedule": {"type": "linear", "warmup_steps": 2, "min_lr": 0.002},
        "train.clip_grad_norm": 0.3,
    }
    inheriting = [
        {"params": [model[2].bias], "lr": 0.03},
        {"params": [model[4].bias], "lr": 0.03, "weight_decay": 0},
        {"params": [model[2].weight]},
    ]
    optimizer = Together(
        torch.optim.SGD(model[0].parameters(), lr=0.2, momentum=0.5),
        torch.optim.AdamW(inheriting, **outer),
        torch.optim.AdamW([model[4].weight]),
        share=lambda step: step / 2 if step <= 2 else 1 - 0.8 * (step - 2) / (STEPS - 2),
        clip=0.3,
    )
    run = assert_twins(lockstep, changes, model, samples(), optimizer=optimizer, ranks=ranks)
    assert_same_state(run, optimizer.state(model))


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_evaluation_and_export_use_pytorchs_averaged_model(lockstep, device):
    model = nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 4))
    (inputs, labels), held_out = samples(), samples(20)
    changes = {
        "device": device,
        "data": {"train": lockstep.npy(inputs, labels), "eval": lockstep.npy(*held_out, name="eval"), "shuffle": False},
        "model.layers": [LAYERS[0] | {"out_features": 6}, {"type": "batch_norm"}, {"type": "tanh"}, LAYERS[-1]],
        "model.init_from": save_state(lockstep, model),
        "optimizer": SGD | {"lr": 0.1, "ema_decay": 0.8},
        "train.eval_every": 1,
    }
    run = lockstep.config(changes)
    lockstep.train(run)

    optimizer = sgd(model.parameters(), lr=0.1)
    averaged = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.8)).eval()
    losses = []
    for batch in zip(inputs.split(16), labels.split(16), strict=True):
        optimizer.zero_grad()
        cross_entropy(model(batch[0]), batch[1]).backward()
        optimizer.step()
        averaged.update_parameters(model)
        losses.append(cross_entropy(averaged(held_out[0]), held_out[1]).item())

    assert [event["loss"] for event in run.events("eval")] == pytest.approx(losses, abs=1e-4)
    torch.testing.assert_close(exported_state(lockstep, run), averaged.module.state_dict(), rtol=0, atol=1e-4)
    trained = load_file(run.checkpoint() / "model.safetensors")
    torch.testing.assert_close(trained, model.state_dict(), rtol=0, atol=1e-4)
