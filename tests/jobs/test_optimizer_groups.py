"""optimizer.groups: ranks, resumes, rollbacks, find-lr and plan."""

import json
import shlex

import numpy as np
import pytest
from guard_cases import events_with, mlp, same_weights
from harness import read_safetensors

GROUPS = [
    {"params": ["fc1.*"], "type": "sgd", "lr": 0.1, "momentum": 0.9},
    {"params": ["*.bias"], "lr": 0.03, "weight_decay": 0},
]
# Shards start and end within tensors of both optimizers.
JOB = {"model.layers": mlp(70, 33, 4), "optimizer.groups": GROUPS, "train.clip_grad_norm": 0.5}


def state_of(run, step=None):
    return read_safetensors(run.checkpoint(step) / "optimizer.safetensors")


def test_each_tensor_has_its_own_optimizers_state_which_resumes_on_other_ranks(lockstep):
    alone, sharded = (lockstep.config(JOB, name=name) for name in ("alone", "sharded"))
    lockstep.train(alone)
    lockstep.train(sharded, "--set", "train.steps=6", ranks=3)
    lockstep.train(sharded, ranks=2)

    names = {name for name in state_of(sharded) if name.endswith(("weight.exp_avg", "weight.momentum_buffer"))}
    assert names == {"fc1.weight.momentum_buffer", "fc2.weight.exp_avg", "fc3.weight.exp_avg"}
    expected, found = (run.weights() | state_of(run) for run in (alone, sharded))
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, abs=1e-4 * np.abs(values).max()), name


def test_a_resume_may_regroup_tensors_but_not_give_them_another_optimizer(lockstep):
    whole, regrouped = (lockstep.config(JOB, name=name) for name in ("whole", "regrouped"))
    lockstep.train(whole)
    lockstep.train(regrouped, "--set", "train.steps=6")

    job = lockstep.train(regrouped, "--set", "optimizer.groups.0.params=fc2.*", exit_code=2)
    assert '"fc1.weight" was trained by sgd' in job.stderr

    same_in_other_words = [{"params": ["fc3.weight"]}, *GROUPS]
    lockstep.train(regrouped, "--set", f"optimizer.groups={json.dumps(same_in_other_words)}")
    assert same_weights(regrouped.weights(), whole.weights())


def test_thawing_a_tensor_restarts_adam_alone(lockstep):
    settings = JOB | {"optimizer.freeze": ["fc3.*"], "train.clip_grad_norm": None, "train.steps": 4}
    frozen, thawed = (lockstep.config(settings, name=name) for name in ("frozen", "thawed"))
    lockstep.train(frozen)
    lockstep.train(thawed, "--set", "train.steps=3")
    lockstep.train(thawed, "--set", "optimizer.freeze=[]")
    assert state_of(thawed)["step"] == 1
    assert state_of(thawed)["fc1.bias.momentum_buffer"] == pytest.approx(state_of(frozen)["fc1.bias.momentum_buffer"])


def test_a_rollback_cuts_a_groups_rate_until_that_is_given_anew(lockstep):
    line = {
        "data.train": {"format": "synthetic", "task": "line", "samples": 512},
        "loss.type": "mse",
        "model.layers": mlp(1),
        "optimizer": {"type": "sgd", "lr": 0.1, "groups": [{"params": ["*.bias"], "lr": 3}]},
        "train.steps": 60,
    }
    run = lockstep.config(line)
    lockstep.train(run)
    assert [event["lr_scale"] for event in events_with(run, "rollback")] == [0.1]
    lockstep.train(run, "--set", "train.steps=61")
    lockstep.train(run, "--set", "train.steps=62", "--set", "optimizer.groups.0.lr=0.2")
    assert [run.steps()[step]["lr"] for step in (60, 61, 62)] == pytest.approx([0.01, 0.01, 0.1])


def test_find_lr_suggests_rates_in_the_configs_proportions(lockstep):
    run = lockstep.config(JOB | {"optimizer.groups": [*GROUPS, {"params": ["fc3.*"], "weight_decay": 0}]})
    advice = lockstep.run("find-lr", run.config, "--steps", 20).stdout.split("add: ")[1].splitlines()[0]
    rates = {key: float(value) for key, value in (word.split("=") for word in shlex.split(advice)[1::2])}
    outer = rates.pop("optimizer.lr")
    assert rates == pytest.approx({"optimizer.groups.0.lr": 10 * outer, "optimizer.groups.1.lr": 3 * outer})


def test_plan_lists_each_groups_tensors_and_counts_the_state_that_each_keeps(lockstep):
    run = lockstep.config({"model.layers": mlp(64, 64, 64), "optimizer.groups": GROUPS})
    plan = json.loads(lockstep.run("plan", run.config, "--json").stdout)
    assert [(group["type"], group["lr"], group["tensors"]) for group in plan["optimizer_groups"]] == [
        ("sgd", 0.1, ["fc1.weight", "fc1.bias"]),
        ("adamw", 0.03, ["fc2.bias", "fc3.bias"]),
        ("adamw", 0.01, ["fc2.weight", "fc3.weight"]),
    ]
    assert plan["memory_bytes_by_kind"]["optimizer state"] == 4 * (9 * 64 + 2 * 2 * 65 * 64)
    assert "fc2.bias, fc3.bias" in lockstep.run("plan", run.config).stdout


def test_a_min_lr_that_is_measured_against_an_unused_rate_is_named(lockstep):
    optimizer = {"type": "adamw", "groups": [{"params": ["*"], "lr": 0.1}]}
    run = lockstep.config({"optimizer": optimizer, "schedule": {"type": "cosine", "min_lr": 0.01}})
    assert "every group's rate would rise" in lockstep.run("plan", run.config, exit_code=2).stderr
    falling = lockstep.run("plan", run.config, "--set", "optimizer.lr=0.02")
    assert "optimizer.groups[0] goes from 0.1 to 0.05\n" in falling.stderr
    assert "min_lr" not in lockstep.run("plan", run.config, "--set", "optimizer.lr=0.1").stderr
