"""Each cause of a stall, and the verdicts."""

import numpy as np
import pytest
from guard_cases import actions, blobs, ending, events_with, fashion_data, mlp, seeds, sgd
from harness import write_safetensors


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    return {
        "data": fashion_data(tmp_path_factory.mktemp("fashion")),
        "model.layers": mlp(64, 32, 10),
        "train": {"global_batch": 128, "steps": 1000, "threads": 1},
    }


@pytest.mark.parametrize("seed", seeds(1))
def test_a_rate_of_10_is_caught_rolled_back_and_ends_well(lockstep, fashion, seed):
    run = lockstep.config(fashion | {"seed": seed, "optimizer": sgd(10), "checkpoint.every": 100})
    job = lockstep.train(run, ranks=2)
    rollbacks = events_with(run, "rollback")
    assert [(event["to_step"], event["lr_scale"]) for event in rollbacks] == [(0, 0.1), (0, 0.01)]
    assert all(event["step"] <= 300 for event in rollbacks)
    assert run.events("eval")[-1]["accuracy"] > 0.75
    assert "from 10 to 0.1" in job.stdout


@pytest.mark.parametrize("seed", seeds(1))
def test_from_a_rate_of_3_the_half_dead_net_is_recovered_or_warned_of(lockstep, fashion, seed):
    run = lockstep.config(fashion | {"seed": seed, "optimizer": sgd(3)})
    job = lockstep.train(run, ranks=2)
    if run.events("eval")[-1]["accuracy"] > 0.75:
        assert "The guards cut the learning rate from 3" in job.stdout
    else:
        assert actions(run)[-1][1:] == ("stall", "warn", "dead_units")
        assert ending(run)[1] != "converged"
        assert "are dead" in job.stdout.split("Verdict")[-1]


def test_told_to_stop_a_rate_of_10_exits_3_and_names_the_cause(lockstep, fashion):
    run = lockstep.config(fashion | {"optimizer": sgd(10), "guards.stall.action": "stop"})
    job = lockstep.train(run, ranks=2, exit_code=3)
    assert events_with(run, "rollback") == []
    assert f"({events_with(run, 'stop')[0]['cause']})" in job.stderr


def test_with_no_spike_guard_the_collapse_runs_its_course_and_the_dead_layer_is_named(lockstep, fashion):
    run = lockstep.config(fashion | {"optimizer": sgd(3), "guards.spike.action": "off", "guards.stall.action": "stop"})
    job = lockstep.train(run, ranks=2, exit_code=3)
    assert actions(run)[-1][1:] == ("stall", "stop", "dead_units")
    assert run.events("guard")[-1]["step"] <= 300
    assert "dead_units" in job.stderr
    assert f"layer {run.events('guard')[-1]['tensor']} (relu)" in job.stderr
    assert ending(run) == ("stopped", "stalled")


def stuck(lockstep, layers, weights=None, changes=None):
    config = {"model.layers": layers, "optimizer": sgd(0.01), "train.steps": 60}
    if weights:
        tensors = {name: np.float32(values) for name, values in weights.items()}
        config["model.init_from"] = write_safetensors(lockstep.folder / "start.safetensors", tensors)
    return lockstep.config(config | {"guards.stall": {"window": 20, "action": "stop"}} | (changes or {}))


@pytest.mark.parametrize(
    ("activation", "state"), [("relu", "dead"), ("gelu", "dead"), ("silu", "dead"), ("sigmoid", "saturated")]
)
def test_units_that_are_off_or_saturated_are_named(lockstep, activation, state):
    run = stuck(lockstep, mlp(16, 4, activation=activation), {"fc1.bias": np.full(16, -30)})
    job = lockstep.train(run, ranks=2, exit_code=3)
    assert [action[1:] for action in actions(run)] == [("stall", "stop", "dead_units")]
    assert f"all 16 units of layer act1 ({activation}) are {state}" in job.stderr
    assert "That is ln 4" in job.stderr


def test_an_output_that_ignores_the_input_is_named(lockstep):
    zeros = {"fc1.weight": np.zeros((16, 8)), "fc1.bias": np.zeros(16), "fc2.weight": np.zeros((4, 16))}
    run = stuck(lockstep, mlp(16, 4, activation="tanh"), zeros)
    lockstep.train(run, ranks=2, exit_code=3)
    assert actions(run) == [(20, "stall", "stop", "constant_output")]
    replay = lockstep.run("replay", run.dir / "incidents/step-00000020").stdout
    assert ["act1.output", "pointwise", "0", "0"] in [line.split() for line in replay.splitlines()]
    assert "hardware" not in replay


def test_layers_that_no_gradient_reaches_are_named(lockstep):
    layers = mlp(16, 4)
    layers.insert(3, {"type": "dropout", "p": 1 - 1e-9})
    run = stuck(lockstep, layers)
    job = lockstep.train(run, ranks=2, exit_code=3)
    assert [action[1:] for action in actions(run)] == [("stall", "stop", "zero_gradient")]
    assert "no gradient reaches layer fc1" in job.stderr


@pytest.mark.parametrize("optimizer", [sgd(0), sgd(1e-20), {"type": "adamw", "lr": 0}])
def test_weights_that_cannot_move_stop_the_run_after_one_window(lockstep, optimizer):
    run = lockstep.config({"optimizer": optimizer, "schedule.type": "cosine", "train.steps": 300})
    job = lockstep.train(run, ranks=2, exit_code=3)
    assert actions(run) == [(200, "stall", "stop", "zero_update")]
    assert "Raise optimizer.lr" in job.stderr


def test_with_the_stall_guard_off_only_the_verdict_tells(lockstep):
    run = lockstep.config({"optimizer.lr": 0, "train.steps": 300, "guards.stall.action": "off"})
    lockstep.train(run, ranks=2)
    assert actions(run) == []
    assert ending(run) == ("done", "stalled")


def test_a_smoothed_loss_at_its_floor_has_converged(lockstep):
    run = lockstep.config({"loss.label_smoothing": 0.9, "train.steps": 1500})
    lockstep.train(run, ranks=2)
    assert run.losses()[1500] > 0.97 * np.log(4)
    assert actions(run) == []
    assert ending(run) == ("done", "converged")


def test_targets_that_cannot_be_learnt_draw_one_warning(lockstep):
    inputs, _ = blobs(4096)
    targets = np.random.default_rng(1).normal(size=(4096, 1)).astype(np.float32)
    data = {"data.train": lockstep.npy(inputs, targets), "loss.type": "mse", "model.layers": mlp(1)}
    run = lockstep.config(data | {"train.steps": 600, "train.global_batch": 256})
    lockstep.train(run, ranks=2)
    assert [action[1:] for action in actions(run)] == [("stall", "warn", "chance_level")]
    assert "the variance of the targets" in run.events("guard")[0]["message"]
    assert ending(run) == ("done", "stalled")


def test_a_line_is_improving_early_and_converged_late(lockstep):
    data = {"data.train": {"format": "synthetic", "task": "line", "samples": 512}, "loss.type": "mse"}
    run = lockstep.config(data | {"model.layers": mlp(1), "optimizer": sgd(0.01, momentum=0), "train.steps": 100})
    lockstep.train(run, ranks=2)
    assert ending(run) == ("done", "improving")
    lockstep.train(run, "--set", "train.steps=1000", ranks=2)
    assert ending(run) == ("done", "converged")


def test_memorising_noise_is_overfitting(lockstep):
    inputs, labels = blobs(256, noise=3)
    data = {
        "data.train": lockstep.npy(inputs[:64], labels[:64]),
        "data.eval": lockstep.npy(inputs[64:], labels[64:], name="eval"),
    }
    run = lockstep.config(data | {"model.layers": mlp(64, 4), "train.steps": 300, "train.eval_every": 20})
    job = lockstep.train(run, ranks=2)
    assert ending(run) == ("done", "overfitting")
    best = min(run.events("eval"), key=lambda event: event["loss"])
    assert f"lowest at step {best['step']}" in job.stdout
