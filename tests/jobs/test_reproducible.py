"""In reproducible mode, the numbers of ranks and threads do not change a bit."""

import numpy as np
import pytest
from harness import write_safetensors
from saved_runs import CONVOLUTIONAL, start_steps, tensor_bytes

# A batch of 16 is five whole micro-batches and a short one; an epoch's last batch is a single one.
REPRODUCIBLE = CONVOLUTIONAL | {"train.reproducible": True, "train.micro_batch": 3, "train.steps": 20}


def results(run):
    steps = {step: (line["loss"], line["grad_norm"]) for step, line in run.steps().items()}
    return tensor_bytes(run), steps, run.events("eval")[-1]


def train_in_legs(lockstep, run, legs):
    for ranks, last_step in legs:
        lockstep.train(run, "--set", f"train.steps={last_step}", ranks=ranks)
    assert start_steps(run) == [0] + [last_step for _, last_step in legs[:-1]]


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_any_ranks_and_any_resumes_give_the_same_bytes(lockstep, device):
    def config(name, threads=1):
        return lockstep.config(REPRODUCIBLE | {"device": device, "train.threads": threads}, name=name)

    alone = config("alone")
    lockstep.train(alone)
    assert alone.losses()[19] < alone.losses()[1]

    for ranks, threads in (None, 3), (2, 2), (3, 1), (4, 1):
        run = config(f"ranks-{ranks}", threads)
        lockstep.train(run, ranks=ranks)
        assert results(run) == results(alone), f"{ranks} ranks of {threads} threads"

    resumed = config("resumed")
    train_in_legs(lockstep, resumed, [(2, 7), (3, 15), (1, 20)])
    assert results(resumed) == results(alone)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_gradients_that_outgrow_their_scale_stay_right_and_reproducible(lockstep, device):
    # From zero weights, the gradient is as large as the targets. They leap by up to 10^24 from step to step.
    dice = np.random.default_rng(0)
    sizes = np.repeat([1e-12, 1e-12, 1e-12, 1e12, 1e-12, 1, 1e6, 1e-6], 16)[:, None]
    inputs, targets = dice.normal(size=(128, 4)), dice.normal(size=(128, 1)) * sizes
    zeros = {"0.weight": np.zeros((1, 4), np.float32), "0.bias": np.zeros(1, np.float32)}
    settings = {
        "device": device,
        "data": {"train": lockstep.npy(inputs.astype(np.float32), targets.astype(np.float32)), "shuffle": False},
        "model.layers": [{"type": "linear", "out_features": 1}],
        "model.init_from": write_safetensors(lockstep.folder / "zeros.safetensors", zeros),
        "loss.type": "mse",
        "optimizer": {"type": "sgd", "lr": 1e-30},
        "guards": {"spike": {"action": "off"}, "stall": {"action": "off"}},
        "train": {"global_batch": 16, "micro_batch": 4, "steps": 8, "log_every": 1, "reproducible": True},
    }
    alone, resumed = (lockstep.config(settings, name=name) for name in ("alone", "resumed"))
    lockstep.train(alone)
    train_in_legs(lockstep, resumed, [(2, 3), (3, 4), (2, 8)])

    with_bias = np.hstack([inputs, np.ones((128, 1))])
    norms = [
        np.linalg.norm(2 * x.T @ y / 16) for x, y in zip(np.split(with_bias, 8), np.split(targets, 8), strict=True)
    ]
    assert [line["grad_norm"] for line in alone.steps().values()] == pytest.approx(norms, rel=1e-4, abs=0)
    assert not alone.events("guard")
    assert tensor_bytes(resumed) == tensor_bytes(alone)


def test_the_mode_changes_losses_only_by_rounding_and_may_be_switched_on_a_resume(lockstep):
    plain, switched = (lockstep.config(REPRODUCIBLE, name=name) for name in ("plain", "switched"))
    lockstep.train(plain, "--set", "train.reproducible=false")
    for last_step, mode in (5, "false"), (15, "true"), (20, "false"):
        lockstep.train(switched, "--set", f"train.steps={last_step}", "--set", f"train.reproducible={mode}")
    assert switched.losses() == pytest.approx(plain.losses(), rel=1e-4)


def test_the_mode_needs_a_micro_batch_and_holds_a_run_to_it(lockstep):
    run = lockstep.config(REPRODUCIBLE | {"train.steps": 2})
    assert "train.micro_batch" in lockstep.train(run, "--set", "train.micro_batch=null", exit_code=2).stderr
    lockstep.train(run)
    job = lockstep.train(run, "--set", "train.micro_batch=4", "--set", "train.steps=4", exit_code=2)
    assert "train.micro_batch: was 3, is now 4" in job.stderr
