"""Where a rollback goes, what outlives it, and the replica check."""

import pytest
from guard_cases import actions, events_with, mlp, same_weights, sgd

LINE = {
    "data.train": {"format": "synthetic", "task": "line", "samples": 512},
    "loss.type": "mse",
    "model.layers": mlp(1),
    "optimizer": sgd(0.1, momentum=0),
    "train.steps": 100,
    "checkpoint.every": 20,
}


def test_a_rollback_goes_to_the_last_healthy_checkpoint_and_outlives_a_restart(lockstep):
    run = lockstep.config(LINE)
    lockstep.train(run, ranks=2)
    lockstep.train(run, "--set", "optimizer.lr=3", "--set", "train.steps=160", ranks=2)
    [rollback] = events_with(run, "rollback")
    assert (rollback["to_step"], rollback["lr_scale"]) == (100, 0.1)

    job = lockstep.train(run, "--set", "optimizer.lr=3", "--set", "train.steps=200", ranks=3)
    assert all(run.steps()[step]["lr"] == pytest.approx(0.3) for step in range(101, 201))
    assert events_with(run, "rollback") == [rollback]
    assert "from 3 to 0.3" in job.stdout
    assert f"step {rollback['step']}: rollback" in job.stdout


def test_the_count_of_rollbacks_outlives_a_restart(lockstep):
    run = lockstep.config(LINE | {"optimizer.lr": 3, "guards.max_rollbacks": 1})
    lockstep.train(run, ranks=2)
    lockstep.train(run, "--set", "optimizer.lr=30", "--set", "train.steps=200", ranks=2, exit_code=3)
    assert len(events_with(run, "rollback")) == 1


def test_pruning_keeps_the_last_healthy_checkpoint_through_a_collapse(lockstep):
    changes = {"model.layers": mlp(8, 8, 4), "optimizer": sgd(0.05), "train.steps": 100, "checkpoint.every": 10}
    guards = {"guards.spike.action": "off", "guards.stall.window": 100, "guards.max_rollbacks": 1}
    run = lockstep.config(changes | guards | {"checkpoint.keep": 1})
    lockstep.train(run, ranks=2)

    # Decay this strong wipes out the weights within a few steps, and ten saves follow before the guard is sure.
    decay = ["--set", "optimizer.weight_decay=15", "--set", "optimizer.momentum=0", "--set", "train.steps=400"]
    lockstep.train(run, *decay, ranks=2, exit_code=None)
    rollback = events_with(run, "rollback")[0]
    assert (rollback["guard"], rollback["to_step"]) == ("stall", 100)
    assert rollback["step"] > 150
    assert list(run.dir.glob("checkpoints/abandoned/*"))


def test_a_flipped_bit_is_found_named_and_undone(lockstep):
    changes = {"train.steps": 60, "checkpoint.every": 20, "distributed.check_replicas_every": 10}
    clean, flipped = lockstep.config(changes, name="clean"), lockstep.config(changes, name="flipped")
    lockstep.train(clean, ranks=3)
    lockstep.train(flipped, "--drill", "bitflip@25:0", ranks=3)

    assert actions(flipped) == [(30, "replicas", "rollback", "mismatch")]
    [event] = flipped.events("guard")
    assert (event["rank"], event["to_step"], event["lr_scale"]) == (0, 20, 1)
    assert event["tensor"] in clean.weights()
    assert same_weights(flipped.weights(60), clean.weights(60))


def test_replicas_are_compared_before_the_last_save_and_two_have_no_majority(lockstep):
    run = lockstep.config()
    lockstep.train(run, "--drill", "bitflip@5", ranks=2)
    [event] = run.events("guard")
    assert (event["step"], event["action"], event["to_step"]) == (10, "rollback", 0)
    assert "rank 0 and rank 1" in event["message"]


def test_a_drill_fires_once_in_a_run_folder(lockstep):
    run = lockstep.config({"checkpoint.every": 2, "checkpoint.keep": 5})
    lockstep.train(run, "--drill", "spike@5", "--drill", "bitflip@6", ranks=2)
    assert [action[:3] for action in actions(run)] == [(5, "spike", "skip"), (6, "replicas", "rollback")]


def test_a_resumed_run_meets_its_trouble_as_an_unbroken_one_does(lockstep):
    changes = {"model.layers": mlp(8, 8, 4), "optimizer": sgd(1.5), "guards.stall.window": 50, "train.steps": 150}
    changes |= {"guards.spike.action": "off", "checkpoint.every": 7}
    unbroken, broken = lockstep.config(changes, name="unbroken"), lockstep.config(changes, name="broken")
    lockstep.train(unbroken, ranks=2)
    lockstep.train(broken, "--set", "train.steps=33", ranks=2)
    lockstep.train(broken, ranks=2)
    assert events_with(unbroken, "rollback")
    assert actions(broken) == actions(unbroken)
    assert same_weights(broken.weights(), unbroken.weights())
