"""A step allocates nothing: a longer run calls the allocator no more often than a shorter one, outside oneDNN."""

import re

import pytest
from harness import BUILD

COUNTER = BUILD / "tests/jobs/libcount_allocations.so"
# The curve of the loss is halved when it is full, so both runs save as many points of it.
SHORT, LONG = 128, 512
# Lines and paths of other lengths differ by some allocations. One in each step would count 1.
HARDLY_ANY = 0.25
# Lines of metrics, probes, checks and saves do allocate, and none falls within these steps.
QUIET = dict.fromkeys(
    ["train.log_every", "guards.stall.window", "distributed.check_replicas_every", "checkpoint.every"], 10**6
) | {"distributed.audit_every": 10**6}


def data(task, shape, classes):
    return {"format": "synthetic", "task": task, "samples": 64, "shape": shape, "classes": classes}


def conv(channels, **more):
    return {"type": "conv2d", "out_channels": channels, "kernel_size": 3, "padding": 1, **more}


RELU = {"type": "relu"}
HEAD = [{"type": "flatten"}, {"type": "linear", "out_features": 4}]
# The layers of each speed workload, at sizes that are just worth threads.
WORKLOADS = {
    "mlp": {
        "data.train": data("classes", [256], 4),
        "model.layers": [{"type": "linear", "out_features": 128}, RELU, *HEAD],
    },
    "cnn": {
        "data.train": data("classes", [1, 12, 12], 4),
        "model.layers": [conv(32), RELU, {"type": "max_pool2d", "kernel_size": 2}, conv(32), RELU, *HEAD],
    },
    "resnet": {
        "data.train": data("classes", [3, 8, 8], 4),
        "model.layers": [
            *(conv(32, stride=2), {"type": "batch_norm"}, RELU | {"name": "stem"}),
            *(conv(32), {"type": "batch_norm", "name": "branch"}, {"type": "add", "inputs": ["stem", "branch"]}, RELU),
            *({"type": "global_avg_pool"}, *HEAD),
        ],
        "optimizer": {"type": "sgd", "lr": 0.01, "momentum": 0.9},
    },
    "gpt": {
        "data.train": data("tokens", [16], 16),
        "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 32, "dropout": 0.1},
    },
}


def allocations_per_step(lockstep, changes, ranks=None):
    if re.search(b"__[at]san_init", lockstep.executable.read_bytes()):
        pytest.skip("a sanitizer has replaced the allocator")

    def count(steps):
        run = lockstep.config(QUIET | changes | {"train.steps": steps}, name=f"run-{steps}")
        command = f"LD_PRELOAD={COUNTER}", lockstep.executable, "train", run.config
        # Left to choose how its threads wait, the back end starts others when the machine gets busy.
        job = lockstep.run(*command, executable="env", ranks=ranks, env={"OMP_WAIT_POLICY": "passive"})
        counts = re.findall(r"allocations: (\d+)", job.stderr)
        assert len(counts) == (ranks or 1)
        return sum(map(int, counts))

    return abs(count(LONG) - count(SHORT)) / (LONG - SHORT)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_step_allocates_nothing(lockstep, name, precision):
    changes = WORKLOADS[name] | {"train.threads": 2, "precision": precision}
    assert allocations_per_step(lockstep, changes) < HARDLY_ANY


def test_a_step_of_micro_batches_on_two_ranks_allocates_nothing(lockstep):
    changes = {"model.layers": [{"type": "batch_norm"}, *HEAD], "train.micro_batch": 4}
    assert allocations_per_step(lockstep, changes, ranks=2) < HARDLY_ANY


def test_an_update_in_primitives_and_an_average_allocate_nothing(lockstep):
    changes = {"optimizer.groups": [{"params": ["*.weight"], "type": "muon"}], "optimizer.ema_decay": 0.9}
    assert allocations_per_step(lockstep, changes) < HARDLY_ANY


def test_the_count_sees_the_allocations_of_a_line_in_the_log(lockstep):
    assert allocations_per_step(lockstep, {"train.log_every": 1}) >= 1
