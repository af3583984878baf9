"""What becomes of an exported module's parameters and buffers."""

import copy

import pytest
import torch
from exported import Task, assert_follows_pytorch, configure, export
from safetensors.torch import load_file, save_file
from torch import nn

SAMPLES = 13
ADAMW = {"type": "adamw", "lr": 0.01, "weight_decay": 0.5}


def classify(module, *shape, **options):
    return Task(module, (torch.randn(SAMPLES, *shape),), torch.arange(SAMPLES) % 3, **options)


def train(lockstep, task, changes=None, *args, **options):
    archive = export(copy.deepcopy(task.module), task.inputs, lockstep.folder / "net.pt2")
    run = configure(lockstep, task, archive, changes)
    return run, lockstep.train(run, *args, **options)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(1.5))
        self.first, self.second, self.spare, self.head = (nn.Linear(4, n) for n in (4, 4, 4, 3))
        self.second.weight = self.first.weight
        self.head.bias.requires_grad_(False)
        self.teacher = nn.Linear(4, 4)
        self.register_buffer("order", torch.tensor([2, 0, 3, 1]))
        self.register_buffer("keep", torch.tensor([True, False, True, True]))
        self.register_buffer("offset", torch.randn(4), persistent=False)
        self.register_buffer("floor", torch.tensor([-torch.inf, -9, -9, -9]))
        self.gain = torch.rand(4)

    def forward(self, x):
        with torch.no_grad():
            hint = self.teacher(x)
        x = self.second(self.first(x).tanh())[:, self.order] * self.keep + self.offset
        return self.head(x.maximum(self.floor) * self.gain + hint) * self.scale


@pytest.mark.parametrize(("ranks", "options"), [(None, {}), (2, {"train.micro_batch": 2, "train.reproducible": True})])
def test_tied_frozen_and_unused_weights_and_all_kinds_of_buffer_end_as_in_pytorch(lockstep, ranks, options):
    _, job = assert_follows_pytorch(lockstep, classify(Assorted(), 4, optimizer=ADAMW), ranks, options)
    assert '"spare.weight", "spare.bias", "teacher.weight" and "teacher.bias"' in job.stderr


def test_an_export_has_the_modules_own_dtypes(lockstep):
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.neck, self.head = (
                nn.Linear(4, 4).bfloat16(),
                nn.Linear(4, 4).half(),
                nn.Linear(4, 3).double(),
            )
            self.register_buffer("levels", torch.tensor([1, 200, 3, 4], dtype=torch.uint8))

        def forward(self, x):
            return self.head(self.neck(self.body(x.bfloat16()).half()).double() / self.levels).float()

    task = classify(Mixed(), 4)
    run, _ = train(lockstep, task)
    lockstep.run("export", run.dir, "out")
    trained = load_file(run.checkpoint() / "model.safetensors")
    expected = {name: trained[name].to(tensor.dtype) for name, tensor in task.module.state_dict().items()}
    torch.testing.assert_close(load_file(lockstep.folder / "out/model.safetensors"), expected, rtol=0, atol=0)


class Siamese(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6, momentum=0.3), nn.ReLU())
        self.plain = nn.BatchNorm1d(6, affine=False)
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        return self.head(self.plain(self.body(x[:, 0]) * self.body(x[:, 1] * 2 + 1)))


def test_a_batch_norm_that_runs_twice_moves_its_statistics_twice(lockstep):
    assert_follows_pytorch(lockstep, classify(Siamese(), 2, 4))


def test_freezing_a_batch_norm_by_name_is_as_its_eval_mode(lockstep):
    module = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, 3))
    task = classify(module, 4)
    run, _ = train(lockstep, task, {"optimizer.freeze": ["1.*"]})
    module[1].eval().requires_grad_(False)
    frozen, _ = assert_follows_pytorch(lockstep, task, changes={"run_dir": "frozen"})
    assert run.losses() == pytest.approx(frozen.losses(), abs=1e-6)
    assert run.weights()["1.num_batches_tracked"] == 0


class Annealed(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 6)), nn.Linear(6, 3)
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, x):
        self.steps += 1
        return self.head(self.body(x)) * self.steps.clamp(max=7)


@pytest.mark.parametrize("ranks", [None, 3])
def test_buffers_that_forward_writes_to_are_followed(lockstep, ranks):
    _, job = assert_follows_pytorch(lockstep, classify(Annealed(), 4), ranks, evaluates=False)
    assert "export with lockstep.save_model" in job.stderr


class Peak(nn.Linear):
    def __init__(self, by_size=False):
        super().__init__(4, 3)
        self.by_size = by_size
        self.register_buffer("peak", torch.ones(()))

    def forward(self, x):
        self.peak.copy_(self.peak + x.shape[0] if self.by_size else torch.maximum(self.peak, x.max()))
        return super().forward(x / self.peak.clone())


@pytest.mark.parametrize("by_size", [False, True])
def test_a_buffer_that_depends_on_the_batch_is_followed_only_if_the_batch_is_whole(lockstep, by_size):
    run, _ = assert_follows_pytorch(lockstep, classify(Peak(by_size), 4), evaluates=False)
    job = lockstep.train(run, "--fresh", "--set", "train.micro_batch=2", exit_code=2)
    assert 'forward writes to "peak" what depends on the batch' in job.stderr


def test_a_transposed_view_of_another_parameter_is_refused(lockstep):
    module = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 3))
    module[1].weight = nn.Parameter(module[0].weight.t())
    task = classify(module, 3)
    run = configure(lockstep, task, export(module, task.inputs, lockstep.folder / "net.pt2"))
    assert '"0.weight" and "1.weight" are different views of one memory' in lockstep.train(run, exit_code=2).stderr


class Tables(nn.Module):
    """The first table can get sparse updates. The second cannot, since it is also read by ids that are computed."""

    def __init__(self):
        super().__init__()
        self.users, self.items, self.head = nn.Embedding(300, 4), nn.Embedding(300, 4), nn.Linear(4, 3)
        self.register_buffer("default", torch.tensor([299]))

    def forward(self, user, item):
        return self.head(self.users(user) * (self.items(item) + self.items(self.default)))


@pytest.mark.parametrize("optimizer", [ADAMW, {"type": "sgd", "lr": 0.1, "momentum": 0}])
def test_large_embeddings_train_as_in_pytorch(lockstep, optimizer):
    ids = tuple(torch.randint(12, (SAMPLES,)) * 23 for _ in range(2))
    assert_follows_pytorch(lockstep, Task(Tables(), ids, torch.arange(SAMPLES) % 3, optimizer), ranks=2)


def test_init_from_replaces_the_archives_values_where_it_has_any(lockstep):
    task = classify(Assorted(), 4)
    given = {"first.weight": torch.randn(4, 4), "keep": torch.tensor([False, True, True, True])}
    given["floor"] = torch.full((4,), -torch.inf)
    save_file(given, lockstep.folder / "some.safetensors")
    changes = {"model.init_from": "some.safetensors", "optimizer.lr": 0, "optimizer.ema_decay": 0.5, "train.steps": 1}
    run, _ = train(lockstep, task, changes)
    expected = task.module.state_dict() | given | {"second.weight": given["first.weight"]}
    for file in run.checkpoint().glob("[me]*.safetensors"):
        torch.testing.assert_close(load_file(file), expected, rtol=0, atol=0)
