"""A signal to the launcher, or to any one rank, makes all ranks save at one step and exit 75."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path
from subprocess import TimeoutExpired

import pytest
from harness import wait_until
from ranks import endless, start_training, the_error
from saved_runs import tensor_bytes

STOP_SIGNALS = pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1], ids=lambda s: s.name)


def check_saved_and_stopped(job, run):
    job.finish(75)
    end = run.events("end")[-1]
    assert end["status"] == "preempted"
    assert run.saved_steps()[-1] == end["step"]
    assert not job.errors


@STOP_SIGNALS
def test_a_signal_to_the_launchers_process_group(lockstep, sent):
    run = endless(lockstep)
    job = start_training(lockstep, run, ranks=2, launcher=["--max-restarts", 1])
    os.killpg(job.process.pid, sent)
    check_saved_and_stopped(job, run)
    assert "mpirun" not in job.stderr


@STOP_SIGNALS
def test_a_signal_to_one_rank(lockstep, sent):
    run = endless(lockstep)
    job = start_training(lockstep, run, ranks=2, launcher=None if sent == signal.SIGTERM else True)
    os.kill(job.rank_pids()[1], sent)
    check_saved_and_stopped(job, run)


@pytest.mark.parametrize("sent", [signal.SIGUSR2, signal.SIGXCPU], ids=lambda s: s.name)
def test_a_schedulers_warning_to_the_launcher(lockstep, sent):
    run = endless(lockstep)
    job = start_training(lockstep, run, ranks=2, launcher=True)
    job.process.send_signal(sent)
    check_saved_and_stopped(job, run)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGUSR2, signal.SIGXCPU], ids=lambda s: s.name)
def test_a_signal_to_a_rank_that_runs_alone(lockstep, sent):
    run = endless(lockstep)
    job = start_training(lockstep, run)
    job.process.send_signal(sent)
    check_saved_and_stopped(job, run)


def test_a_closed_terminal_saves_a_rank_that_runs_alone(lockstep):
    run = endless(lockstep)
    ours, theirs = pty.openpty()
    command = ["env", "--default-signal=HUP", "setsid", "--ctty", lockstep.executable, "train", run.config]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            os.close(theirs)
            wait_until(run.steps, "a step")
            os.close(ours)
            assert process.wait(timeout=60) == 75
        finally:
            process.kill()
    assert run.saved_steps()[-1] == run.events("end")[-1]["step"]


def test_a_hang_up_is_ignored_under_nohup(lockstep):
    run = endless(lockstep)
    job = start_training(lockstep, run, prefix=["nohup"])
    job.process.send_signal(signal.SIGHUP)
    logged = len(run.steps())
    job.wait_until(lambda: len(run.steps()) > logged + 2, "further steps")


def catches(pid, sent):
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(caught, 16) >> (sent - 1) & 1


def evaluated_on(samples):
    return {"data.eval": {"format": "synthetic", "task": "classes", "samples": samples, "shape": [8], "classes": 4}}


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_signal_to_one_rank_cuts_an_evaluation_short(lockstep, ranks):
    run = lockstep.config(evaluated_on(10**12) | {"train.eval_every": 4})
    job = lockstep.start("train", run.config, ranks=ranks)
    job.wait_until(lambda: 4 in run.steps(), "the step before the evaluation")
    os.kill(job.rank_pids()[1] if ranks else job.process.pid, signal.SIGTERM)
    check_saved_and_stopped(job, run)
    assert (run.saved_steps(), run.events("eval")) == ([4], [])


@pytest.mark.parametrize("step", [5, 10], ids=["midway", "last"])
def test_an_evaluation_that_was_cut_short_is_done_on_the_resume(lockstep, step):
    settings = evaluated_on(500_000) | {"train.eval_every": 5, "train.patience": 2}
    unbroken, broken = (lockstep.config(settings, name=name) for name in ("unbroken", "broken"))
    lockstep.train(unbroken)

    job = lockstep.start("train", broken.config)
    job.wait_until(lambda: step in broken.steps(), "the step before the evaluation")
    # Suspended, the evaluation lasts long enough to be given up, however fast the machine is.
    job.process.terminate()
    while job.process.poll() is None:
        job.process.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        job.process.send_signal(signal.SIGCONT)
        time.sleep(0.005)
    check_saved_and_stopped(job, broken)
    assert step not in [scores["step"] for scores in broken.events("eval")]

    lockstep.train(broken)
    assert broken.events("eval") == unbroken.events("eval")
    assert tensor_bytes(broken) == tensor_bytes(unbroken)
    ours, theirs = (json.loads((run.checkpoint(step) / "state.json").read_text()) for run in (broken, unbroken))
    assert (ours["trainer"], ours["eval_loss"]) == (theirs["trainer"], theirs["eval_loss"])
    assert "already finished" in lockstep.train(broken).stdout


@pytest.mark.parametrize("options", [{}, {"ranks": 2, "launcher": True}], ids=["alone", "launcher"])
def test_a_signal_ends_a_long_start_up(lockstep, options):
    # Each batch that is measured before step 1 takes minutes.
    layers = [{"type": "linear", "out_features": width} for width in (2000, 2000, 4)]
    slow = {"device": "reference", "model.layers": layers, "data.train.samples": 20_000, "train.global_batch": 20_000}
    run = lockstep.config(slow | {"train.micro_batch": 100})
    job = lockstep.start("train", run.config, **options)
    job.wait_until(job.rank_pids if options else lambda: catches(job.process.pid, signal.SIGTERM), "a rank")
    job.process.terminate()
    assert "before the first step" in the_error(job.finish(75, timeout=60))
    assert not run.dir.exists()


def test_a_reader_of_the_output_that_ends_first_does_not_end_the_run(lockstep):
    run = endless(lockstep)
    into_head = ["bash", "-c", 'exec "$@" > >(head -n 1)', "bash"]
    job = start_training(lockstep, run, prefix=into_head)
    job.wait_until(lambda: job.pids() == [job.process.pid], "head to end")
    job.process.terminate()
    check_saved_and_stopped(job, run)


@pytest.mark.parametrize("options", [{}, {"ranks": 2, "launcher": True}], ids=["alone", "launcher"])
def test_a_signal_ends_an_evaluation_at_once(lockstep, options):
    run = lockstep.config()
    lockstep.train(run)
    job = lockstep.start("eval", run.dir, "--set", f"data.train.samples={10**12}", **options)
    job.wait_until(lambda: "scores its training data" in job.stderr, "the evaluation to begin")
    job.process.terminate()
    assert "asked to stop" in the_error(job.finish(75, timeout=30))
    assert not job.stdout


def test_a_signal_that_comes_before_the_ranks_is_kept_for_them(lockstep):
    run = endless(lockstep)
    job = lockstep.start("train", run.config, ranks=2, launcher=True)
    job.wait_until(job.rank_pids, "a rank")
    job.process.terminate()
    job.finish(75)


@pytest.mark.parametrize("to", ["the launcher", "mpirun", "every process"])
def test_ranks_get_longer_to_save_than_mpirun_would_give_them(lockstep, to):
    run = endless(lockstep, {"distributed.timeout_s": 600})
    job = start_training(lockstep, run, ranks=2, launcher=True)
    slow = job.rank_pids()[0]
    os.kill(slow, signal.SIGSTOP)
    launcher, everyone = {job.process.pid}, set(job.pids())
    mpirun = everyone - launcher - set(job.rank_pids().values())
    for pid in {"the launcher": launcher, "mpirun": mpirun, "every process": everyone}[to]:
        os.kill(pid, signal.SIGTERM)
    with pytest.raises(TimeoutExpired):
        job.process.wait(timeout=2.5)
    os.kill(slow, signal.SIGCONT)
    check_saved_and_stopped(job, run)


def test_a_second_ctrl_c_ends_a_job_that_cannot_save(lockstep):
    job = start_training(lockstep, endless(lockstep), ranks=2, launcher=True)
    os.kill(job.rank_pids()[1], signal.SIGSTOP)
    os.killpg(job.process.pid, signal.SIGINT)
    job.wait_until(lambda: "Ctrl-C again" in job.stderr, "the first to be answered")
    time.sleep(0.1)  # Any sooner, it would be taken for an echo of the first.
    os.killpg(job.process.pid, signal.SIGINT)
    job.finish(130, timeout=30)


def test_only_a_second_ctrl_c_ends_a_hung_rank_that_runs_alone(lockstep):
    run = lockstep.config()
    job = lockstep.start("train", run.config, "--drill", "hang@3")
    job.wait_until(lambda: 2 in run.steps(), "the last step before the hang")
    job.process.send_signal(signal.SIGINT)
    with pytest.raises(TimeoutExpired):
        job.process.wait(timeout=1)
    job.process.send_signal(signal.SIGINT)
    job.finish(-signal.SIGINT, timeout=30)
