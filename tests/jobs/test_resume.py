"""Running the same command again goes on as if nothing had happened."""

import json
import shutil

import pytest
from harness import ROOT, Run
from saved_runs import CONVOLUTIONAL, output, separable, snapshot, start_steps, tensor_bytes


def cut_back_to(run, step):
    """Leaves the checkpoints as a kill soon after `step` would have."""
    for later in run.saved_steps():
        if later > step:
            shutil.rmtree(run.checkpoint(later))


def trainer_state(run):
    return json.loads((run.checkpoint() / "state.json").read_text())["trainer"]


@pytest.mark.parametrize("optimizer", [{"type": "adamw", "lr": 0.003}, {"type": "sgd", "lr": 0.02, "momentum": 0.9}])
def test_a_resume_in_mid_epoch_is_exact(lockstep, optimizer):
    schedule = {"type": "cosine", "warmup_steps": 3}
    settings = {"optimizer": optimizer, "schedule": schedule, "train.steps": 20, "checkpoint": {"every": 8, "keep": 9}}
    run = lockstep.config(CONVOLUTIONAL | settings)
    lockstep.train(run, ranks=2)
    unbroken = tensor_bytes(run), run.losses(), trainer_state(run)

    cut_back_to(run, 8)
    lockstep.train(run, ranks=2)
    assert start_steps(run) == [0, 8]
    assert (tensor_bytes(run), run.losses(), trainer_state(run)) == unbroken


def test_a_thawed_tensor_takes_a_first_step_of_adams_rate(lockstep):
    run = lockstep.config({"optimizer": {"type": "adam", "lr": 0.001, "freeze": ["0.*"]}, "train.steps": 1000})
    lockstep.train(run, ranks=2)
    before = run.weights()["0.weight"].copy()
    lockstep.train(run, "--set", "optimizer.freeze=[]", "--set", "train.steps=1001", ranks=2)
    assert abs(run.weights()["0.weight"] - before).max() == pytest.approx(0.001, rel=0.01)


def test_a_resume_on_more_ranks_sees_the_same_samples(lockstep):
    # A sample's loss is its own, so a batch with other samples would miss by far more than rounding.
    resumed, unbroken = (lockstep.config(CONVOLUTIONAL | {"train.steps": 20}, name=name) for name in ("a", "b"))
    lockstep.train(unbroken, ranks=2)
    lockstep.train(resumed, "--set", "train.steps=8", ranks=2)
    lockstep.train(resumed, ranks=3)

    assert [(event["step"], event["ranks"]) for event in resumed.events("start")] == [(0, 2), (8, 3)]
    assert [line["samples"] for line in resumed.steps().values()] == ([16] * 5 + [3]) * 3 + [16] * 2
    assert resumed.losses() == pytest.approx(unbroken.losses(), rel=1e-5)


def test_a_longer_run_and_a_new_rate_are_listed_and_take_effect(lockstep):
    run = lockstep.config()
    lockstep.train(run)
    job = lockstep.train(run, "--set", "train.steps=12", "--set", "optimizer.lr=0.002", ranks=2)
    assert output(job).count("optimizer.lr: was 0.01, is now 0.002") == 1
    assert "train.steps: was 10, is now 12" in output(job)
    assert [line["lr"] for line in run.steps().values()] == pytest.approx([0.01] * 10 + [0.002] * 2)
    assert json.loads((run.dir / "config.json").read_text())["optimizer"]["lr"] == 0.002


def test_momentum_may_be_switched_on_and_off_on_a_resume(lockstep):
    run = lockstep.config({"optimizer": {"type": "sgd", "lr": 0.05}})
    for last_step, momentum in (4, 0), (8, 0.9), (12, 0):
        lockstep.train(run, "--set", f"train.steps={last_step}", "--set", f"optimizer.momentum={momentum}")
    assert start_steps(run) == [0, 4, 8]
    assert run.losses()[12] < run.losses()[1]


def test_another_run_is_refused_key_by_key_and_nothing_changes(lockstep):
    run = lockstep.config()
    lockstep.train(run)
    before = snapshot(run.dir)
    layers = [{"type": "linear", "out_features": 12}, {"type": "relu"}, {"type": "linear", "out_features": 4}]
    lockstep.config({"seed": 2, "model.layers": layers, "optimizer.type": "adam", "train.global_batch": 8})

    job = lockstep.train(run, ranks=2, exit_code=2)
    assert len(job.errors) == 1
    for text in "seed: was 1, is now 2", "model.layers[0].out_features: was 16, is now 12", "optimizer.type":
        assert text in job.stderr
    assert all(word in job.stderr for word in ("train.global_batch", "--fresh", "init_from"))
    assert snapshot(run.dir) == before


def test_data_and_run_may_move_but_one_changed_value_is_refused(lockstep):
    inputs, labels = separable()
    first = lockstep.config({"data.train": lockstep.npy(inputs, labels, name="here")}, name="first")
    lockstep.train(first)
    moved = lockstep.config({"data.train": lockstep.npy(inputs, labels, name="there")}, name="moved")
    first.dir.rename(moved.dir)
    for file in lockstep.folder.glob("here-*"):
        file.unlink()

    lockstep.train(moved, "--set", "train.steps=12")
    assert start_steps(moved) == [0, 10]

    inputs[37, 5] += 1
    lockstep.npy(inputs, labels, name="there")
    assert "data.train: was content" in lockstep.train(moved, "--set", "train.steps=14", exit_code=2).stderr


@pytest.mark.parametrize("steps", [10, 7])
def test_a_finished_run_says_so_and_changes_nothing(lockstep, steps):
    run = lockstep.config()
    lockstep.train(run)
    before = snapshot(run.dir)
    job = lockstep.train(run, "--set", f"train.steps={steps}", ranks=2)
    assert output(job).count("already") == 1
    assert snapshot(run.dir) == before


@pytest.mark.parametrize(
    "change", ["optimizer.lr=0.5", "schedule.warmup_steps=3", "train.clip_grad_norm=1.0", "train.patience=2"]
)
def test_a_finished_run_refuses_a_change_that_no_step_would_try(lockstep, change):
    run = lockstep.config({"data.holdout": 0.25})
    lockstep.train(run)
    before = snapshot(run.dir)
    job = lockstep.train(run, "--set", change, ranks=2, exit_code=2)
    assert len(job.errors) == 1 and "already finished" in job.errors[0]
    assert change.replace("=", " = ") in job.stderr and "--fresh" in job.stderr
    lockstep.train(run, "--set", "train.threads=2", "--set", "train.log_every=5", "--set", "checkpoint.keep=1")
    assert snapshot(run.dir) == before

    for _ in range(2):
        lockstep.train(run, "--set", change, "--set", "train.steps=11")
    assert start_steps(run) == [0, 10]


def test_a_rollback_and_its_cut_rate_outlive_a_restart(lockstep):
    settings = {
        "optimizer": {"type": "sgd", "lr": 1e5},
        "guards.max_skips": 2,
        "checkpoint.every": 2,
        "train.steps": 30,
    }
    run = lockstep.config(settings | {"guards.max_rollbacks": 9})
    lockstep.train(run, ranks=2)
    cuts = [event for event in run.events("guard") if event["action"] == "rollback"]
    unbroken = tensor_bytes(run)

    cut_back_to(run, cuts[-1]["to_step"])
    job = lockstep.train(run, ranks=2)
    assert f"learning rate is {1e5 * 0.1 ** len(cuts):.3g}, not 1e+05" in job.stderr
    assert [event for event in run.events("guard") if event["action"] == "rollback"] == cuts
    assert tensor_bytes(run) == unbroken


def test_the_saved_config_can_be_run_again_from_anywhere(lockstep):
    run = lockstep.config()
    lockstep.train(run)
    again = Run(run.dir / "config.json", lockstep.folder / "again")
    lockstep.train(again, "--run-dir", again.dir)
    assert tensor_bytes(again) == tensor_bytes(run)


def test_a_checkpoint_of_format_1_still_resumes(lockstep):
    fixture = ROOT / "tests/checkpoint/format-1"
    run = Run(fixture / "config.json", lockstep.folder / "run")
    shutil.copytree(fixture / "step-00000006", run.dir / "checkpoints/step-00000006")
    lockstep.train(run, "--run-dir", run.dir)

    recorded = json.loads((fixture / "losses.json").read_text())
    assert start_steps(run) == [6]
    assert list(run.losses().values()) == pytest.approx(recorded, rel=1e-5)


def test_a_default_that_is_spelled_out_is_no_change(lockstep):
    run = lockstep.config({"train.steps": 2})
    lockstep.train(run)
    lockstep.train(run, "--set", "loss.ignore_index=-100", "--set", "train.steps=4")
    assert start_steps(run) == [0, 2]


def test_a_run_that_was_rolled_back_to_step_0_before_a_key_existed_goes_on(lockstep):
    run = lockstep.config({"train.steps": 6})
    lockstep.train(run, "--drill", "bitflip@5", ranks=2)
    assert [event["to_step"] for event in run.events("guard")] == [0]
    cut_back_to(run, 0)
    older = json.loads((run.dir / "config.json").read_text())
    del older["loss"]["ignore_index"]
    (run.dir / "config.json").write_text(json.dumps(older))

    lockstep.train(run, ranks=2)
    assert run.saved_steps() == [6]
    cut_back_to(run, 0)
    assert "loss.ignore_index" in lockstep.train(run, "--set", "loss.ignore_index=1", exit_code=2).stderr
