"""A batch norm's running statistics travel with the gradients, and frozen tensors stay behind."""

import numpy as np
import pytest
from guard_cases import actions
from harness import read_safetensors
from saved_runs import images, separable, tensor_bytes

# The first layer's statistics depend on the data alone.
NORM_FIRST = {
    "model.layers": [{"type": "batch_norm", "name": "norm"}, {"type": "linear", "out_features": 4, "name": "head"}],
    "data.shuffle": False,
}


def moving_averages(inputs, steps):
    """`steps` has each step's micro-batch sizes."""
    mean, variance, count, first = np.zeros(8), np.ones(8), 0, 0
    for sizes in steps:
        parts = np.split(inputs[first : first + sum(sizes)].astype(np.float64), np.cumsum(sizes)[:-1])
        first += sum(sizes)
        if parts := [part for part in parts if len(part) > 1]:
            weights = [len(part) for part in parts]
            mean = 0.9 * mean + 0.1 * np.average([part.mean(0) for part in parts], 0, weights)
            variance = 0.9 * variance + 0.1 * np.average([part.var(0, ddof=1) for part in parts], 0, weights)
            count += 1
    return mean, variance, count


@pytest.mark.parametrize(
    ("ranks", "settings", "steps"),
    [
        (None, {}, [[16], [16], [2]]),
        (3, {}, [[6, 5, 5], [6, 5, 5], [1, 1]]),
        (2, {"train.micro_batch": 6}, [[6, 2, 6, 2], [6, 2, 6, 2], [1, 1]]),
        (3, {"train.micro_batch": 7, "train.reproducible": True}, [[7, 7, 2], [7, 7, 2], [2]]),
    ],
)
def test_statistics_are_averaged_by_samples_over_ranks_and_micro_batches(lockstep, ranks, settings, steps):
    inputs, labels = separable(samples=34)
    inputs = 3 * inputs + 50
    clipped = {"data.train": lockstep.npy(inputs, labels), "train.steps": 3, "train.clip_grad_norm": 0.01}
    run = lockstep.config(NORM_FIRST | clipped | settings | {"guards.spike.action": "off"})
    lockstep.train(run, ranks=ranks)

    mean, variance, count = moving_averages(inputs, steps)
    weights = run.weights()
    assert weights["norm.running_mean"] == pytest.approx(mean, rel=1e-5)
    assert weights["norm.running_var"] == pytest.approx(variance, rel=1e-4)
    assert (weights["norm.num_batches_tracked"].dtype, weights["norm.num_batches_tracked"]) == (np.int64, count)
    assert run.steps()[1]["grad_norm"] < 10, "a mean of 50 is no part of it"


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (1, {"train.micro_batch": 1}),
        (1, {"train.global_batch": 1}),
        (2, {"train.global_batch": 3}),
        (3, {"train.global_batch": 2}),
        (2, {"train.micro_batch": 1, "train.reproducible": True}),
        (2, {"train.micro_batch": 7}),
        (2, {"train.micro_batch": 5, "train.reproducible": True}),
    ],
)
def test_full_batches_that_give_one_value_a_channel_are_refused(lockstep, ranks, settings):
    run = lockstep.config(NORM_FIRST | settings)
    for job in (
        lockstep.train(run, ranks=ranks, exit_code=2),
        lockstep.run("plan", run.config, "--ranks", ranks, exit_code=2),
        lockstep.run("find-lr", run.config, ranks=ranks, exit_code=2),
    ):
        [error] = job.errors
        assert "layer norm (batch_norm)" in error and "a shard of 1" in error
    assert not run.dir.exists()


@pytest.mark.parametrize(("ranks", "batch", "given", "advised"), [(None, 8, 7, 6), (None, 3, 2, 3), (2, 15, 7, 5)])
def test_the_micro_batch_that_is_advised_leaves_no_sample_over(lockstep, ranks, batch, given, advised):
    run = lockstep.config(NORM_FIRST | {"train.global_batch": batch, "train.micro_batch": given})
    assert f"Set train.micro_batch to {advised}," in lockstep.train(run, ranks=ranks, exit_code=2).stderr
    lockstep.train(run, "--set", f"train.micro_batch={advised}", ranks=ranks)


def test_one_sample_is_enough_for_an_image_and_for_a_frozen_layer(lockstep):
    layers = [{"type": "batch_norm"}, {"type": "flatten"}, {"type": "linear", "out_features": 3}]
    lockstep.train(lockstep.config({"data.train": images(8), "model.layers": layers, "train.global_batch": 1}))
    frozen = NORM_FIRST | {"optimizer.freeze": ["norm.*"], "train.micro_batch": 1}
    lockstep.train(lockstep.config(frozen, name="frozen"))


def test_a_last_batch_of_one_sample_trains_and_leaves_the_statistics_alone(lockstep):
    inputs, labels = separable(samples=33)
    run = lockstep.config(NORM_FIRST | {"data.train": lockstep.npy(inputs, labels), "train.steps": 2})
    lockstep.train(run)
    before = run.weights()
    assert lockstep.train(run, "--set", "train.steps=3").stderr == ""
    changed = {name for name, values in run.weights().items() if not np.array_equal(values, before[name])}
    assert changed == {"norm.weight", "norm.bias", "head.weight", "head.bias"}


def test_a_skipped_step_leaves_the_statistics_alone_and_can_be_replayed(lockstep):
    inputs, labels = separable()
    inputs[20, 3] = np.nan
    run = lockstep.config(NORM_FIRST | {"data.train": lockstep.npy(inputs, labels), "train.steps": 3})
    lockstep.train(run, ranks=2)

    assert actions(run) == [(2, "nonfinite", "skip", "bad_input")]
    mean, _, count = moving_averages(np.delete(inputs, range(16, 32), axis=0), [[8, 8], [8, 8]])
    assert run.weights()["norm.running_mean"] == pytest.approx(mean, abs=1e-6)
    assert run.weights()["norm.num_batches_tracked"] == count == 2
    replayed = lockstep.run("replay", run.dir / "incidents/step-00000002")
    assert "the input of sample 20 is not finite" in replayed.stdout + replayed.stderr


def test_batch_norm_dropout_and_augmentation_are_reproducible_through_a_resume(lockstep):
    settings = {
        "data.train": images(35),
        "data.augment": [{"type": "random_crop", "padding": 1}, {"type": "horizontal_flip"}],
        "model.layers": [
            {"type": "conv2d", "out_channels": 5, "kernel_size": 3},
            {"type": "batch_norm"},
            {"type": "relu"},
            {"type": "flatten"},
            {"type": "dropout", "p": 0.3},
            {"type": "linear", "out_features": 3},
        ],
        "train.reproducible": True,
        "train.micro_batch": 3,
    }
    alone, resumed = (lockstep.config(settings, name=name) for name in ("alone", "resumed"))
    lockstep.train(alone)
    lockstep.train(resumed, "--set", "train.steps=4", ranks=4)
    lockstep.train(resumed, ranks=2)
    assert tensor_bytes(resumed) == tensor_bytes(alone)


@pytest.mark.parametrize("reproducible", [False, True])
def test_frozen_tensors_have_no_moments_and_may_thaw_on_a_resume(lockstep, reproducible):
    mode = {"train.reproducible": reproducible, "train.micro_batch": 8}
    run = lockstep.config(NORM_FIRST | mode | {"optimizer.freeze": ["norm.*"]})
    lockstep.train(run, ranks=2)
    weights, state = run.weights(), read_safetensors(run.checkpoint() / "optimizer.safetensors")
    assert (weights["norm.weight"] == 1).all() and (weights["norm.running_mean"] == 0).all()
    assert weights["norm.num_batches_tracked"] == 0
    assert "head.weight.exp_avg" in state and not [name for name in state if name.startswith("norm.")]

    lockstep.train(run, "--set", "optimizer.freeze=[]", "--set", "train.steps=13", ranks=2)
    assert (run.weights()["norm.weight"] != 1).all() and run.weights()["norm.num_batches_tracked"] == 3
