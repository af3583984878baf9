"""`save_model`, and lockstep's check of itself against the sample that it stores."""

import copy
import random
import warnings
import zipfile
from collections import namedtuple

import lockstep as package
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale = scale
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.scale * gradient, None


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sign()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return gradient * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


class Net(nn.Module):
    """`middle` gets the module and the features."""

    def __init__(self, middle, prepare=None):
        super().__init__()
        torch.manual_seed(0)
        self.features, self.inner, self.norm = nn.Linear(6, 8), nn.Linear(8, 8), nn.BatchNorm1d(8)
        self.head = nn.Linear(8, 3)
        self.middle, self.calls = middle, 0
        if prepare:
            prepare(self)

    def forward(self, x):
        return self.head(self.middle(self, self.features(x)))


def examples(count=5):
    return torch.randn(count, 6, generator=torch.Generator().manual_seed(1))


def config_for(lockstep, changes=None):
    data = lockstep.npy(examples(16).numpy(), np.arange(16) % 3)
    model = {"type": "exported", "path": "net.pt2"}
    return lockstep.config({"data.train": data, "model": model, "train.steps": 1} | (changes or {}))


def with_hook(_, x):
    if x.requires_grad:
        x.register_hook(torch.neg)
    return x


def counting(net, x):
    net.calls += 1
    return x * net.calls


def noisy(net, x):
    with torch.no_grad():
        noise = torch.randn_like(x)
    kept = x.new_empty(x.shape[0], 1).bernoulli_(0.8) / 0.8
    x = x + kept * F.dropout(net.inner(x), 0.5, net.training) + noise * torch.empty_like(x).uniform_()
    return F.alpha_dropout(x, 0.2, net.training)


REVERSAL = r"x.detach() * (1 + l) - x * l"
LOST = {
    "reversal": (Net(lambda _, x: Reverse.apply(x, 1)), "features.bias has the opposite sign", "Reverse", REVERSAL),
    "weak reversal on one branch": (Net(lambda net, x: x + 1e-4 * net.inner(Reverse.apply(x, 0.01))), REVERSAL),
    "reversal behind zeros": (
        Net(lambda _, x: Reverse.apply(x, 1), lambda net: nn.init.zeros_(net.head.weight)),
        REVERSAL,
    ),
    "reversal that the example does not reach": (
        Net(lambda net, x: x + net.inner(Reverse.apply(x, 1)) * (x > 9)),
        "only zeros or NaN back through the autograd.Function Reverse",
    ),
    "straight-through": (Net(lambda _, x: StraightThrough.apply(x)), "features.bias is 0", "StraightThrough"),
    "hook on a tensor": (Net(with_hook), "a hook on a tensor"),
    "hook on a weight": (
        Net(lambda _, x: x, lambda net: net.head.bias.register_hook(torch.neg)),
        "a hook on head.bias",
    ),
    "checkpointing": (Net(lambda net, x: checkpoint(net.inner, x, use_reentrant=True)), "use_reentrant=False"),
    "random": (Net(lambda net, x: x if random.random() > 0.3 else net.inner(x)), "random numbers from Python"),
    "branch on the batch": (Net(lambda net, x: net.norm(x) if x.shape[0] > 1 else x), "a batch of one sample"),
    "counter": (Net(counting), "changes calls from one call to the next"),
    "weight in a list": (
        Net(lambda net, x: x @ net.all[0], lambda net: setattr(net, "all", [net.inner.weight])),
        "inner.weight",
    ),
}


@pytest.mark.parametrize("name", LOST)
def test_what_export_loses_is_refused_with_its_cause(lockstep, name):
    module, *words = LOST[name]
    with pytest.warns(UserWarning, match="will refuse"):
        package.save_model(module, (examples(),), lockstep.folder / "net.pt2")
    run = config_for(lockstep)
    job = lockstep.train(run, exit_code=2)
    assert all(word in job.stderr for word in words), job.stderr
    assert not run.dir.exists()


def deep():
    blocks = [part for _ in range(12) for part in (nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU())]
    return Net(lambda net, x: net.blocks(x), lambda net: setattr(net, "blocks", nn.Sequential(*blocks)))


SOUND = {
    "reversal by detach": (Net(lambda _, x: x.detach() * 1.5 - x * 0.5), examples()),
    "randomness": (Net(noisy), examples()),
    "constants of each mode": (Net(lambda net, x: x * torch.tensor([2.0] if net.training else [3.0] * 8)), examples()),
    "a device in forward": (Net(lambda _, x: x + torch.ones(x.shape[0], 8).to("cuda")), examples()),
    "many batch norms": (deep(), examples()),
    "one sample": (deep(), examples(1)),
    "zeros": (deep(), torch.zeros(2, 6)),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_raises_no_alarm_even_in_bf16(lockstep, name):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        package.save_model(*SOUND[name], lockstep.folder / "net.pt2")
    assert "match PyTorch's" in lockstep.train(config_for(lockstep, {"precision": "bf16"})).stdout


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (Net(lambda net, x: Swish.apply(net.norm(x))), "the autograd.Function Swish"),
        (Net(lambda _, x: x, lambda net: net.head.bias.register_hook(lambda grad: grad.clamp(-9, 9))), "head.bias"),
    ],
)
def test_a_custom_backward_that_agrees_on_the_sample_trains_with_a_warning(lockstep, module, name):
    with pytest.warns(UserWarning, match=f"trains without the backward of .*{name}"):
        package.save_model(module, examples(), lockstep.folder / "net.pt2")
    assert "match PyTorch's" in lockstep.train(config_for(lockstep)).stdout


def test_a_nan_in_the_example_does_not_hide_a_gradient_reversal(tmp_path):
    with pytest.warns(UserWarning) as said:
        package.save_model(LOST["reversal"][0], examples() * torch.nan, tmp_path / "net.pt2")
    assert any("will refuse" in str(one.message) for one in said)


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("models/model.json", "aten.tanh.", "aten.sin.", "in training mode, the output differs"),
        ("models/model.json", "aten.clone.", "aten.detach.", "the gradient of inner.bias differs"),
        ("extra/lockstep_eval.json", "aten.tanh.", "aten.sin.", "in evaluation mode, the output differs"),
        ("extra/lockstep_sample.json", '"inputs"', '"other"', "its sample batch is damaged"),
    ],
)
def test_a_graph_that_differs_from_the_sample_is_refused_despite_randomness(lockstep, member, old, new, message):
    package.save_model(Net(lambda net, x: noisy(net, x).clone().tanh()), examples(), lockstep.folder / "good.pt2")
    with (
        zipfile.ZipFile(lockstep.folder / "good.pt2") as good,
        zipfile.ZipFile(lockstep.folder / "net.pt2", "w") as bad,
    ):
        for name in good.namelist():
            content = good.read(name)
            bad.writestr(name, content.replace(old.encode(), new.encode()) if name.endswith(member) else content)
    assert message in lockstep.train(config_for(lockstep), ranks=2, exit_code=2).stderr


def test_equal_ids_before_batch_norms_give_a_warning_and_no_refusal(lockstep):
    module = nn.Sequential(nn.Embedding(4, 6), deep())
    with pytest.warns(UserWarning, match="rounding decides"):
        package.save_model(module, torch.zeros(4, dtype=torch.long), lockstep.folder / "net.pt2")
    run = config_for(lockstep, {"data.train": lockstep.npy(np.arange(16) % 4, np.arange(16) % 3, name="ids")})
    assert "not checked against PyTorch" in lockstep.train(run).stderr


def estimating(_, x):
    return StraightThrough.apply(x)


class Estimator(Net):
    def forward(self, x):
        return self.head(StraightThrough.apply(self.features(x)))


class Subclass(Net):
    def forward(self, x):
        return super().forward(x) + self.head.forward(self.features(x))


@pytest.mark.parametrize(
    ("module", "exit_code", "said"),
    [
        (LOST["reversal"][0], 2, True),
        (Estimator(None), 2, True),
        (Net(estimating), 0, True),
        (Subclass(lambda _, x: x), 0, False),
    ],
)
def test_a_plain_archive_shows_traces_of_a_custom_function(lockstep, module, exit_code, said):
    program = torch.export.export(module, (examples(),), dynamic_shapes=({0: torch.export.Dim("batch")},))
    torch.export.save(program, lockstep.folder / "net.pt2")
    assert ("autograd.Function" in lockstep.train(config_for(lockstep), exit_code=exit_code).stderr) == said


def test_saving_changes_nothing_and_pytorch_loads_the_archive(tmp_path):
    module = Net(lambda net, x: F.dropout(net.norm(x), 0.5, net.training)).double().eval()
    module(examples().double()).sum().backward()
    before, parameters = copy.deepcopy(module.state_dict()), list(module.parameters())
    gradient, generator = module.head.weight.grad.clone(), torch.get_rng_state()

    package.save_model(module, {"x": examples(1).double()}, tmp_path / "net.pt2")

    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert all(old is new for old, new in zip(parameters, module.parameters(), strict=True))
    assert torch.equal(module.head.weight.grad, gradient) and torch.equal(torch.get_rng_state(), generator)
    assert not any(part.training or part._forward_hooks for part in module.modules())
    assert [path.name for path in tmp_path.iterdir()] == ["net.pt2"]
    loaded = torch.export.load(tmp_path / "net.pt2").module()
    torch.manual_seed(2)
    outputs = loaded(x=examples(7))
    torch.manual_seed(2)
    torch.testing.assert_close(outputs, module.float().train()(examples(7)))


def test_a_named_tuple_keeps_its_names(tmp_path):
    class Named(Net):
        def forward(self, x):
            return namedtuple("Outputs", "hidden logits")(x * 2, super().forward(x))

    package.save_model(Named(lambda _, x: x), examples(), tmp_path / "net.pt2")
    assert list(torch.export.load(tmp_path / "net.pt2").module()(examples())) == ["hidden", "logits"]


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (lambda _, x: x.view(len(x), 8), r"x\.shape\[0\] in place of len"),
        (lambda _, x: x if x.sum() > 0 else -x, r"(?s)test_self_check\.py.*torch\.where"),
        (lambda _, x: x[:, :3], r"fails in PyTorch itself, on float32\[4, 6\]"),
    ],
)
def test_a_failure_of_export_gives_the_fix_and_keeps_the_old_file(tmp_path, middle, message):
    (tmp_path / "net.pt2").write_text("old")
    with pytest.raises(package.Error, match=message):
        package.save_model(Net(middle), examples(), tmp_path / "net.pt2")
    assert (tmp_path / "net.pt2").read_text() == "old"
