"""GPUs shard the optimizer's state through NCCL. These run on the stand-ins for NVIDIA's libraries."""

import numpy as np
import pytest
from guard_cases import actions, mlp
from harness import read_safetensors
from standins import needs_standins, on_standins, train_on_gpus

pytestmark = needs_standins

# Some shards of the small buckets are empty, and an epoch's last batch leaves one of three ranks without a sample.
JOB = {
    "data.train.samples": 50,
    "model.layers": mlp(70, 33, 4),
    "train.clip_grad_norm": 0.5,
    "train.steps": 7,
    "distributed.bucket_mb": 0.0001,
}
SHARDED = JOB | {"distributed.shard_optimizer": True}


def assert_close_checkpoints(run, expected, tolerance=1e-4):
    assert run.losses() == pytest.approx(expected.losses(), rel=tolerance)
    for file in "model.safetensors", "optimizer.safetensors":
        found = read_safetensors(run.checkpoint() / file)
        for name, values in read_safetensors(expected.checkpoint() / file).items():
            assert found[name] == pytest.approx(values, abs=10 * tolerance * np.abs(values).max()), name


@pytest.mark.parametrize("seed", [0, 1])
def test_three_sharded_ranks_match_the_cpu_through_a_skipped_step_and_a_resume(lockstep, seed):
    run, expected = lockstep.config(SHARDED, name="gpu"), lockstep.config(JOB, name="cpu")
    lockstep.train(expected, "--drill", "nan_grad@2")
    train_on_gpus(lockstep, run, "--drill", "nan_grad@2:1", "--set", "train.steps=3", ranks=2, seed=seed)
    reports = train_on_gpus(lockstep, run, ranks=3, seed=seed)

    assert_close_checkpoints(run, expected)
    for report in reports:
        assert report["f32_reduces"] > 0 and report["f32_broadcasts"] > 0 and report["graph_launches"] > 0
        assert "f32_all_reduces" not in report


def test_gradients_may_travel_as_bf16_but_changes_never_do(lockstep):
    run = lockstep.config(SHARDED | {"distributed.grad_dtype": "bf16", "distributed.check_replicas_every": 1})
    expected = lockstep.config(JOB, name="cpu")
    lockstep.train(expected)
    for report in train_on_gpus(lockstep, run, ranks=2):
        assert report["bf16_reduces"] > 0 and "bf16_broadcasts" not in report
    assert actions(run) == []
    assert run.losses() == pytest.approx(expected.losses(), rel=1e-2)


def test_a_flipped_bit_is_still_caught(lockstep):
    run = lockstep.config(SHARDED | {"distributed.check_replicas_every": 5})
    train_on_gpus(lockstep, run, "--drill", "bitflip@3:1", ranks=3)
    assert actions(run) == [(5, "replicas", "rollback", "mismatch")]


def test_auto_shards_only_what_would_not_fit_otherwise(lockstep):
    # Weights, gradients, a workspace and two moments take 1 MB each: 5.1 MB, or 4.1 MB with the moments sharded.
    job = {"model.layers": mlp(500, 500, 4), "train.steps": 2, "train.global_batch": 2}
    roomy, tight, refused = (lockstep.config(job, name=name) for name in ("roomy", "tight", "refused"))
    assert all("f32_reduces" not in report for report in train_on_gpus(lockstep, roomy, ranks=2))
    assert all("f32_reduces" in report for report in train_on_gpus(lockstep, tight, ranks=2, memory=4_600_000))
    assert tight.losses() == roomy.losses()

    changes = ("--set", "device=cuda", "--set", "distributed.shard_optimizer=false")
    error = lockstep.train(refused, *changes, ranks=2, exit_code=2, **on_standins(memory=4_600_000)).stderr
    assert "does not fit in GPU memory" in error and '"distributed.shard_optimizer" is false' in error
