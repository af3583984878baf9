"""An exported model's random numbers have PyTorch's distributions, and depend on the sample and never on the split."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exported import Task, configure, export
from safetensors.torch import load_file
from torch import nn


def time_first(x):
    return (
        F.dropout(x.transpose(0, 1).reshape(-1, x.shape[2]) * 2, 0.3).view(x.shape[1], -1, x.shape[2]).transpose(0, 1)
    )


def two_batches(x):
    first, second = F.dropout(torch.cat([x, 2 * x]).flatten(0, 1).relu(), 0.3).view(2, -1, *x.shape[1:])
    return first + second


# Each takes and gives [batch, channels, width].
DRAWS = {
    "dropout": lambda x: F.dropout(x, 0.3),
    "dropout_again": lambda x: F.dropout(x.clone(), 0.3, inplace=True),
    "dropout_of_all": lambda x: F.dropout(x, 1.0),
    "dropout_of_none": lambda x: F.dropout(x, 0.0),
    "dropout_on_axis_1": lambda x: F.dropout(x.transpose(0, 1), 0.3).transpose(0, 1),
    "dropout_batch_outermost": lambda x: F.dropout(x.flatten(0, 1), 0.3).view_as(x),
    "dropout_batch_innermost": time_first,
    "dropout_of_two_batches": two_batches,
    "dropout1d": lambda x: F.dropout1d(x, 0.3),
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.3, training=True),
    "feature_alpha_dropout": lambda x: F.feature_alpha_dropout(x, 0.3, training=True),
    "rrelu": lambda x: F.rrelu(-x, training=True),
    "bernoulli": lambda x: torch.bernoulli(x * 0.2),
    "bernoulli_": lambda x: torch.empty_like(x).bernoulli_(),
    "rand": lambda x: torch.rand(x.shape),
    "randn": torch.randn_like,
    "randn_again": torch.randn_like,
    "randn_on_axis_1": lambda x: torch.randn(x.shape[1], x.shape[0], x.shape[2]).transpose(0, 1),
    "randint": lambda x: torch.randint(-2, 5, x.shape).float(),
    "random_": lambda x: torch.empty_like(x).random_(3),
    "normal": lambda x: torch.normal(x, 3 * x),
    "normal_": lambda x: torch.empty_like(x).normal_(2, 0.5),
    "uniform_": lambda x: torch.empty_like(x).uniform_(-1, 3),
    "exponential_": lambda x: torch.empty_like(x).exponential_(4),
    "log_normal_": lambda x: torch.empty_like(x).log_normal_(0, 0.5),
    "geometric_": lambda x: torch.empty_like(x).geometric_(0.3),
    "cauchy_": lambda x: torch.empty_like(x).cauchy_(1, 2).atan(),
    "gumbel_softmax": lambda x: F.gumbel_softmax(x * torch.arange(4.0), tau=0.5),
    "multinomial": lambda x: torch.multinomial(x.flatten(0, 1) * torch.arange(1.0, 5), 4).view_as(x)[..., :1] + 0 * x,
    "multinomial_with_replacement": lambda x: (
        torch.multinomial(x.flatten(0, 1) * torch.arange(4.0), 4, replacement=True).view_as(x).float()
    ),
    "shared_noise": lambda x: torch.randn(x.shape[1:]).expand_as(x),
    "shared_permutation": lambda x: torch.randperm(x[0].numel()).view(x.shape[1:]).expand_as(x).float(),
}
CHANNELS, WIDTH = 1000, 4


class Recorder(nn.Module):
    """Each step of SGD adds the batch's mean of each draw, times its samples' `tags`, to that draw's weight."""

    def __init__(self):
        super().__init__()
        self.draws = nn.ParameterDict({name: torch.zeros(CHANNELS, WIDTH) for name in DRAWS})

    def forward(self, tags):
        x = torch.ones(tags.shape[0], CHANNELS, WIDTH)
        total = sum((self.draws[name] * draw(x)).sum((1, 2)) for name, draw in DRAWS.items())
        return total[:, None] * tags


TASK = Task(Recorder(), (torch.arange(1.0, 6)[:, None],), torch.full((5, 1), 1e15), {"type": "sgd", "lr": 1})


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return export(TASK.module, TASK.inputs, tmp_path_factory.mktemp("random") / "net.pt2")


def recorder(lockstep, archive, changes, name="run"):
    quiet = {"loss.type": "l1", "data.eval": None, "guards": {"spike": {"action": "off"}, "stall": {"action": "off"}}}
    return configure(lockstep, TASK, archive, quiet | changes, name)


def recorded(run, step=None):
    return {name.removeprefix("draws."): values for name, values in run.weights(step).items()}


def distance(ours, theirs):
    """Kolmogorov and Smirnov's."""
    ours, theirs = (np.sort(values.ravel().round(4)) for values in (ours, theirs))
    below = [
        np.searchsorted(values, np.concatenate([ours, theirs]), "right") / len(values) for values in (ours, theirs)
    ]
    return np.abs(below[0] - below[1]).max()


def test_draws_have_pytorchs_distributions_and_are_independent(lockstep, archive):
    run = recorder(lockstep, archive, {"train.global_batch": 1, "train.steps": 2, "checkpoint.every": 1})
    lockstep.train(run)
    first = recorded(run, 1)
    second = {name: (values - first[name]) / 2 for name, values in recorded(run, 2).items()}

    torch.manual_seed(0)
    for name, draw in DRAWS.items():
        theirs = draw(torch.ones(20, CHANNELS, WIDTH)).numpy()
        assert distance(first[name], theirs) < 0.06, name  # Of 1,000 values, chance gives 0.027.
    assert (first["dropout1d"] == first["dropout1d"][:, :1]).all()
    assert sorted(first["shared_permutation"].ravel()) == list(range(CHANNELS * WIDTH))

    # Between ops, between steps, and between neighbouring channels.
    varying = [name for name in DRAWS if first[name].std() > 0]
    columns = [values[name][start::2, 0] for values in (first, second) for name in varying for start in (0, 1)]
    assert np.abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 5 / np.sqrt(CHANNELS / 2)


def test_any_split_and_a_resume_give_the_same_draws(lockstep, archive):
    whole = recorder(lockstep, archive, {"train.steps": 2})
    lockstep.train(whole)
    split = recorder(lockstep, archive, {"train.steps": 1, "train.micro_batch": 2}, "split")
    lockstep.train(split)
    lockstep.train(split, "--set", "train.steps=2", ranks=2)
    for name, values in recorded(whole).items():
        np.testing.assert_allclose(recorded(split)[name], values, rtol=1e-4, atol=1e-4, err_msg=name)


class DropPath(nn.Module):
    def forward(self, x):
        return x * x.new_empty(x.shape[0], 1).bernoulli_(0.7) if self.training else x


class Masked(nn.Module):
    """Dropout as people write it by hand, and draws that `eval()` keeps."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(200, 200)
        self.unscaled = DropPath()

    def forward(self, x):
        y = self.unscaled(F.rrelu(self.linear(x), training=self.training))
        if self.training:
            y = y * y.new_empty(x.shape[0], 1).bernoulli_(0.8).div_(0.8)
            y = y.div(0.6) * torch.floor(torch.rand(x.shape[0], 1) + 0.6)
            y = y * (torch.rand_like(y) > 0.25).float() / 0.75
        signs = torch.empty_like(x).bernoulli_(0.5) * 2 - 1
        return torch.stack([y, signs, torch.randn_like(x)], 1)


def test_an_evaluation_turns_dropout_off_and_keeps_other_draws(lockstep):
    task = Task(Masked(), (torch.randn(5, 200),), torch.zeros(5, 3, 200))
    run = configure(lockstep, task, export(task.module, task.inputs, lockstep.folder / "net.pt2"), {"train.steps": 1})
    job = lockstep.train(run)
    assert "turn off, as dropout, the random mask" in job.stderr
    assert "still draw the random mask" in job.stderr
    assert re.search(r"still draw the random numbers .*randn_like\(x\)\], 1\)\.\n", job.stderr)

    for name in "first", "again":
        lockstep.run("predict", run.dir, "inputs.npz", "--out", f"{name}.npy")
    outputs = np.load(lockstep.folder / "first.npy")
    task.module.load_state_dict(load_file(run.checkpoint() / "model.safetensors"))
    np.testing.assert_allclose(outputs[:, 0], task.module.eval()(*task.inputs)[:, 0].detach(), atol=1e-5)
    assert set(outputs[:, 1].ravel()) == {-1, 1}
    assert outputs[:, 2].std() == pytest.approx(1, abs=0.1)
    assert (np.load(lockstep.folder / "again.npy") == outputs).all()
