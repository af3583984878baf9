"""A device that computes wrongly is named, and the run goes back to a state that an audit has vouched for."""

import json
import socket

import pytest
from guard_cases import actions, ending, events_with, same_weights
from harness import BUILD

HOST = socket.gethostname()
AUDITED = {"train.steps": 40, "distributed.audit_every": 10, "checkpoint.every": 5}
# oneDNN computes the grouped convolution, and nothing else.
CONVOLUTIONS = {
    "data.train.shape": [4, 6, 6],
    "model.layers": [
        {"type": "conv2d", "name": "plain", "out_channels": 4, "kernel_size": 1},
        {"type": "conv2d", "name": "grouped", "out_channels": 8, "kernel_size": 3, "groups": 2},
        {"type": "relu"},
        {"type": "flatten"},
        {"type": "linear", "name": "head", "out_features": 4},
    ],
}


def wrong_kernel(rank, *, start=0, every=1, factor=1, noise=0):
    """Options for a job: see wrong_kernel.cpp."""
    library = BUILD / "tests/jobs/libwrong_kernel.so"
    return {"env": {"LD_PRELOAD": library, "WRONG_KERNEL": f"{rank} {start} {every} {factor} {noise}"}}


def the_finding(run):
    (finding,) = (event for event in run.events("guard") if event["guard"] == "audit")
    return finding


def ledger(run):
    return json.loads((run.dir / "ledger.json").read_text())


def set_aside(run):
    return sorted(int(path.name[len("step-") :]) for path in run.dir.glob("checkpoints/abandoned/step-*"))


@pytest.mark.parametrize(("ranks", "rank"), [(2, 0), (3, 2)])
def test_the_drill_is_named_and_the_same_command_ends_on_the_bytes_of_a_sound_run(lockstep, ranks, rank):
    sound, struck = (lockstep.config(AUDITED, name=name) for name in ("sound", "struck"))
    lockstep.train(sound, ranks=ranks)
    drill = ("--drill", f"bad_grad@13:{rank}")
    job = lockstep.train(struck, *drill, ranks=ranks, exit_code=4)

    assert actions(struck) == [(20, "audit", "rollback", "mismatch")]
    finding = the_finding(struck)
    assert (finding["rank"], finding["host"], finding["to_step"], finding["lr_scale"]) == (rank, HOST, 10, 1)
    assert finding["tensor"].startswith("2."), "the last layer's gradient is the first to be computed"
    assert job.errors == [
        f"error: after step 20, rank {rank} ({HOST}) computes wrong gradients, first in {finding['tensor']}."
    ]
    assert ending(struck) == ("failed", "undecided")
    assert (struck.saved_steps()[-1], set_aside(struck)) == (10, [15])

    job = lockstep.train(struck, *drill, ranks=ranks)
    assert same_weights(struck.weights(), sound.weights())
    assert "step 20: rollback (audit, mismatch) to step 10\n" in job.stdout
    assert "computes wrong gradients" in (struck.dir / "report.html").read_text()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"factor": 1.02}, "mismatch"),
        ({"factor": 0}, "mismatch"),
        ({"noise": 0.1}, "unrepeatable"),
        ({"factor": -1, "every": 2}, "unrepeatable"),
    ],
)
@pytest.mark.parametrize("rank", [0, 1])
def test_one_wrong_kernel_on_one_of_two_ranks_is_named_within_two_audits(lockstep, fault, cause, rank):
    run = lockstep.config(AUDITED | CONVOLUTIONS)
    lockstep.train(run, ranks=2, exit_code=4, **wrong_kernel(rank, start=17, **fault))
    finding = the_finding(run)
    assert (finding["rank"], finding["tensor"], finding["cause"]) == (rank, "grouped.weight", cause)
    assert finding["step"] in (20, 30)


@pytest.mark.parametrize(
    ("fault", "ranks", "step", "rank"),
    [
        ({"factor": 1.000001, "start": 17}, 4, 20, 0),
        ({"factor": 1.000001, "start": 17}, 2, 20, None),
        ({"noise": 1e-6}, 2, 10, 0),
        ({"factor": 1.01}, 2, 10, 0),
    ],
    ids=["a few last bits", "too few for the reference", "not the same twice", "1% from the start"],
)
def test_like_ranks_get_away_with_no_small_error(lockstep, fault, ranks, step, rank):
    run = lockstep.config(AUDITED | CONVOLUTIONS)
    lockstep.train(run, ranks=ranks, exit_code=4, **wrong_kernel(0, **fault))
    finding = the_finding(run)
    assert (finding["step"], finding.get("rank"), finding["tensor"]) == (step, rank, "grouped.weight")


def test_like_ranks_that_have_always_rounded_otherwise_raise_no_alarm(lockstep):
    """As with a library that orders its sums by the size of the cache."""
    run = lockstep.config(AUDITED | CONVOLUTIONS)
    lockstep.train(run, ranks=2, **wrong_kernel(1, factor=1.000001))
    assert actions(run) == []


@pytest.mark.parametrize("every", [0, 7])
def test_the_run_goes_back_to_the_last_audit_though_no_save_was_due_then(lockstep, every):
    sound, struck = (lockstep.config(AUDITED | {"checkpoint.every": every}, name=name) for name in ("a", "b"))
    lockstep.train(sound, ranks=2)
    lockstep.train(struck, "--drill", "bad_grad@23", ranks=2, exit_code=4)
    assert the_finding(struck)["to_step"] == struck.saved_steps()[-1] == 20
    lockstep.train(struck, ranks=2)
    assert same_weights(struck.weights(), sound.weights())
    assert not {10, 20, 30} & {event["step"] for event in sound.events("checkpoint")}


def test_the_best_from_before_that_audit_is_saved_with_it(lockstep):
    changes = {"checkpoint.every": 0, "data.holdout": 0.25, "train.eval_every": 3}
    run = lockstep.config(AUDITED | changes)
    lockstep.train(run, "--drill", "bad_grad@17", ranks=2, exit_code=4)
    losses = {event["step"]: event["loss"] for event in run.events("eval")}
    assert losses[12] < losses[9] < losses[6] < losses[3]
    assert run.saved_steps() == [9, 10]


@pytest.mark.parametrize(
    "changes",
    [
        {"train.micro_batch": 3},
        {"train.micro_batch": 3, "train.reproducible": True},
        {"train.global_batch": 13, "distributed.shard_optimizer": False},
        {"train.global_batch": 1},
        {"precision": "bf16"},
    ],
    ids=["accumulated", "reproducible", "uneven", "one sample", "bf16"],
)
def test_a_wrong_kernel_is_found_after_the_last_step_of_a_short_run(lockstep, changes):
    run = lockstep.config(CONVOLUTIONS | changes)
    lockstep.train(run, ranks=2, exit_code=4, **wrong_kernel(0, factor=1.2))
    finding = the_finding(run)
    assert (finding["step"], finding["rank"], finding["tensor"], finding["to_step"]) == (10, 0, "grouped.weight", 0)
    assert run.saved_steps() == []


def test_two_ranks_are_both_named_if_the_reference_would_take_too_long(lockstep):
    layers = [{"type": "linear", "out_features": width} for width in (1024, 1024, 4)]
    large = {"model.layers": layers, "data.train.samples": 2048, "train.global_batch": 2048, "train.steps": 1}
    run = lockstep.config(large)
    job = lockstep.train(run, "--drill", "bad_grad@1", ranks=2, exit_code=4)
    assert f"rank 0 ({HOST}) and rank 1 ({HOST}) compute different gradients" in job.errors[0]
    assert "rank" not in the_finding(run)


@pytest.mark.parametrize("action", ["recover", "stop"])
def test_spikes_from_a_wrong_kernel_are_not_blamed_on_the_model(lockstep, action):
    run = lockstep.config(CONVOLUTIONS | {"train.steps": 40, "guards.spike.action": action})
    lockstep.train(run, ranks=2, exit_code=4, **wrong_kernel(1, start=12, factor=1e6))
    assert {event["action"] for event in run.events("guard")[:-1]} <= {"skip"}
    assert the_finding(run)["rank"] == 1
    assert (ledger(run)["rollbacks"], ledger(run)["lr_scale"]) == (0, 1)


@pytest.mark.parametrize("rollbacks", [0, 3])
def test_weights_that_a_wrong_kernel_has_ruined_are_not_blamed_on_the_model(lockstep, rollbacks):
    reckless = {"train.steps": 40, "guards.spike.action": "off", "optimizer": {"type": "sgd", "lr": 0.1}}
    run = lockstep.config(CONVOLUTIONS | reckless | {"guards.max_rollbacks": rollbacks})
    lockstep.train(run, ranks=2, exit_code=4, **wrong_kernel(1, start=8, factor=1e15))
    assert {action[1:3] for action in actions(run)} == {("nonfinite", "skip"), ("audit", "rollback")}
    assert the_finding(run)["rank"] == 1


def test_a_cut_to_the_rate_since_the_last_audit_is_undone(lockstep):
    """How often the kernel runs before the rollback is not fixed, so the fault is put off until it strikes after it."""
    for start in range(10, 30):
        run = lockstep.config(CONVOLUTIONS | {"guards.max_skips": 1}, name=f"from-{start}")
        lockstep.train(run, "--drill", "nan_grad@4", ranks=2, exit_code=4, **wrong_kernel(1, start=start, factor=2))
        if len(events_with(run, "rollback")) > 1:
            break
    assert [event["lr_scale"] for event in events_with(run, "rollback")] == [0.1, 1]
    assert (ledger(run)["rollbacks"], ledger(run)["lr_scale"]) == (0, 1)


def test_the_audited_checkpoint_outlives_pruning_and_a_crash_and_a_later_best_is_set_aside(lockstep):
    changes = {"checkpoint.every": 3, "checkpoint.keep": 1, "data.holdout": 0.25, "train.eval_every": 1}
    run = lockstep.config(AUDITED | changes | {"distributed.audit_every": 20})
    lockstep.train(run, "--drill", "crash@35", ranks=2, launcher=True, exit_code=4)
    resumed = run.saved_steps()[-1]
    lockstep.train(run, "--drill", "bad_grad@36", ranks=2, exit_code=4)
    assert resumed > 20
    assert 18 <= the_finding(run)["to_step"] == run.saved_steps()[-1] <= 20
    assert set_aside(run)[-1] == 39


def test_a_job_that_is_preempted_does_not_hand_on_spoiled_steps(lockstep):
    run = lockstep.config(AUDITED)
    lockstep.train(run, "--drill", "bad_grad@12", "--drill", "preempt@13", ranks=2, exit_code=4)
    assert run.saved_steps()[-1] == 10


def test_steps_from_a_job_without_audits_are_kept(lockstep):
    run = lockstep.config({"train.steps": 7})
    lockstep.train(run)
    lockstep.train(run, "--set", "train.steps=12", "--drill", "bad_grad@9", ranks=2, exit_code=4)
    assert (the_finding(run)["to_step"], run.saved_steps()) == (7, [7])


def test_unequal_weights_are_left_to_the_replica_check(lockstep):
    run = lockstep.config(AUDITED | {"distributed.audit_every": 1})
    lockstep.train(run, "--drill", "bitflip@7", ranks=2)
    assert actions(run) == [(10, "replicas", "rollback", "mismatch")]


def test_with_audits_off_the_drill_spoils_the_run_unseen(lockstep):
    sound, struck = (lockstep.config(AUDITED | {"distributed.audit_every": 0}, name=name) for name in ("a", "b"))
    lockstep.train(sound, ranks=2)
    lockstep.train(struck, "--drill", "bad_grad@3", ranks=2)
    assert actions(struck) == []
    assert [struck.losses()[step] == sound.losses()[step] for step in (3, 4)] == [True, False]
    assert struck.losses()[40] > 2 * sound.losses()[40]
