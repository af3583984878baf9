"""Muon, which needs each matrix whole: on several ranks, in resumes, and at a skipped step."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from guard_cases import actions, mlp, same_weights
from harness import read_safetensors
from standins import needs_standins, train_on_gpus
from test_large_tables import USED_ROWS, config

MUON = {"params": ["*.weight"], "type": "muon", "lr": 0.02}
JOB = {"model.layers": mlp(40, 40, 40, 4), "optimizer.groups": [MUON], "train.clip_grad_norm": 0.5}


def saved_tensors(run, step=None):
    return run.weights(step) | read_safetensors(run.checkpoint(step) / "optimizer.safetensors")


@pytest.mark.parametrize("bucket_mb", [25, 0.0001])
def test_shards_give_what_one_rank_does_and_resume_on_other_ranks(lockstep, bucket_mb):
    settings = JOB | {"distributed.bucket_mb": bucket_mb}
    alone, sharded = (lockstep.config(settings, name=name) for name in ("alone", "sharded"))
    lockstep.train(alone)
    lockstep.train(sharded, "--set", "train.steps=6", ranks=3)
    lockstep.train(sharded, ranks=2)

    expected, found = saved_tensors(alone), saved_tensors(sharded)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, abs=1e-3 * np.abs(values).max()), name


@needs_standins
def test_gpus_give_what_the_cpu_does_with_groups_and_an_average(lockstep):
    settings = JOB | {"optimizer.ema_decay": 0.8, "train.steps": 5}
    cpu, gpus = (lockstep.config(settings, name=name) for name in ("cpu", "gpus"))
    lockstep.train(cpu)
    train_on_gpus(lockstep, gpus, "--set", "distributed.shard_optimizer=true", ranks=2, seed=1)
    for file in "model.safetensors", "optimizer.safetensors", "ema.safetensors":
        found = read_safetensors(gpus.checkpoint() / file)
        for name, values in read_safetensors(cpu.checkpoint() / file).items():
            assert found[name] == pytest.approx(values, abs=1e-3 * np.abs(values).max()), (file, name)


def test_reproducible_mode_gives_the_same_bits_on_any_number_of_ranks(lockstep):
    settings = JOB | {"train.reproducible": True, "train.micro_batch": 4}
    alone, together = (lockstep.config(settings, name=name) for name in ("alone", "together"))
    lockstep.train(alone, "--set", "train.threads=2")
    lockstep.train(together, ranks=3)
    assert same_weights(saved_tensors(together), saved_tensors(alone))


@pytest.mark.parametrize("bucket_mb", [25, 0.0001])
def test_two_ranks_orthogonalise_half_of_the_matrices_each(lockstep, bucket_mb):
    square = {"model.layers": mlp(40, 40, 40, 40, 40, 4), "optimizer.groups": [MUON | {"params": ["fc[2-5].weight"]}]}
    run = lockstep.config(square | {"distributed.bucket_mb": bucket_mb})
    lockstep.train(run, "--profile", ranks=2)
    events = json.loads((run.dir / "trace.json").read_text())["traceEvents"]
    updates = [event for event in events if event.get("cat") == "update" and event["args"].get("step") == 10]
    # Each of 5 iterations has 3 products.
    assert Counter(event["pid"] for event in updates if event["name"] == "matmul") == {0: 2 * 15, 1: 2 * 15}


def test_a_skipped_step_changes_neither_weights_nor_momentum(lockstep):
    run = lockstep.config(JOB | {"train.steps": 4, "checkpoint.every": 1})
    lockstep.train(run, "--drill", "nan_grad@3", ranks=2)
    assert actions(run) == [(3, "nonfinite", "skip", "overflow")]
    assert same_weights(saved_tensors(run, 3), saved_tensors(run, 2))
    assert not np.array_equal(run.weights(4)["fc2.weight"], run.weights(3)["fc2.weight"])


def test_a_large_table_with_sparse_gradients_trains_as_a_small_one_does(lockstep):
    def table_of(rows):
        # Rows of zeros change no singular value, but a taller matrix gets a higher rate.
        groups = [{"params": ["table.*"], "type": "muon", "lr": 0.3 / rows**0.5, "weight_decay": 0}]
        return config(lockstep, rows, {"optimizer.groups": groups})[0]

    small, large = table_of(USED_ROWS), table_of(1000)
    lockstep.train(small)
    lockstep.train(large, ranks=2)
    assert large.weights()["table.weight"][:USED_ROWS] == pytest.approx(small.weights()["table.weight"], abs=1e-4)


def test_a_tensor_that_is_no_matrix_is_refused_with_a_group_that_mends_it(lockstep):
    layers = [*mlp(8), {"type": "layer_norm", "name": "norm"}, {"type": "linear", "out_features": 4}]
    run = lockstep.config({"model.layers": layers, "optimizer.type": "muon"})
    message = lockstep.train(run, exit_code=2).stderr
    assert 'only matrices, but it takes "fc1.bias"' in message
    group = re.search(r"\{.*\}", message)[0]
    assert json.loads(group) == {"params": ["*.bias", "norm.weight"], "type": "adamw"}
    lockstep.train(run, "--set", f"optimizer.groups=[{group}]")
