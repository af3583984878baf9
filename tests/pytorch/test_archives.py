"""What people may hand over as a .pt2 file is followed, or refused with its cause and the fix."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim, export

X = torch.randn(6, 4)
BY_BATCH = ({0: Dim("batch")},)


class Net(nn.Module):
    def __init__(self, function=lambda x: x):
        super().__init__()
        self.function, self.head = function, nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.function(x))


def train(lockstep, inputs=X, exit_code=0, **changes):
    source = lockstep.npy(inputs.numpy(), np.arange(len(inputs)) % 3)
    model = {"type": "exported", "path": "net.pt2"}
    run = lockstep.config(
        {"data": {"train": source}, "model": model, "train": {"global_batch": 4, "steps": 2}} | changes
    )
    return run, lockstep.train(run, exit_code=exit_code)


def refusal(lockstep, program=None):
    if program:
        torch.export.save(program, lockstep.folder / "net.pt2")
    return train(lockstep, exit_code=2)[1].stderr


class Spectrum(nn.Module):
    def forward(self, x):
        return torch.fft.rfft(x, n=6).abs()


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.spectrum, self.head = Spectrum(), nn.Linear(4, 3)

    def forward(self, x):
        size = torch.linalg.svdvals(x.view(-1, 2, 2))[:, 0]
        positive = x[x > 0].mean()
        return self.head(self.spectrum(x) + size[:, None] + positive)


def test_one_message_lists_every_unsupported_op_with_its_module_and_line(lockstep):
    message = refusal(lockstep, export(Awkward(), (X,), dynamic_shapes=BY_BATCH))
    for expected in (
        "fft_rfft",
        "in spectrum (Spectrum), at test_archives.py:",
        "return torch.fft.rfft(x, n=6).abs()",
        "linalg_svdvals",
        "depends on the data",
        "positive = x[x > 0].mean()",
    ):
        assert expected in message


def test_a_size_that_depends_on_the_data_is_refused_where_only_its_value_is_used(lockstep):
    model = Net(lambda x: x * x[x > 0].shape[0])
    assert "depends on the data" in refusal(lockstep, export(model, (X,), dynamic_shapes=BY_BATCH))


@pytest.mark.parametrize(
    ("function", "example", "shapes"),
    [(lambda x: x, X, None), (lambda x: x / len(x), X, ({0: Dim.AUTO},)), (lambda x: x, X[:1], ({0: Dim.AUTO},))],
    ids=["not dynamic", "len", "one sample"],
)
def test_a_fixed_batch_is_refused(lockstep, function, example, shapes):
    message = refusal(lockstep, export(Net(function), (example,), dynamic_shapes=shapes))
    assert "fixed batch" in message
    assert 'torch.export.Dim("batch")' in message


def test_a_branch_on_the_batch_size_is_refused_where_the_run_would_take_the_other_one(lockstep):
    model = Net(lambda x: x if x.shape[0] > 3 else -x)
    # Six samples are a batch of 4 and one of 2.
    assert "needs one of 2" in refusal(lockstep, export(model, (X,), dynamic_shapes=({0: Dim.AUTO},)))
    train(lockstep, torch.randn(8, 4))


@pytest.mark.parametrize("table", [None, {}], ids=["core", "functional"])
def test_a_decomposed_graph_is_refused(lockstep, table):
    program = export(Net(), (X,), dynamic_shapes=BY_BATCH).run_decompositions(table)
    assert "without run_decompositions" in refusal(lockstep, program)


def test_weights_without_values_are_refused(lockstep):
    assert "meta device" in refusal(lockstep, export(Net().to("meta"), (X.to("meta"),), dynamic_shapes=BY_BATCH))


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda path: torch.save(Net().state_dict(), path), "a pickle"),
        (lambda path: torch.save(Net().state_dict(), path, _use_new_zipfile_serialization=False), "a pickle"),
        (lambda path: torch.jit.trace(Net(), X).save(path), "TorchScript"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (lambda path: path.write_text("{}"), "not an archive of torch.export"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_another_kind_of_file_is_named(lockstep, save, cause):
    save(lockstep.folder / "net.pt2")
    assert cause in refusal(lockstep)


def first_loss(lockstep, inputs):
    run, _ = train(lockstep, inputs, train={"global_batch": len(inputs), "steps": 1})
    return run.events("step")[0]["loss"]


def expected_loss(scores):
    return pytest.approx(nn.functional.cross_entropy(scores, torch.arange(len(scores)) % 3).item(), rel=1e-5)


def test_an_archive_that_was_unpacked_and_compressed_again_still_trains(lockstep):
    model, plain = Net(), lockstep.folder / "plain.pt2"
    torch.export.save(export(model, (X,), dynamic_shapes=BY_BATCH), plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(lockstep.folder / "net.pt2", "w", zipfile.ZIP_DEFLATED) as new:
        new.writestr("__MACOSX/plain/._archive_format", "of a Mac")
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert first_loss(lockstep, X) == expected_loss(model(X))


def test_other_dynamic_axes_keep_the_examples_sizes(lockstep):
    model, sequences = (
        Net(lambda x: x[:, 1:].reshape(-1, 4).view(x.shape[0], -1, 4).sum(1) / x.shape[1]),
        torch.randn(6, 5, 4),
    )
    torch.export.save(
        export(model, (sequences,), dynamic_shapes=({0: Dim.AUTO, 1: Dim.AUTO},)), lockstep.folder / "net.pt2"
    )
    assert first_loss(lockstep, sequences[:4]) == expected_loss(model(sequences[:4]))


def test_an_archive_of_pytorch_2_9_trains(lockstep):
    """It has batch norm, a GRU, tied weights, a constant, a buffer that is not persistent, and a no_grad block."""
    path = shutil.copy(Path(__file__).with_name("torch_2_9.pt2"), lockstep.folder / "net.pt2")
    inputs = torch.randn(7, 2, 6)
    assert first_loss(lockstep, inputs) == expected_loss(torch.export.load(path).module()(inputs)["logits"])
