"""SIGKILL at any moment loses nothing but time."""

import os
import random
import signal
import time
from pathlib import Path

from harness import wait_until
from saved_runs import CONVOLUTIONAL, ENDLESS, output, start_steps, tensor_bytes

KILLS = 30


def newest_step(run):
    return max(run.saved_steps(), default=0)


def partial_saves(run):
    """Folders that are being written. Pruning uses the same name, but for an older step."""
    return [path for path in run.dir.glob("checkpoints/partial-step-*") if int(path.name[-8:]) > newest_step(run)]


def has_stopped(pid):
    """A thread inside a system call, such as the rename that completes a save, stops only when that returns."""
    try:
        return all("State:\tT" in (task / "status").read_text() for task in Path(f"/proc/{pid}/task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return False


def freeze_during_save(job, run):
    writer = job.rank_pids()[0]

    def is_frozen_in_save():
        os.kill(writer, signal.SIGSTOP)
        wait_until(lambda: has_stopped(writer), "rank 0 to stop")
        if partial_saves(run):
            return True
        os.kill(writer, signal.SIGCONT)
        return False

    job.wait_until(is_frozen_in_save, "a save in progress")


def kill_once(lockstep, run, moment, dice):
    before = newest_step(run)
    job = lockstep.start("train", run.config, "--set", ENDLESS, ranks=2)
    job.wait_until(lambda: len(job.rank_pids()) == 2, "both ranks")
    if moment == "starting":
        time.sleep(dice.uniform(0, 0.15))
    else:
        # However slow the disk is, the run moves on between kills.
        job.wait_until(lambda: newest_step(run) > before, "a new checkpoint")
        time.sleep(dice.uniform(0, 0.03))
    if moment == "saving":
        freeze_during_save(job, run)
    os.kill(job.rank_pids()[dice.randrange(2) if moment == "training" else 0], signal.SIGKILL)
    job.kill()
    assert "damaged" not in output(job)
    assert moment != "saving" or partial_saves(run)


def test_thirty_kills_end_with_the_bytes_of_an_unbroken_run(lockstep):
    # The killed jobs have no end, so that none finishes first on a fast machine.
    settings = CONVOLUTIONAL | {"checkpoint": {"every": 5, "keep": 2}, "train.eval_every": 7}
    killed, unbroken = (lockstep.config(settings, name=name) for name in ("killed", "unbroken"))
    dice = random.Random(5)
    moments = ["starting"] * 5 + ["saving"] * 10 + ["training"] * (KILLS - 15)
    for moment in dice.sample(moments, KILLS):
        kill_once(lockstep, killed, moment, dice)

    length = f"train.steps={newest_step(killed) + 23}"
    lockstep.train(killed, "--set", length, ranks=2)
    lockstep.train(unbroken, "--set", length, "--set", "checkpoint.every=0", ranks=2)

    assert start_steps(killed) == sorted(start_steps(killed))
    assert len(set(start_steps(killed))) > 25
    assert tensor_bytes(killed) == tensor_bytes(unbroken)
    assert killed.losses() == unbroken.losses()
    assert len(list((killed.dir / "checkpoints").iterdir())) == len(killed.saved_steps())
