"""Healthy runs that look ill, none of which may be touched."""

import numpy as np
import pytest
from guard_cases import actions, blobs, fashion_data, mlp, seeds, sgd
from harness import ROOT, Run

ADAM = {"type": "adam", "lr": 0.001}
AUDIT_EVERY = 25


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    return {"data.train": fashion_data(tmp_path_factory.mktemp("fashion"))["train"], "model.layers": mlp(64, 32, 10)}


@pytest.fixture(params=seeds(2))
def seed(request):
    return request.param


def check_untouched(run):
    assert [action for action in actions(run) if action[2] != "warn"] == []


@pytest.fixture
def losses_of(lockstep, seed):
    """Trains on 2 ranks, checks that no guard acted, and returns each step's loss."""

    def train(changes, steps, batch):
        job = {"seed": seed, "train.steps": steps, "train.global_batch": batch, "distributed.audit_every": AUDIT_EVERY}
        run = lockstep.config(changes | job)
        lockstep.train(run, ranks=2)
        check_untouched(run)
        return np.array(list(run.losses().values()))

    return train


def test_a_line_long_after_its_noise_floor(lockstep, seed):
    run = Run(ROOT / "configs/line.json", lockstep.folder / "line")
    length = ["--set", "train.epochs=null", "--set", "train.steps=3000"]
    audits = ["--set", f"distributed.audit_every={AUDIT_EVERY}"]
    lockstep.train(run, "--run-dir", run.dir, "--set", f"seed={seed}", *length, *audits, ranks=2)
    check_untouched(run)
    assert np.mean([loss for step, loss in run.losses().items() if step > 1000]) == pytest.approx(0.33**2, rel=0.2)


def test_separable_data_whose_loss_goes_to_0(lockstep, seed, losses_of):
    data = {"data.train": lockstep.npy(*blobs(noise=0.1, seed=seed)), "model.layers": mlp(32, 4)}
    losses = losses_of(data | {"optimizer": ADAM | {"lr": 0.03}}, steps=2000, batch=32)
    assert losses[-100:].mean() < 1e-4


def test_a_sigmoid_net_that_sits_at_ln_10(fashion, losses_of):
    changes = {"model.layers": mlp(64, 64, 64, 10, activation="sigmoid"), "optimizer": sgd(0.03)}
    losses = losses_of(fashion | changes, steps=1400, batch=128)
    assert losses[300:400].mean() == pytest.approx(np.log(10), rel=0.01)
    assert losses[-100:].mean() < 1.8


def test_a_class_with_one_sample_in_500(lockstep, seed, losses_of):
    inputs = np.random.default_rng(seed).normal(size=(20_000, 8)).astype(np.float32)
    labels = np.int64(np.arange(20_000) % 500 == 0)
    inputs[labels == 1, :2] += 1.5
    data = {"data.train": lockstep.npy(inputs, labels), "model.layers": mlp(32, 2)}
    losses = losses_of(data | {"optimizer": ADAM | {"lr": 0.01} if seed % 2 else sgd(0.1)}, steps=1500, batch=96)
    assert np.mean(losses > 10 * np.median(losses)) > 0.05


def test_a_long_warm_up(fashion, losses_of):
    losses = losses_of(fashion | {"optimizer": sgd(0.01), "schedule.warmup_steps": 10_000}, steps=1500, batch=32)
    assert losses[200:300].mean() == pytest.approx(np.log(10), rel=0.02)
    assert losses[-100:].mean() < 2.2


def test_a_rate_decayed_to_0(fashion, losses_of):
    schedule = {"type": "step", "step_size": 100, "gamma": 0.001}
    losses = losses_of(fashion | {"optimizer": ADAM, "schedule": schedule}, steps=1000, batch=32)
    assert losses[-100:].mean() < 1.5


def test_a_batch_of_2(fashion, seed, losses_of):
    losses = losses_of(fashion | {"optimizer": ADAM if seed % 2 else sgd(0.003)}, steps=2000, batch=2)
    assert losses[-500:].mean() < 1.2


def sorted_by_class(lockstep, seed):
    inputs, labels = blobs(4096, seed=seed)
    order = np.argsort(labels)
    return {"data.train": lockstep.npy(inputs[order], labels[order]), "data.shuffle": False, "model.layers": mlp(32, 4)}


def test_a_file_that_turns_to_a_harder_class_at_the_end_is_no_stall(lockstep):
    length = {"seed": 18, "train.steps": 1000, "train.global_batch": 32, "optimizer": sgd(0.02)}
    run = lockstep.config(sorted_by_class(lockstep, 18) | length)
    lockstep.train(run, ranks=2)
    assert run.events("end")[-1]["verdict"] == "undecided"


def test_classes_in_file_order(lockstep, seed, losses_of):
    data = sorted_by_class(lockstep, seed)
    losses = losses_of(data | {"optimizer": ADAM | {"lr": 0.01} if seed % 2 else sgd(0.02)}, steps=1000, batch=32)
    assert losses[32] > 100 * losses[31]
    assert np.median(losses[-128:]) < np.log(4) / 2


def test_targets_with_a_heavy_tail_far_from_0(lockstep, seed, losses_of):
    inputs, _ = blobs(4096, seed=seed)
    targets = 100 + np.exp(inputs[:, :1] + np.random.default_rng(seed).normal(size=(4096, 1))).astype(np.float32)
    data = {"data.train": lockstep.npy(inputs, targets), "loss.type": "mse", "model.layers": mlp(32, 1)}
    losses = losses_of(data | {"optimizer": ADAM | {"lr": 0.03}}, steps=1500, batch=32)
    assert np.median(losses[-128:]) < losses[0] / 50


def test_a_wide_net_that_overshoots_under_adam(lockstep, seed, losses_of):
    inputs = np.random.default_rng(seed).normal(1, size=(1024, 256)).astype(np.float32)
    data = {"data.train": lockstep.npy(inputs, inputs[:, :1] / 4), "loss.type": "mse", "model.layers": mlp(256, 256, 1)}
    losses = losses_of(data | {"optimizer": ADAM | {"lr": 0.004}}, steps=250, batch=32)
    assert losses[:5].max() > 10 * losses[0]
    assert losses[-50:].mean() < losses[0] / 4
