"""Attention, in each of its spellings, whether it takes the fused kernel or not."""

import json
import math

import pytest
import torch
import torch.nn.functional as F
from exported import Task, assert_follows_pytorch, configure, export
from safetensors.torch import load_file, save_file
from torch import nn

TOKENS, HEADS, WIDTH = 6, 4, 3


class Spellings(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(5, 3 * HEADS * WIDTH)
        self.bias = nn.Parameter(torch.randn(HEADS, TOKENS, TOKENS))
        self.register_buffer("causal", torch.ones(1, 1, 8, 8).tril())
        self.multihead = nn.MultiheadAttention(HEADS * WIDTH, HEADS, batch_first=True)
        self.head = nn.LazyLinear(3)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, WIDTH)).permute(2, 0, 3, 1, 4)
        causal = torch.ones(TOKENS, TOKENS, dtype=torch.bool).tril()
        # Some queries see no key.
        seen = (x[:, None, :, :1] > -0.5) & (x[:, None, None, :, 1] > 0)
        scores = q @ k.transpose(-2, -1) / math.sqrt(WIDTH)
        attend = F.scaled_dot_product_attention
        results = [
            attend(q, k, v, seen),
            attend(q, k, v, self.bias.masked_fill(~seen, -math.inf)),
            attend(q, k, v, causal),
            attend(q, k, v, causal.triu(-2)),
            attend(q, k, v, causal.float()),
            attend(q, k, v, torch.ones_like(causal), scale=0.9),
            attend(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True),
            attend(q, k[:, :, :4], v[:, :, :4], is_causal=True),
            scores.masked_fill(self.causal[:, :, :TOKENS, :TOKENS] == 0, -math.inf).softmax(-1) @ v,
            scores.masked_fill(~causal, 0).softmax(-1) @ v,
        ]
        tokens = q.transpose(1, 2).flatten(2)
        later = nn.Transformer.generate_square_subsequent_mask(TOKENS)
        results.append(self.multihead(tokens, tokens, tokens, attn_mask=later)[0])
        return self.head(torch.cat([result.flatten(1) for result in results], 1))


def spellings():
    torch.manual_seed(0)
    task = Task(Spellings(), (torch.randn(11, TOKENS, 5),), torch.randint(3, (11,)))
    task.module(*task.inputs)
    return task


def test_each_spelling_trains_as_in_pytorch_and_the_plain_ones_are_fused(lockstep):
    task = spellings()
    run, _ = assert_follows_pytorch(lockstep, task)

    again = configure(lockstep, task, "net-plain.pt2", {"model.init_from": "weights.safetensors"}, name="again")
    weights = load_file(run.checkpoint() / "model.safetensors")
    save_file(weights | {"causal": weights["causal"].flip(-1)}, lockstep.folder / "weights.safetensors")
    assert "has another causal than the archive" in lockstep.train(again, exit_code=2).stderr
    save_file(weights, lockstep.folder / "weights.safetensors")
    lockstep.train(again, "--profile")
    events = json.loads((again.dir / "trace.json").read_text())["traceEvents"]
    kernels = [event["name"].split(",")[0] for event in events if event["args"].get("step") == 1]
    assert kernels.count("attention") == 5


class Dropped(nn.Module):
    """Equal scores and values of 1 give the share of the weights that was kept, over 1 - p."""

    def __init__(self):
        super().__init__()
        self.one = nn.Parameter(torch.ones(()))

    def forward(self, x):
        ones = torch.ones_like(x) * self.one
        fused = F.scaled_dot_product_attention(x, x, ones, dropout_p=0.25)
        masked = F.scaled_dot_product_attention(x, x, ones, x[..., :1].mT == 0, dropout_p=0.25)
        by_hand = F.dropout((x @ x.mT).softmax(-1), 0.25) @ ones
        return torch.stack([fused, masked, by_hand], 1)[..., 0]


def test_dropout_has_its_variance_on_any_split_and_is_off_in_evaluation(lockstep):
    keys = 16
    task = Task(Dropped(), (torch.zeros(60, 2, keys, 4),), torch.ones(60, 3, 2, keys), {"type": "sgd", "lr": 0})
    archive = export(task.module, task.inputs, lockstep.folder / "net.pt2")
    changes = {"train.global_batch": 60, "train.steps": 1}
    whole = configure(lockstep, task, archive, changes, name="whole")
    split = configure(lockstep, task, archive, changes | {"train.micro_batch": 1}, name="split")
    for run in whole, split:
        lockstep.train(run)

    assert whole.losses()[1] == pytest.approx(0.25 / 0.75 / keys, rel=0.06)
    assert split.losses()[1] == pytest.approx(whole.losses()[1], rel=1e-5)
    assert whole.events("eval")[-1]["loss"] == pytest.approx(0, abs=1e-10)
