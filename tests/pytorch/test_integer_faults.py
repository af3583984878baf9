"""Where PyTorch raises an error among integers, or needs over 32 bits, a guard skips the step and names the line."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exported import Task, assert_follows_pytorch, configure, export
from torch import nn

OVERFLOW, INDEX = "needs more than 32 bits", "found an index out of range"


class Features(nn.Module):
    """Scores what `function` makes of its ids [batch, 2]."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.head = nn.Linear(1, 3)

    def forward(self, ids):
        return self.head(self.function(ids).float().reshape(ids.shape[0], -1).mean(1, keepdim=True).sin())


def written_through_a_view(ids):
    ids = ids.clone()
    ids[:, 0] *= 4
    return ids


def task_with(function, odd_one):
    torch.manual_seed(0)
    ids = torch.randint(2, (13, 2))
    ids[8] = odd_one
    return Task(Features(function), (ids,), torch.randint(3, (13,)))


FAULTS = {
    "pair": (lambda ids: (ids[:, 0] * 100_000 + ids[:, 1]) // 7, 30_000, OVERFLOW),
    "sum": (lambda ids: ids.sum(1), 2**30, OVERFLOW),
    "cast": (lambda ids: (ids * 1e6).long(), 5000, OVERFLOW),
    "power": (lambda ids: ids**3, 2000, OVERFLOW),
    "view": (written_through_a_view, 2**30, OVERFLOW),
    "division": (lambda ids: ids[:, 0] // (ids[:, 1] - 5), 5, "divided an integer by 0"),
    "one_hot": (lambda ids: F.one_hot(ids, 4), 4, INDEX),
    "lookup": (lambda ids: torch.tensor([5, 6, 7])[ids], -4, INDEX),
    "scatter": (lambda ids: torch.zeros_like(ids).scatter(1, ids, 1), 2, INDEX),
}


@pytest.mark.parametrize("name", FAULTS)
def test_only_the_batch_with_a_fault_is_skipped(lockstep, name):
    function, odd_one, words = FAULTS[name]
    task = task_with(function, odd_one)
    archive = export(task.module, task.inputs, lockstep.folder / "net.pt2")
    run = configure(lockstep, task, archive, {"data.eval": None, "train.steps": 3})
    job = lockstep.train(run)
    assert [(event["step"], event["action"]) for event in run.events("guard")] == [(2, "skip")]
    assert words in job.stderr
    assert "The op at test_integer_faults.py:" in job.stderr


def test_a_prediction_after_a_fault_is_no_number(lockstep):
    task = task_with(FAULTS["one_hot"][0], 1)
    run = configure(lockstep, task, export(task.module, task.inputs, lockstep.folder / "net.pt2"))
    lockstep.train(run)
    np.save(lockstep.folder / "new.npy", np.array([[0, 4]]))
    lockstep.run("predict", run.dir, "new.npy", "--out", "outputs.npy", exit_code=None)
    assert np.isnan(np.load(lockstep.folder / "outputs.npy")).all()


def test_scattered_sums_of_integers_are_exact(lockstep):
    task = task_with(lambda ids: ids.scatter_add(1, torch.zeros_like(ids), -3 * ids) % 7, 100_000_001)
    assert_follows_pytorch(lockstep, task)


def test_hashed_ids_follow_pytorch_on_three_ranks(lockstep):
    task = task_with(lambda ids: (ids[:, 0] * 2654435761 + ids[:, 1]) % 1009, 2_000_000_000)
    assert_follows_pytorch(lockstep, task, ranks=3)
