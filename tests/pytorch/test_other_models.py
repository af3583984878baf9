"""Models from outside the zoo, written as people write them. Each splits exactly, or is refused with its fix."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from exported import Task, assert_follows_pytorch, configure, export
from torch import nn

SAMPLES = 13


def floats(*shape):
    return torch.randn(SAMPLES, *shape)


def integers(end, *shape):
    return torch.randint(end, (SAMPLES, *shape))


class MaskedUpdates(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.gain = nn.Parameter(torch.randn(4))

    def forward(self, x, boxes):
        y = self.body(x)
        y[y < 0] *= 0.1
        is_large = y > 0.5
        y[is_large] = (y[is_large] - 0.4).sqrt() + x[is_large]
        rows = x[:, 0] > 0
        y[rows] += x[rows].exp() * self.gain
        corners = [torchvision.ops.box_convert(each.sigmoid(), "cxcywh", "xyxy") for each in (y, boxes)]
        return torchvision.ops.generalized_box_iou_loss(*corners, reduction="mean"), y


class Items(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 3)
        self.register_buffer("temperature", torch.tensor(2.5))
        self.register_buffer("stage", torch.tensor(3))

    def forward(self, x):
        temperature, stage = self.temperature.item(), self.stage.item()
        return self.body(x + (stage * 7 - 30) // 4) * (1 / (temperature + 1) - (stage + 2) % 3)


class Crf(nn.Module):
    def __init__(self):
        super().__init__()
        self.emissions = nn.Linear(5, 3)
        self.transitions = nn.Parameter(torch.randn(3, 3))
        self.ends = nn.Parameter(torch.randn(3))

    def forward(self, x, tags, mask):
        emissions, tags, mask = self.emissions(x).transpose(0, 1), tags.t(), mask.t()
        rows = torch.arange(x.size(0))
        score, total = emissions[0, rows, tags[0]], emissions[0]
        for t in range(1, x.size(1)):
            score += (self.transitions[tags[t - 1], tags[t]] + emissions[t, rows, tags[t]]) * mask[t]
            longer = torch.logsumexp(total.unsqueeze(2) + self.transitions + emissions[t].unsqueeze(1), 1)
            total = torch.where(mask[t].unsqueeze(1), longer, total)
        score += self.ends[tags[mask.long().sum(0) - 1, rows]]
        return ((torch.logsumexp(total + self.ends, 1) - score).sum() / mask.sum(),)


MODELS = {
    "masked_updates": lambda: Task(MaskedUpdates(), (floats(4), floats(4))),
    "items": lambda: Task(Items(), (floats(4),), integers(3)),
    "crf": lambda: Task(Crf(), (floats(3, 5), integers(3, 3), torch.arange(3) <= integers(3, 1))),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_follows_pytorch_on_three_uneven_ranks(lockstep, name):
    torch.manual_seed(0)
    _, job = assert_follows_pytorch(lockstep, MODELS[name](), ranks=3)
    assert "interact" not in job.stderr


def refusal_of(lockstep, task):
    archive = export(task.module, task.inputs, lockstep.folder / "net.pt2")
    return lockstep.train(configure(lockstep, task, archive), exit_code=2).stderr


class NormalisesWhatItPicks(Items):
    def forward(self, x):
        y = self.body(x)
        mask = y > 0
        y[mask] = F.softmax(y[mask], 0)
        return y


def test_masked_elements_that_depend_on_each_other_are_refused(lockstep):
    task = Task(NormalisesWhatItPicks(), (floats(4),), integers(3))
    assert "aten.index has a shape that depends on the data" in refusal_of(lockstep, task)
