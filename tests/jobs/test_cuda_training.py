"""The CUDA back end, on stand-ins for NVIDIA's libraries, trains as the CPU does."""

import numpy as np
import pytest
from harness import Lockstep
from standins import needs_standins, train_on_gpus

pytestmark = needs_standins

# An epoch is four full batches and one of 2 samples, which leaves the last of 3 ranks empty. A rank's 5 samples make
# three micro-batches, the gradients several buckets, and an evaluation more batches than there are input buffers.
IMAGES = {"format": "synthetic", "task": "classes", "samples": 62, "shape": [2, 7, 6], "classes": 4}
JOB = {
    "data.train": IMAGES,
    "data.eval": IMAGES | {"samples": 31},
    "model.layers": [
        {"type": "conv2d", "out_channels": 4, "kernel_size": [3, 2], "padding": 1, "stride": [1, 2]},
        {"type": "relu"},
        {"type": "max_pool2d", "kernel_size": 2},
        {"type": "conv2d", "out_channels": 6, "kernel_size": 2, "groups": 2},
        {"type": "flatten"},
        {"type": "linear", "out_features": 9},
        {"type": "gelu"},
        {"type": "dropout", "p": 0.2},
        {"type": "linear", "out_features": 4},
    ],
    "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9},
    "schedule": {"type": "cosine", "warmup_steps": 2},
    "train.global_batch": 15,
    "train.micro_batch": 2,
    "train.steps": 15,
    "train.eval_every": 7,
    "train.clip_grad_norm": 1.0,
    "distributed.bucket_mb": 0.0003,
    "checkpoint.every": 100,
}
FULL_BATCHES = 12


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    with Lockstep(tmp_path_factory.mktemp("cpu")) as lockstep:
        run = lockstep.config(JOB)
        lockstep.train(run)
        yield run


def assert_same_training(run, expected, tolerance=1e-4):
    assert run.losses() == pytest.approx(expected.losses(), rel=tolerance)
    evaluations = {event["step"]: event["loss"] for event in run.events("eval")}
    for event in expected.events("eval"):
        assert evaluations[event["step"]] == pytest.approx(event["loss"], rel=tolerance)
    weights = run.weights()
    for name, values in expected.weights().items():
        np.testing.assert_allclose(weights[name], values, atol=tolerance, err_msg=name)


def saved_bytes(run):
    return [(run.checkpoint() / name).read_bytes() for name in ("model.safetensors", "optimizer.safetensors")]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("graphs", [True, False])
def test_three_ranks_match_the_cpu(lockstep, on_cpu, graphs, seed):
    run = lockstep.config(JOB | {"train.cuda_graph": graphs})
    reports = train_on_gpus(lockstep, run, ranks=3, seed=seed)

    assert_same_training(run, on_cpu)
    assert run.events("start")[0]["device"] == "cuda"
    assert run.steps()[5]["samples"] == 2
    assert run.steps()[5]["rank_loss"][2] is None
    assert sorted(report["gpu"] for report in reports) == [1, 2, 3]
    (launches,) = {report.get("graph_launches", 0) for report in reports}
    # At most the first full batch runs uncaptured.
    assert launches >= FULL_BATCHES - 1 if graphs else launches == 0


def test_one_rank_matches_the_cpu(lockstep, on_cpu):
    run = lockstep.config(JOB | {"train.micro_batch": None})
    train_on_gpus(lockstep, run, seed=1)
    assert_same_training(run, on_cpu)


def test_a_step_neither_allocates_nor_blocks_the_host(lockstep):
    runs = [lockstep.config(JOB | {"train.steps": steps}, name=f"steps-{steps}") for steps in (6, 16)]
    (short,), (long,) = (train_on_gpus(lockstep, run) for run in runs)
    assert long["graph_launches"] == short["graph_launches"] + 8
    assert (long["allocations"], long["blocking_waits"]) == (short["allocations"], short["blocking_waits"])


@pytest.mark.parametrize("variant", ["plain", "asan"])
def test_a_resumed_run_on_two_ranks_equals_an_unbroken_one(lockstep, variant):
    job = JOB | {"optimizer": {"type": "adamw", "lr": 0.01}, "train.steps": 9}
    unbroken, resumed = (lockstep.config(job, name=name) for name in ("unbroken", "resumed"))
    train_on_gpus(lockstep, unbroken, ranks=2, variant=variant, seed=0)
    train_on_gpus(lockstep, resumed, "--drill", "preempt@3", ranks=2, exit_code=75, variant=variant, seed=1)
    train_on_gpus(lockstep, resumed, ranks=2, variant=variant, seed=2)

    assert 3 <= resumed.events("start")[1]["step"] < 9
    assert resumed.losses() == unbroken.losses()
    assert saved_bytes(resumed) == saved_bytes(unbroken)


def test_checkpoints_move_between_the_cpu_and_gpus(lockstep, on_cpu):
    run = lockstep.config(JOB)
    lockstep.train(run, "--drill", "preempt@2", exit_code=75)
    train_on_gpus(lockstep, run, "--drill", "preempt@9", ranks=2, exit_code=75)
    lockstep.train(run)

    starts = run.events("start")
    assert [start["device"] for start in starts] == ["cpu", "cuda", "cpu"]
    assert 0 < starts[1]["step"] < starts[2]["step"] < 15
    assert_same_training(run, on_cpu)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_nan_step_is_skipped_within_a_graph(lockstep, seed):
    generator = np.random.default_rng(0)
    inputs, labels = generator.normal(size=(160, 8)).astype("f4"), generator.integers(4, size=160)
    job = {"data.train": lockstep.npy(inputs, labels, name="clean"), "data.shuffle": False}
    clean = train_on_gpus(lockstep, lockstep.config(job, name="clean"), ranks=3, seed=seed)

    inputs[6 * 16 + 7] = np.nan  # In step 7, on rank 1.
    job["data.train"] = lockstep.npy(inputs, labels)
    run, expected = (lockstep.config(job, name=name) for name in ("gpu", "cpu"))
    reports = train_on_gpus(lockstep, run, ranks=3, seed=seed)
    lockstep.train(expected)

    assert [(event["step"], event["action"], event["rank"]) for event in run.events("guard")] == [(7, "skip", 1)]
    assert_same_training(run, expected)
    # The bad step was a graph like the others, and what was queued behind it was launched again.
    assert reports[0]["graph_launches"] > clean[0]["graph_launches"] >= 9


def test_a_nan_drill_runs_between_graphs(lockstep):
    run, expected = (lockstep.config(name=name) for name in ("gpu", "cpu"))
    train_on_gpus(lockstep, run, "--drill", "nan_grad@6:1", ranks=2)
    lockstep.train(expected, "--drill", "nan_grad@6")

    assert [(event["step"], event["action"], event["rank"]) for event in run.events("guard")] == [(6, "skip", 1)]
    assert_same_training(run, expected)


def test_reproducible_mode_gives_the_same_bytes_on_any_number_of_ranks(lockstep, on_cpu):
    runs = {ranks: lockstep.config(JOB | {"train.reproducible": True}, name=f"ranks-{ranks}") for ranks in (1, 2, 3)}
    for ranks, run in runs.items():
        train_on_gpus(lockstep, run, ranks=ranks, seed=ranks - 1)
        assert run.losses() == runs[1].losses()
        assert saved_bytes(run) == saved_bytes(runs[1])
    assert_same_training(runs[3], on_cpu)


def test_bf16_gradients_travel_as_bf16_and_train_nearly_alike(lockstep, on_cpu):
    run = lockstep.config(JOB | {"distributed.grad_dtype": "bf16"})
    for report in train_on_gpus(lockstep, run, ranks=3, seed=2):
        assert report["bf16_all_reduces"] >= 2 * 15, "each step has several buckets"
        assert "f32_all_reduces" not in report
    assert_same_training(run, on_cpu, tolerance=2e-2)
