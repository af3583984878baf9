"""An exported model through the commands: its data, its run folder, and what the guards say of it."""

import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exported import Task, assert_follows_pytorch, configure, export
from safetensors.torch import load_file
from torch import nn

SAMPLES = 13
LABELS = torch.arange(SAMPLES) % 3


class Net(nn.Module):
    def __init__(self, activation=F.relu):
        super().__init__()
        self.hidden, self.drop, self.head = nn.Linear(4, 8), nn.Dropout(0.25), nn.Linear(8, 3)
        self.activation = activation
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, features):
        return self.head(self.drop(self.activation(self.hidden(features))))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def prepare(lockstep, module, *inputs, labels=LABELS, changes=None):
    task = Task(module, inputs or (torch.randn(SAMPLES, 4),), labels)
    return task, configure(lockstep, task, export(module, task.inputs, lockstep.folder / "net.pt2"), changes)


def test_a_run_goes_on_exactly_whatever_becomes_of_its_archive(lockstep):
    task, run = prepare(lockstep, Net())
    archive = lockstep.folder / "net.pt2"
    whole = configure(lockstep, task, archive, name="whole")
    lockstep.train(whole, ranks=2)

    def train_to(steps, *args, **options):
        job = lockstep.train(run, "--set", f"train.steps={steps}", *args, ranks=2, **options)
        return job.stdout + job.stderr

    train_to(2)
    archive.rename(lockstep.folder / "moved.pt2")
    train_to(4, "--set", "model.path=moved.pt2")
    assert "does not exist, so the run uses its own copy" in train_to(6)
    export(Net(), task.inputs, archive)
    assert "was exported again, with the same graph" in train_to(8)
    export(Net(torch.tanh), task.inputs, archive)
    assert "is not the model that it has trained" in train_to(10, exit_code=2)
    train_to(10, "--set", f"model.path={run.dir}/exported.copy.pt2")
    assert run.losses() == whole.losses()

    shutil.copytree(run.checkpoint(), lockstep.folder / "alone")
    shutil.rmtree(run.dir)
    lockstep.run("predict", "alone", "inputs.npz", "--out", "outputs.npy")
    task.module.load_state_dict(load_file(lockstep.folder / "alone/model.safetensors"))
    expected = task.module.eval()(*task.inputs).detach()
    np.testing.assert_allclose(np.load(lockstep.folder / "outputs.npy"), expected, atol=1e-5)


def test_ranks_with_different_archives_are_refused_and_one_with_none_gets_the_leaders(lockstep):
    task, run = prepare(lockstep, Net())
    export(Net(), task.inputs, lockstep.folder / "other.pt2")

    def on_two_hosts(theirs, **options):
        script = f'[ $OMPI_COMM_WORLD_RANK = 0 ] || set -- "$@" --set model.path={theirs}; exec "$@"'
        return lockstep.run(
            "-c", script, "sh", lockstep.executable, "train", run.config, executable="sh", ranks=2, **options
        )

    assert "holds another model on rank 1" in on_two_hosts("other.pt2", exit_code=2).stderr
    on_two_hosts("absent.pt2")


def test_reproducible_mode_gives_the_same_bits_on_any_ranks(lockstep):
    changes = {"train.reproducible": True, "train.micro_batch": 2, "optimizer.ema_decay": 0.5}
    _, run = prepare(lockstep, Net(), changes=changes)
    lockstep.train(run)
    alone = (run.checkpoint() / "ema.safetensors").read_bytes()
    lockstep.train(run, "--fresh", ranks=3)
    assert (run.checkpoint() / "ema.safetensors").read_bytes() == alone


def test_plan_and_find_lr_take_it(lockstep):
    _, run = prepare(lockstep, Net())
    rows = [line.split() for line in lockstep.run("plan", run.config).stdout.splitlines()]
    assert [row[:4] for row in rows if row[:1] == ["hidden"]] == [["hidden", "Linear", "[8]", "40"]]
    lockstep.run("find-lr", run.config, "--steps", "20")


def test_an_archive_from_eval_mode_is_pointed_out(lockstep):
    _, run = prepare(lockstep, Net().eval())
    assert "seems to be exported in eval mode" in lockstep.train(run).stderr


def test_probabilities_that_the_loss_would_take_for_logits_are_pointed_out(lockstep):
    module = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid(), nn.Flatten(0))
    _, run = prepare(lockstep, module, labels=(LABELS == 0).float())
    assert "probabilities" not in lockstep.train(run).stderr
    job = lockstep.train(run, "--fresh", "--set", "loss.type=bce_with_logits")
    assert "is probabilities already: see sigmoid in 1 (Sigmoid)" in job.stderr


def test_dead_units_are_named_after_their_layer(lockstep):
    module = Net()
    nn.init.constant_(module.hidden.bias, -100)
    _, run = prepare(lockstep, module, changes={"guards.stall": {"action": "stop", "window": 10}, "train.steps": 40})
    assert "all 8 units of layer hidden (relu) are dead" in lockstep.train(run, exit_code=3).stderr


def test_the_first_nan_is_traced_to_its_line_also_without_the_run(lockstep):
    _, run = prepare(lockstep, Net(torch.log))
    assert "log at test_exported_runs.py:" in lockstep.train(run, exit_code=3).stderr
    incident = shutil.move(min(run.dir.glob("incidents/step-*")), lockstep.folder / "incident")
    shutil.rmtree(run.dir)
    (lockstep.folder / "net.pt2").unlink()
    assert "Its op, log at test_exported_runs.py:" in lockstep.run("replay", incident).stdout


class Padded(nn.Module):
    """Takes NaN for a missing value, and an additive mask."""

    def __init__(self, need_weights):
        super().__init__()
        self.attention, self.head = nn.MultiheadAttention(4, 2, batch_first=True), nn.Linear(4, 3)
        self.need_weights = need_weights

    def forward(self, x, mask):
        x = x.masked_fill(x.isnan(), 0)
        return self.head(self.attention(x, x, x, key_padding_mask=mask, need_weights=self.need_weights)[0].mean(1))


@pytest.mark.parametrize("need_weights", [False, True])
def test_nan_and_infinity_are_no_fault_in_an_input_where_the_model_expects_them(lockstep, need_weights):
    x, mask = torch.randn(SAMPLES, 6, 4), torch.zeros(SAMPLES, 6)
    x[::3, 1, 2], mask[1:, 4:] = torch.nan, -torch.inf
    run, job = assert_follows_pytorch(lockstep, Task(Padded(need_weights), (x, mask), LABELS))
    assert run.events("eval")[-1]["samples"] == SAMPLES
    assert need_weights or "Slow path for attention in attention" in job.stdout

    lockstep.train(run, "--fresh", "--drill", "nan_grad@3")
    assert [event["cause"] == "bad_input" for event in run.events("guard")] == [False]
    assert "The replay is clean" in lockstep.run("replay", min(run.dir.glob("incidents/step-*"))).stdout

    mask[6, 0] = torch.nan
    np.savez(lockstep.folder / "inputs.npz", x=x, mask=mask)
    assert "the mask of sample 6" in lockstep.train(run, "--fresh", "--set", "train.steps=3").stderr
    assert run.events("eval")[-1]["samples"] == SAMPLES - 1


class Columns(nn.Module):
    def __init__(self, offset=0):
        super().__init__()
        self.small, self.large, self.offset = nn.Embedding(4, 3), nn.Embedding(50, 3), offset

    def forward(self, ids):
        return self.small(ids[:, 0] + self.offset if self.offset else ids[:, 0]) + self.large(ids[:, 1])


def test_each_column_of_ids_has_its_own_tables_limit(lockstep):
    ids = torch.stack([torch.arange(SAMPLES) % 4, torch.arange(SAMPLES) + 30], 1)
    _, run = prepare(lockstep, Columns(), ids)
    lockstep.train(run)
    ids[7, 0] = 4
    np.savez(lockstep.folder / "inputs.npz", ids=ids)
    job = lockstep.train(run, "--fresh", exit_code=2)
    assert "sample 7 has the id 4 at position 0, but the model knows only 0 to 3" in job.stderr


def test_a_computed_id_that_is_out_of_range_is_named(lockstep):
    _, run = prepare(lockstep, Columns(offset=2), torch.full((SAMPLES, 2), 3))
    assert "an id is outside its table" in lockstep.train(run, exit_code=3).stderr


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 3)

    def forward(self, pixels, mask):
        x = (pixels / 100).masked_fill(mask, 0)
        return {"features": x, "logits": self.head(x)}


def pair_of_inputs():
    return torch.randint(256, (SAMPLES, 4), dtype=torch.uint8), torch.rand(SAMPLES, 4) < 0.3


def test_bytes_and_bools_arrive_as_they_are_and_logits_are_the_prediction(lockstep):
    assert_follows_pytorch(lockstep, Task(Pair(), pair_of_inputs(), LABELS))


def test_data_that_does_not_fit_forward_is_refused(lockstep):
    _, run = prepare(lockstep, Pair(), *pair_of_inputs())
    np.savez(lockstep.folder / "bad.npz", wide=np.zeros((SAMPLES, 5), bool), halves=np.full((SAMPLES, 4), 0.5))
    pixels = '"pixels": "inputs.npz:pixels"'
    for inputs, message in [
        (pixels, 'the data has no input for "mask"'),
        (f'{pixels}, "masks": "inputs.npz:mask"', 'the data has the input "masks", but the model\'s forward takes'),
        (f'{pixels}, "mask": "bad.npz:wide"', '"mask" is [batch, 4], but the data\'s input "mask" is [batch, 5]'),
        (f'{pixels}, "mask": "bad.npz:halves"', "has the value 0.5"),
        (f'{pixels}, "mask": "inputs.npz:pixels"', '"mask" is torch.bool, but'),
    ]:
        job = lockstep.train(run, "--set", f"data.train.inputs={{{inputs}}}", "--set", "data.eval=null", exit_code=2)
        assert message in job.stderr


class Bigram(nn.Module):
    """Shifts its labels itself, as Hugging Face's models do, or is given each token's successor, as nanoGPT is."""

    def __init__(self, shifts):
        super().__init__()
        self.table, self.shifts = nn.Embedding(256, 256), shifts
        nn.init.zeros_(self.table.weight)

    def forward(self, input_ids, attention_mask, labels):
        logits = self.table(input_ids) * attention_mask[..., None]
        scores, labels = (logits[:, :-1], labels[:, 1:]) if self.shifts else (logits, labels)
        return F.cross_entropy(scores.flatten(0, 1), labels.flatten()), logits


@pytest.mark.parametrize("shifts", [False, True])
def test_a_language_model_learns_each_tokens_successor_from_text(lockstep, shifts):
    (lockstep.folder / "text.txt").write_text("abcdefg" * 100)
    changes = {"data": {"train": {"format": "text", "path": "text.txt", "context": 8}}}
    changes["optimizer"] = {"type": "adamw", "lr": 0.5}
    _, run = prepare(lockstep, Bigram(shifts), *[torch.ones(5, 8, dtype=torch.long)] * 3, labels=None, changes=changes)
    lockstep.train(run)
    job = lockstep.run("generate", run.dir, "--prompt", "bc", "--max-tokens", "12", "--temperature", "0")
    assert job.stdout == "bcdefgabcdefga\n"


def test_scores_that_are_square_have_their_classes_on_axis_1(lockstep):
    task = Task(nn.Conv1d(2, 3, 1), (torch.randn(SAMPLES, 2, 3),), torch.randint(3, (SAMPLES, 3)))
    assert_follows_pytorch(lockstep, task)


def test_a_pass_of_a_size_that_export_ruled_out_is_refused(lockstep):
    class Branching(nn.Linear):
        def forward(self, input):
            return super().forward(input * 2 if input.shape[0] > 3 else input)

    task = Task(Branching(4, 3), (torch.randn(SAMPLES, 4),), LABELS)
    program = torch.export.export(task.module, (torch.randn(5, 4),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, lockstep.folder / "net.pt2")
    run = configure(lockstep, task, "net.pt2")
    assert "and this run needs one of 3" in lockstep.train(run, exit_code=2).stderr
    lockstep.train(run, "--set", "train.global_batch=13")


def test_init_writes_a_config_that_trains_it(lockstep):
    rows = [f"{a},{b},{c},{d},{'yes' if a + b > 0 else 'no'}" for a, b, c, d in torch.randn(200, 4).tolist()]
    (lockstep.folder / "table.csv").write_text("\n".join(["a,b,c,d,answer", *rows]))
    export(
        nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)), (torch.randn(5, 4),), lockstep.folder / "net.pt2"
    )
    lockstep.run("init", "table.csv", "--from", "net.pt2", "--label", "answer", "--out", "net.json")
    lockstep.run("train", "net.json", "--set", "device=cpu")
    assert json.loads(lockstep.run("eval", "runs/net").stdout)["accuracy"] > 0.85
