"""The ranks of a host shard the optimizer's state, and each updates only its own shard of the weights."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from guard_cases import actions, mlp, same_weights
from harness import read_safetensors

# Shards start and end within tensors, and with the small buckets some are empty.
WIDE = {"model.layers": mlp(70, 33, 4), "train.clip_grad_norm": 0.5}
ADAMW = {"type": "adamw", "lr": 0.01, "weight_decay": 0.5, "no_decay": ["*.bias", "fc2.weight"]}
SGD = {"type": "sgd", "lr": 0.1, "momentum": 0.9, "weight_decay": 0.1, "no_decay": ["fc2.*"]}


def saved_tensors(run):
    return run.weights() | read_safetensors(run.checkpoint() / "optimizer.safetensors")


@pytest.mark.parametrize(("optimizer", "bucket_mb"), [(ADAMW, 25), (SGD, 0.0001)])
def test_checkpoints_are_whole_and_resume_on_other_ranks(lockstep, optimizer, bucket_mb):
    settings = WIDE | {"optimizer": optimizer, "distributed.bucket_mb": bucket_mb}
    alone, sharded = (lockstep.config(settings, name=name) for name in ("alone", "sharded"))
    lockstep.train(alone)
    lockstep.train(sharded, "--set", "train.steps=6", ranks=3)
    lockstep.train(sharded, ranks=2)

    expected, found = saved_tensors(alone), saved_tensors(sharded)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, abs=1e-4 * np.abs(values).max()), name
    for step, line in alone.steps().items():
        assert sharded.steps()[step]["grad_norm"] == pytest.approx(line["grad_norm"], rel=1e-5)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_sharding_changes_no_bit_and_a_resume_may_switch_it(lockstep, device):
    # Without clipping, since shards sum the gradient's norm in another order.
    settings = WIDE | {"device": device, "optimizer": ADAMW, "train.clip_grad_norm": None, "train.steps": 6}
    replicated, switching = (lockstep.config(settings, name=name) for name in ("replicated", "switching"))
    lockstep.train(replicated, "--set", "distributed.shard_optimizer=false", ranks=2)
    for steps, shard in (2, "true"), (4, "false"), (6, "true"):
        changes = ("--set", f"train.steps={steps}", "--set", f"distributed.shard_optimizer={shard}")
        lockstep.train(switching, *changes, ranks=2)
    assert switching.losses() == replicated.losses()
    assert same_weights(saved_tensors(switching), saved_tensors(replicated))


def test_reproducible_mode_refuses_to_shard(lockstep):
    run = lockstep.config({"train.reproducible": True, "train.micro_batch": 4, "distributed.shard_optimizer": True})
    assert '"distributed.shard_optimizer" is true, but "train.reproducible"' in lockstep.train(run, exit_code=2).stderr


def test_only_the_tensors_that_decay_differ_from_a_step_without_decay(lockstep):
    one_step = WIDE | {"train.steps": 1}
    plain = lockstep.config(one_step | {"optimizer": ADAMW | {"weight_decay": 0}}, name="plain")
    decayed = lockstep.config(one_step | {"optimizer": ADAMW}, name="decayed")
    for run in plain, decayed:
        lockstep.train(run, ranks=3)
    changed = {name for name, values in plain.weights().items() if (values != decayed.weights()[name]).any()}
    assert changed == {"fc1.weight", "fc3.weight"}


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_a_flipped_bit_is_caught_steps_later_whoever_updates_that_weight(lockstep, rank):
    settings = WIDE | {"distributed.check_replicas_every": 8}
    struck, clean = (lockstep.config(settings, name=name) for name in ("struck", "clean"))
    lockstep.train(struck, "--drill", f"bitflip@3:{rank}", ranks=3)
    lockstep.train(clean, ranks=3)
    assert actions(struck) == [(8, "replicas", "rollback", "mismatch")]
    assert struck.events("guard")[0]["rank"] == rank
    assert same_weights(struck.weights(), clean.weights())


@pytest.mark.parametrize(("setting", "is_sharded"), [("auto", True), (False, False)])
def test_a_run_and_its_plan_say_if_the_optimizer_is_sharded(lockstep, setting, is_sharded):
    run = lockstep.config({"distributed.shard_optimizer": setting, "train.steps": 1})
    assert ("sharded among 2 ranks" in lockstep.run("plan", run.config, "--ranks", 2).stdout) == is_sharded
    job = lockstep.train(run, ranks=2)
    assert ("ranks shard the optimizer" in job.stdout + job.stderr) == is_sharded


@pytest.mark.parametrize("per_host", [1, 2])
def test_a_plan_shards_the_state_only_within_a_host(lockstep, per_host):
    run = lockstep.config({"model.layers": mlp(128, 128)})
    plan = json.loads(lockstep.run("plan", run.config, "--json", "--ranks", 8, "--ranks-per-host", per_host).stdout)
    assert plan["shards_optimizer"] == (per_host > 1)
    assert plan["memory_bytes_by_kind"]["optimizer state"] == 2 * 4 * (9 + 129) * 128 // per_host


def test_a_plan_is_for_the_rank_with_the_most_state_and_not_the_most_weights(lockstep):
    # Muon's matrix costs the most, so its rank gets none of the larger one, for which plain SGD keeps nothing.
    groups = [{"params": ["fc2.weight"], "type": "muon"}]
    optimizer = {"type": "sgd", "groups": groups}
    run = lockstep.config({"model.layers": mlp(64, 64, 256), "optimizer": optimizer})
    plan = json.loads(lockstep.run("plan", run.config, "--json", "--ranks", 2).stdout)
    assert plan["memory_bytes_by_kind"]["optimizer state"] == 4 * 64 * 64


def with_vectors_on_rank_1(lockstep, targets):
    """The start of a job's arguments for /bin/sh. Highway has no setting that hides AVX-512, but it has a function."""
    source, library = lockstep.folder / "vectors.cpp", lockstep.folder / "vectors.so"
    source.write_text(f"#include <hwy/targets.h>\nint done = (hwy::SetSupportedTargetsForTest({targets}), 0);\n")
    subprocess.run(["c++", "-shared", "-fPIC", source, "-lhwy", "-o", library], check=True)
    script = f'[ "$OMPI_COMM_WORLD_RANK" = 1 ] && export LD_PRELOAD={library}; exec "$@"'
    return "-c", script, "sh", lockstep.executable


@pytest.mark.skipif("avx512vl" not in Path("/proc/cpuinfo").read_text(), reason="this CPU has no AVX-512 to hide")
def test_muon_is_refused_where_unlike_processors_would_update_the_same_weights(lockstep):
    muon = {"optimizer.groups": [{"params": ["*.weight"], "type": "muon"}]}
    settings = WIDE | {"distributed.shard_optimizer": False}
    shell = with_vectors_on_rank_1(lockstep, "HWY_AVX2")

    def train(run, exit_code=0):
        return lockstep.run(*shell, "train", run.config, executable="/bin/sh", ranks=2, exit_code=exit_code)

    error = train(lockstep.config(settings | muon), exit_code=2).stderr
    assert "is muon, which needs one kind of processor, but rank 0 has AVX-512 and rank 1 has AVX2" in error
    for name, changes in ("adamw", {}), ("sharded", muon | {"distributed.shard_optimizer": True}):
        run = lockstep.config(settings | changes, name=name)
        train(run)
        assert actions(run) == []
