"""optimizer.ema_decay: a moving average of the weights, which is the model that a run gives."""

import json

import numpy as np
import pytest
from guard_cases import actions, mlp, same_weights
from harness import TINY_CONFIG, read_safetensors
from test_large_tables import PLAIN, config

DECAY = 0.75
JOB = {
    "model.layers": mlp(70, 4),
    "data.eval": TINY_CONFIG["data"]["train"] | {"samples": 20},
    "optimizer.ema_decay": DECAY,
}
KEEP_ALL = {"checkpoint.every": 1, "checkpoint.keep": 20}


def average_of(run):
    return read_safetensors(run.checkpoint() / "ema.safetensors")


def assert_averages(run, steps):
    expected = run.weights(steps[0])
    for step in steps[1:]:
        expected = {name: DECAY * expected[name] + (1 - DECAY) * values for name, values in run.weights(step).items()}
    for name, values in average_of(run).items():
        assert values == pytest.approx(expected[name], abs=1e-6), name


def test_it_follows_all_shards_and_passes_over_a_skipped_step(lockstep):
    run = lockstep.config(JOB | KEEP_ALL | {"train.steps": 6})
    lockstep.train(run, "--drill", "nan_grad@3", ranks=3)
    assert actions(run) == [(3, "nonfinite", "skip", "overflow")]
    assert_averages(run, [1, 2, 4, 5, 6])


def test_it_starts_at_the_first_step_of_a_resume_that_switches_it_on(lockstep):
    run = lockstep.config(JOB | KEEP_ALL | {"train.steps": 6})
    lockstep.train(run, "--set", "optimizer.ema_decay=null", "--set", "train.steps=3")
    assert not (run.checkpoint() / "ema.safetensors").exists()
    lockstep.train(run)
    assert_averages(run, [4, 5, 6])


def test_it_covers_the_rows_of_a_large_table_that_no_batch_touches(lockstep):
    run, _ = config(lockstep, 1000, KEEP_ALL | {"optimizer": PLAIN | {"ema_decay": DECAY}, "train.steps": 4})
    lockstep.train(run, ranks=2)
    assert_averages(run, [1, 2, 3, 4])


def test_a_resume_on_other_ranks_and_a_rollback_go_on_exactly(lockstep):
    exact = {"train.reproducible": True, "train.micro_batch": 4, "checkpoint.every": 2}
    settings = JOB | exact | {"distributed.check_replicas_every": 1}
    whole, broken = (lockstep.config(settings, name=name) for name in ("whole", "broken"))
    lockstep.train(whole)
    lockstep.train(broken, "--set", "train.steps=4", ranks=2)
    lockstep.train(broken, "--drill", "bitflip@7:1", ranks=3)
    assert [action[1:3] for action in actions(broken)] == [("replicas", "rollback")]
    assert same_weights(average_of(broken), average_of(whole))


def test_it_leaves_training_alone_and_is_what_eval_export_and_init_from_take(lockstep):
    run = lockstep.config(JOB)
    plain = lockstep.config(JOB | {"optimizer.ema_decay": None}, name="plain")
    lockstep.train(run)
    lockstep.train(plain)
    assert same_weights(run.weights(), plain.weights())

    loss = run.events("eval")[-1]["loss"]
    assert loss != pytest.approx(plain.events("eval")[-1]["loss"], rel=0.01)
    assert json.loads(lockstep.run("eval", run.dir).stdout)["loss"] == pytest.approx(loss)
    lockstep.run("export", run.dir, "export")
    assert same_weights(read_safetensors(lockstep.folder / "export/model.safetensors"), average_of(run))
    still = {"model.init_from": run.checkpoint(), "optimizer": {"type": "sgd", "lr": 0}, "train.steps": 1}
    child = lockstep.config({"model.layers": JOB["model.layers"]} | still, name="child")
    lockstep.train(child)
    assert same_weights(child.weights(), average_of(run))


def test_an_average_too_slow_for_the_run_is_warned_of_and_not_taken_for_overfitting(lockstep):
    run = lockstep.config(JOB | {"optimizer.ema_decay": 0.9999, "train.steps": 60})
    job = lockstep.train(run)
    assert "99% of the average" in job.stderr
    assert np.mean([run.losses()[step] for step in range(50, 61)]) < run.events("eval")[-1]["loss"] / 2
    assert actions(run) == [] and run.events("end")[-1]["verdict"] != "overfitting"
