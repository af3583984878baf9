"""Optimizer groups that descend different losses train as separate PyTorch optimizers do."""

import copy
import dataclasses
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exported import BATCH, STEPS, Task, configure, export
from torch import nn


def mlp(inputs, width, outputs):
    activation = nn.LeakyReLU(0.2)
    return nn.Sequential(
        nn.Linear(inputs, width), activation, nn.Linear(width, width), activation, nn.Linear(width, outputs)
    )


class Gan(nn.Module):
    """Nothing is detached, so each loss has a gradient for the other's weights too."""

    def __init__(self, width):
        super().__init__()
        self.generator, self.critic = mlp(2, width, 2), mlp(2, width, 1)

    def forward(self, real):
        fake = self.generator(torch.randn(real.shape[0], 2))
        # Instance noise keeps the generator from dropping modes.
        real_scores, fake_scores = (self.critic(x + 0.2 * torch.randn_like(x)) for x in (real, fake))
        critic = F.softplus(-real_scores).mean() + F.softplus(fake_scores).mean()
        return {"generator": F.softplus(-fake_scores).mean(), "critic": critic, "fake": fake}


class GivenNoise(Gan):
    """The critic's loss has a count of its own, which is 0 in some steps."""

    def forward(self, real, noise, labels):
        fake_scores = self.critic(self.generator(noise))
        scores = torch.cat([self.critic(real), fake_scores], 1)
        return {"generator": F.softplus(-fake_scores).mean(), "critic": F.cross_entropy(scores, labels)}


torch.manual_seed(0)
LABELS = torch.tensor([0, -100, 0, 1, -100, *[-100] * 5, 0, 0, -100])
# With the usual eps, rounding would decide the steps of biases whose gradients from real and fake cancel.
ADAM = {"lr": 0.01, "betas": [0.5, 0.9], "eps": 1e-3, "weight_decay": 0.1}
GROUPS = [
    {"params": "critic.4.*", "loss": "critic", "every": 2, "type": "sgd", "lr": 0.1, "momentum": 0.9},
    {"params": "critic.*", "loss": "critic", "every": 1},
]
TASK = Task(
    GivenNoise(12),
    (torch.randn(13, 2), torch.randn(13, 2), LABELS),
    optimizer={"type": "adamw", **ADAM, "every": 3, "ema_decay": 0.5, "groups": GROUPS},
)
CLIP = 0.05


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return export(TASK.module, TASK.inputs, tmp_path_factory.mktemp("losses") / "net.pt2")


def train_in_pytorch():
    net = copy.deepcopy(TASK.module)
    players = [
        ("generator", 3, torch.optim.AdamW(net.generator.parameters(), **ADAM)),
        ("critic", 1, torch.optim.AdamW(net.critic[:4].parameters(), **ADAM)),
        ("critic", 2, torch.optim.SGD(net.critic[4].parameters(), lr=0.1, momentum=0.9)),
    ]
    average = torch.optim.swa_utils.AveragedModel(net, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.5))
    batches = torch.arange(len(LABELS)).split(BATCH)
    history = []
    for step in range(1, STEPS + 1):
        losses = net(*(x[batches[(step - 1) % len(batches)]] for x in TASK.inputs))
        history.append({name: loss.item() for name, loss in losses.items() if not loss.isnan()})
        net.zero_grad()
        for name, loss in losses.items():
            due = [optimizer for own, every, optimizer in players if own == name and step % every == 0]
            weights = [weight for optimizer in due for weight in optimizer.param_groups[0]["params"]]
            if weights and not loss.isnan():
                loss.backward(inputs=weights, retain_graph=True)
                nn.utils.clip_grad_norm_(weights, CLIP)
        for *_, optimizer in players:
            optimizer.step()
        average.update_parameters(net)
    return history, net.state_dict(), {name: loss.item() for name, loss in average(*TASK.inputs).items()}


SPLITS = {
    "one rank": ({}, None),
    "sharded": ({"train.micro_batch": 1, "distributed.check_replicas_every": 1}, 3),
    "reproducible": ({"train.micro_batch": 2, "train.reproducible": True}, 2),
}


@pytest.mark.parametrize(("changes", "ranks"), SPLITS.values(), ids=SPLITS.keys())
def test_groups_follow_separate_optimizers_across_a_resume(lockstep, archive, changes, ranks):
    run = configure(lockstep, TASK, archive, changes | {"train.clip_grad_norm": CLIP})
    lockstep.train(run, "--set", "train.steps=4")
    job = lockstep.train(run, ranks=ranks)

    history, weights, evaluation = train_in_pytorch()
    assert [step["losses"] for step in run.steps().values()] == [pytest.approx(losses, abs=1e-5) for losses in history]
    assert list(run.losses().values()) == pytest.approx([losses["generator"] for losses in history], abs=1e-5)
    for name, values in run.weights().items():
        np.testing.assert_allclose(values, weights[name], atol=1e-4, err_msg=name)
    assert run.events("eval")[-1]["losses"] == pytest.approx(evaluation, abs=1e-5)
    assert run.events("guard") == []
    assert f"critic {evaluation['critic']:.3f}"[:-1] in job.stdout
    assert "Loss: critic" in (run.dir / "report.html").read_text()
    assert b"train/losses/critic" in next((run.dir / "tensorboard").iterdir()).read_bytes()


def test_audits_of_several_losses_change_nothing_and_name_a_wrong_rank(lockstep, archive):
    changes = {"train.clip_grad_norm": CLIP, "distributed.audit_every": 1, "checkpoint.every": 1}
    run = configure(lockstep, TASK, archive, changes)
    lockstep.train(run, "--drill", "bad_grad@3:0", ranks=2, exit_code=4)
    lockstep.train(run, ranks=2)
    assert [(event["guard"], event["step"], event["rank"]) for event in run.events("guard")] == [("audit", 3, 0)]
    history, *_ = train_in_pytorch()
    assert [step["losses"] for step in run.steps().values()] == [pytest.approx(losses, abs=1e-5) for losses in history]


def test_a_loss_without_targets_is_left_out_and_not_called_nan(lockstep, archive):
    task = dataclasses.replace(TASK, inputs=(*TASK.inputs[:2], torch.full_like(LABELS, -100)))
    run = configure(lockstep, task, archive, {"train.steps": 1})
    job = lockstep.train(run)
    assert [list(line["losses"]) for line in (run.steps()[1], *run.events("eval"))] == [["generator"]] * 2
    assert not re.search(r"\bnan\b|finite", job.stdout + job.stderr)


MISTAKES = {
    "no such loss": ({"optimizer.loss": "gen"}, 'is "gen", but the model returns "generator" and "critic"'),
    "a position in a dict": ({"optimizer.loss": 1}, 'is "1", but the model returns'),
}


@pytest.mark.parametrize(("changes", "words"), MISTAKES.values(), ids=MISTAKES.keys())
def test_a_wrong_loss_is_refused(lockstep, archive, changes, words):
    assert words in lockstep.train(configure(lockstep, TASK, archive, changes), exit_code=2).stderr


def test_plan_says_who_descends_what_and_warns_if_all_descend_the_first(lockstep, archive):
    job = lockstep.run("plan", configure(lockstep, TASK, archive).config)
    assert 'sgd at a rate of 0.1 on the loss "critic" every 2 steps' in job.stdout
    changes = {"optimizer.groups": [{"params": "generator.*", "loss": "generator"}]}
    job = lockstep.run("plan", configure(lockstep, TASK, archive, changes).config)
    assert 'every tensor descends the loss "generator", also "critic.0.weight"' in job.stderr


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(1, 1), nn.Linear(1, 1)

    def forward(self, x):
        return self.first(x).square().mean(), (self.second(x).square() + x.log()).mean()


def test_a_tuples_losses_go_by_position_and_a_nan_in_any_skips_the_step(lockstep):
    x = torch.ones(20, 1)
    x[17] = -1
    task = Task(Pair(), (x,), optimizer={"type": "sgd", "lr": 0.01, "groups": [{"params": "first.*", "loss": 0}]})
    archive = export(task.module, task.inputs, lockstep.folder / "net.pt2")
    assert 'Set "optimizer.loss" to "1".' in lockstep.train(configure(lockstep, task, archive), exit_code=2).stderr

    run = configure(lockstep, task, archive, {"optimizer.loss": 1, "train.steps": 4, "checkpoint.every": 1})
    lockstep.train(run)
    [skip] = run.events("guard")
    assert (skip["step"], skip["action"]) == (4, "skip")
    assert 'the loss "1" is NaN' in skip["message"]
    assert all((values == run.weights(3)[name]).all() for name, values in run.weights(4).items())


def test_a_gan_covers_every_mode_of_a_mixture_with_no_false_alarm(lockstep):
    torch.manual_seed(0)
    angles = torch.arange(8) * torch.pi / 4
    modes = 2 * torch.stack([angles.cos(), angles.sin()], 1)
    real = modes.repeat(256, 1) + 0.1 * torch.randn(2048, 2)
    groups = [{"params": "critic.*", "loss": "critic", "lr": 0.002}]
    optimizer = {"type": "adam", "lr": 0.001, "betas": [0.5, 0.999], "ema_decay": 0.99, "groups": groups}
    task = Task(Gan(64), (real,), optimizer=optimizer)
    changes = {
        "data.shuffle": True,
        "train.global_batch": 128,
        "train.steps": 3000,
        "train.log_every": 100,
    }
    run = configure(lockstep, task, export(task.module, task.inputs, lockstep.folder / "net.pt2"), changes)
    # A plain archive does not say whether eval() keeps the noise.
    [warning] = re.findall("warning: .*", lockstep.train(run).stderr)
    assert "still draw the random numbers" in warning
    assert run.events("guard") == []
    assert run.events("end")[0]["verdict"] == "undecided"
    assert "A longer run" not in (run.dir / "report.html").read_text()

    lockstep.run("predict", run.dir, "inputs.npz", "--out", "fake.npy")
    is_near = torch.cdist(torch.from_numpy(np.load(lockstep.folder / "fake.npy")), modes) < 0.35
    assert is_near.float().mean(0).min() > 0.04
    assert is_near.any(1).float().mean() > 0.7  # An even ring would have 0.45.
