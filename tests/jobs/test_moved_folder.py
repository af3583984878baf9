"""A job writes to its own run folder and to no other, whatever becomes of the folder's name."""

import os
import shutil
import signal

import pytest
from harness import Run
from saved_runs import ENDLESS, output, snapshot, start_steps

OFTEN = {"checkpoint": {"every": 5, "keep": 1}, "train.log_every": 5}


def under_way(lockstep, run, *args, **options):
    job = lockstep.start("train", run.config, "--set", ENDLESS, *args, **options)
    job.wait_until(run.saved_steps, "a checkpoint")
    return job


def finished_run(lockstep):
    other = lockstep.config({"seed": 7, "checkpoint.every": 2}, name="other")
    lockstep.train(other)
    return other


def swap_in(other, run):
    """Gives the name of `run` to the folder of `other`, and returns `run` in its new place."""
    moved = Run(run.config, run.dir.rename(run.dir.with_name("moved")))
    other.dir.rename(run.dir)
    return moved


def test_a_job_goes_on_in_its_moved_folder_and_spares_the_run_that_takes_the_name(lockstep):
    other, run = finished_run(lockstep), lockstep.config(OFTEN)
    before = snapshot(other.dir)
    job = under_way(lockstep, run, "--profile")
    moved = swap_in(other, run)
    last = max(moved.saved_steps(), default=0)
    job.wait_until(lambda: max(moved.saved_steps(), default=0) > last + 20, "more checkpoints")
    job.process.terminate()
    job.finish(75)

    assert snapshot(run.dir) == before
    assert moved.events("end")[-1]["step"] == moved.saved_steps()[-1]
    assert moved.events("checkpoint")[-1]["path"] == str(moved.checkpoint())
    assert "<title>moved " in (moved.dir / "report.html").read_text()
    assert (moved.dir / "trace.json").exists()
    assert "--run-dir moved" in output(job)
    assert "moved/report.html" in output(job)
    assert "/proc/" not in output(job)


def test_incidents_and_the_ledger_follow_the_folder(lockstep):
    other = finished_run(lockstep)
    run = lockstep.config({"train.steps": 3000, "train.log_every": 100, "checkpoint.every": 100})
    before = snapshot(other.dir)
    job = lockstep.start("train", run.config, "--drill", "nan_grad@2990")
    job.wait_until((run.dir / "metrics.jsonl").exists, "the start")
    moved = swap_in(other, run)
    job.finish()
    assert snapshot(run.dir) == before
    assert os.listdir(moved.dir / "incidents") == ["step-00002990"]
    assert "nan_grad" in (moved.dir / "ledger.json").read_text()


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_job_whose_folder_is_deleted_exits_5_and_does_not_make_it_again(lockstep, ranks):
    run = lockstep.config({"checkpoint.every": 0, "train.log_every": 10**9})
    job = lockstep.start("train", run.config, "--set", ENDLESS, ranks=ranks)
    job.wait_until(lambda: (run.dir / "metrics.jsonl").exists() and run.steps(), "the first step")
    shutil.rmtree(run.dir)
    job.finish(5)
    assert len(job.errors) == 1
    assert f"{run.dir}, or its lockstep.lock, was deleted" in job.errors[0]
    assert not run.dir.exists()


def test_a_job_spares_a_run_that_begins_in_its_emptied_folder(lockstep):
    run = lockstep.config({"checkpoint.every": 0, "train.log_every": 10**9})
    job = lockstep.start("train", run.config, "--set", ENDLESS)
    job.wait_until(lambda: (run.dir / "metrics.jsonl").exists() and run.steps(), "the first step")
    job.process.send_signal(signal.SIGSTOP)
    for entry in run.dir.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    lockstep.train(run)
    before = snapshot(run.dir)
    job.process.terminate()
    job.process.send_signal(signal.SIGCONT)
    job.finish(5)
    assert snapshot(run.dir) == before


def launched(lockstep, run, restarts):
    job = under_way(lockstep, run, "--run-dir", run.dir, ranks=2, launcher=["--max-restarts", restarts])
    # The launcher relays this line after rank 0's word of the folder.
    job.wait_until(lambda: "Training" in job.stdout, "the launcher to hear of the start")
    return job


def test_the_launcher_restarts_and_reports_in_the_moved_folder(lockstep):
    other, run = finished_run(lockstep), lockstep.config(OFTEN)
    before = snapshot(other.dir)
    job = launched(lockstep, run, restarts=1)
    moved = swap_in(other, run)
    os.kill(job.rank_pids()[0], signal.SIGKILL)
    job.wait_until(lambda: len(start_steps(moved)) > 1, "the restart")
    os.kill(job.rank_pids()[0], signal.SIGKILL)
    job.finish(4)

    assert snapshot(run.dir) == before
    assert start_steps(moved)[1] > 0
    assert moved.events("end")[-1]["status"] == "failed"
    assert (moved.dir / "report.html").exists()


def test_the_launcher_does_not_restart_in_place_of_a_deleted_folder(lockstep):
    other, run = finished_run(lockstep), lockstep.config(OFTEN)
    before = snapshot(other.dir)
    job = launched(lockstep, run, restarts=1)
    leader = job.rank_pids()[0]
    os.kill(leader, signal.SIGSTOP)
    shutil.rmtree(swap_in(other, run).dir, ignore_errors=True)
    os.kill(leader, signal.SIGKILL)
    assert "is not restarted" in job.finish(5).stderr
    assert snapshot(run.dir) == before
