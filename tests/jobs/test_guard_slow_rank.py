"""A rank that is slow, but not stuck."""

import os
import signal
import time

from guard_cases import actions, mlp
from ranks import endless, start_training


def test_a_rank_that_is_paused_most_of_the_time_is_named(lockstep):
    # A step is mostly computing, so that most pauses strike the rank while it works, and not while it waits.
    data = {"data.train.samples": 1024, "data.train.shape": [256], "train.global_batch": 512}
    run = endless(lockstep, data | {"model.layers": mlp(128, 4), "guards.stall.action": "off"})
    job = start_training(lockstep, run, ranks=2)
    victim = job.rank_pids()[1]

    def named_after_a_pause():
        os.kill(victim, signal.SIGSTOP)
        time.sleep(0.2)
        os.kill(victim, signal.SIGCONT)
        return "rank 1 is slow" in job.stderr

    job.wait_until(named_after_a_pause, "a warning that names rank 1")
    assert actions(run) == []
