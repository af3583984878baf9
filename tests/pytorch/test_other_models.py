"""Models from outside the zoo, written as people write them. Each splits exactly, or is refused with its fix."""

import lockstep as package
import pytest
import torch
import torch.nn.functional as F
import torchvision
from exported import Task, assert_follows_pytorch, configure, export
from safetensors.torch import load_file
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


class GraphAttention(nn.Module):
    """Joins the samples' graphs into one, as graph libraries do."""

    def __init__(self):
        super().__init__()
        self.nodes, self.scores, self.head = nn.Linear(4, 6), nn.Linear(12, 1, bias=False), nn.Linear(6, 3)

    def forward(self, x, edges):
        batch, count = x.shape[:2]
        source, target = (edges + torch.arange(batch).view(-1, 1, 1) * count).transpose(0, 1).reshape(2, -1)
        h = self.nodes(x.flatten(0, 1))
        z = F.leaky_relu(self.scores(torch.cat([h[source], h[target]], 1)), 0.2).squeeze(1)
        largest = z.new_zeros(batch * count).scatter_reduce(0, target, z.detach(), "amax", include_self=False)
        weights = (z - largest[target]).exp()
        weights = weights / z.new_zeros(batch * count).scatter_add(0, target, weights)[target]
        h = torch.zeros_like(h).index_add(0, target, h[source] * weights[:, None])
        return self.head(F.elu(h).view(batch, count, -1).mean(1))


class FullCovariance(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 12)

    def forward(self, x, y):
        mean, factor = self.body(x * 0.3).split([3, 9], 1)
        factor = factor.view(-1, 3, 3)
        factor = factor.tril(-1) + torch.diag_embed(factor.diagonal(dim1=1, dim2=2).exp())
        normal = torch.distributions.MultivariateNormal(mean, scale_tril=factor, validate_args=False)
        return (-normal.log_prob(y).mean(),)


class ModulatedConvolution(nn.Module):
    """StyleGAN's: the batch becomes the groups. Then it picks each sample's last valid pixel."""

    def __init__(self):
        super().__init__()
        self.weight, self.style = nn.Parameter(torch.randn(1, 3, 2, 3, 3) / 4), nn.Linear(2, 2)

    def forward(self, x, lengths):
        batch = x.shape[0]
        weight = self.weight * (1 + self.style(x.mean((2, 3)))).view(batch, 1, 2, 1, 1)
        y = F.conv2d(x.reshape(1, batch * 2, 4, 4), weight.view(batch * 3, 2, 3, 3), padding=1, groups=batch)
        pixels = y.view(batch, 3, 16).transpose(1, 2).reshape(batch * 16, 3)
        return pixels[torch.arange(batch) * 16 + lengths - 1]


MODELS = {
    "modulated": lambda: Task(ModulatedConvolution(), (floats(2, 4, 4), integers(16) + 1), integers(3)),
    "graph_attention": lambda: Task(GraphAttention(), (floats(5, 4), integers(5, 2, 8)), integers(3)),
    "full_covariance": lambda: Task(FullCovariance(), (floats(4), floats(3))),
    "masked_updates": lambda: Task(MaskedUpdates(), (floats(4), floats(4))),
    "items": lambda: Task(Items(), (floats(4),), integers(3)),
    "crf": lambda: Task(Crf(), (floats(3, 5), integers(3, 3), torch.arange(3) <= integers(3, 1))),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_follows_pytorch_on_three_uneven_ranks(lockstep, name):
    torch.manual_seed(0)
    _, job = assert_follows_pytorch(lockstep, MODELS[name](), ranks=3)
    assert "interact" not in job.stderr


class Distilled(nn.Module):
    def __init__(self):
        super().__init__()
        self.student, self.teacher = nn.Linear(4, 3), nn.Linear(4, 3)

    def forward(self, x):
        with torch.inference_mode():
            target = self.teacher(x)
        return (F.mse_loss(self.student(x), target.clone()),)


def test_save_model_keeps_a_teacher_under_inference_mode_from_learning(lockstep):
    task = Task(Distilled(), (floats(4),))
    package.save_model(task.module, task.inputs, lockstep.folder / "net.pt2")
    run = configure(lockstep, task, lockstep.folder / "net.pt2")
    lockstep.train(run)
    weights = load_file(run.checkpoint() / "model.safetensors")
    assert torch.equal(weights["teacher.weight"], task.module.teacher.weight)
    assert not torch.equal(weights["student.weight"], task.module.student.weight)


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
