"""The rate that lockstep find-lr suggests must train."""

import json

import numpy as np
import pytest
from downloads import need_fashion_mnist
from harness import ROOT

FASHION = json.loads((ROOT / "configs/fashion_cnn.json").read_text())
GPT = {
    "data.train": {"format": "synthetic", "task": "tokens", "samples": 512, "shape": [16], "classes": 32},
    "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 32, "n_positions": 16, "vocab_size": 32},
}


def find_lr(lockstep, run, **options):
    return json.loads(lockstep.run("find-lr", run.config, "--json", **options).stdout)


def final_loss(lockstep, changes, lr):
    run = lockstep.config(changes | {"optimizer.lr": lr, "train.steps": 150}, name=f"run-{lr}")
    lockstep.train(run)
    assert not run.events("guard")
    return np.mean(list(run.losses().values())[-10:])


@pytest.mark.parametrize(
    "changes", [{}, {"optimizer": {"type": "sgd", "lr": 1, "momentum": 0.9}}, GPT], ids=["adamw", "sgd", "gpt"]
)
def test_the_suggested_rate_upsets_no_guard_and_beats_a_timid_one(lockstep, changes):
    lr = find_lr(lockstep, lockstep.config(changes))["suggested_lr"]
    assert final_loss(lockstep, changes, lr) < 0.9 * final_loss(lockstep, changes, lr / 30)


@pytest.mark.parametrize("scale", [1, 30])
def test_for_least_squares_it_lies_below_the_rate_at_which_sgd_must_diverge(lockstep, scale):
    x = scale * np.random.default_rng(0).standard_normal((256, 1), np.float32)
    changes = {"data.train": lockstep.npy(x, 2 * x[:, 0]), "loss.type": "mse", "optimizer": {"type": "sgd", "lr": 1}}
    run = lockstep.config(changes | {"model.layers": [{"type": "linear", "out_features": 1}], "train.global_batch": 64})
    edge = 1 / np.mean(x**2)  # 2 over the loss's curvature.
    assert edge / 50 < find_lr(lockstep, run)["suggested_lr"] < edge / 2


def test_ranks_do_not_change_it_and_nothing_is_written(lockstep):
    run = lockstep.config({"train.reproducible": True, "train.micro_batch": 4})
    assert find_lr(lockstep, run, ranks=3) == find_lr(lockstep, run)
    text = lockstep.run("find-lr", run.config, launcher=True).stdout
    assert f"--set optimizer.lr={find_lr(lockstep, run)['suggested_lr']:g}" in text
    assert "▲" in text
    assert not run.dir.exists()


def test_it_says_when_there_is_nothing_to_learn_or_nothing_finite(lockstep):
    labels = np.arange(4096) % 4
    blank = lockstep.config({"data.train": lockstep.npy(np.zeros((4096, 8), np.float32), labels)})
    assert not find_lr(lockstep, blank)["loss_fell"]
    broken = lockstep.config({"data.train": lockstep.npy(np.full((4096, 8), np.inf, np.float32), labels)})
    assert lockstep.run("find-lr", broken.config, exit_code=2).errors


def test_its_rate_trains_the_fashion_cnn_to_88_percent_in_one_epoch(lockstep):
    need_fashion_mnist()
    run = lockstep.config({"train.epochs": 1}, base=FASHION)
    lockstep.train(run, "--set", f"optimizer.lr={find_lr(lockstep, run, timeout=600)['suggested_lr']}", timeout=600)
    assert run.events("eval")[-1]["accuracy"] >= 0.88
