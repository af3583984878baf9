"""A rank that never arrives, freezes, hangs, dies or goes astray ends the job, and is named."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Lockstep
from ranks import PROBE, TIMEOUT_S, endless, start_training, the_error

HOST = os.uname().nodename
DEADLINE_S = TIMEOUT_S + 10
SHORT_TIMEOUT = {"distributed.timeout_s": TIMEOUT_S}


def frozen(rank, launcher):
    def case(lockstep):
        job = start_training(lockstep, endless(lockstep, SHORT_TIMEOUT), ranks=3, launcher=launcher)
        pid = job.rank_pids()[rank]
        os.kill(pid, signal.SIGSTOP)
        job.finish(4, DEADLINE_S)
        name = f"rank {rank} ({HOST}, pid {pid})"
        assert f"{name} has not answered for {TIMEOUT_S} s. It was last in: " in the_error(job)
        # They need not wait in the same place: the frozen rank may have sent its part of a collective to only one.
        waiting = " ".join(re.findall(r"Ranks? (.*) waits? for it in", the_error(job)))
        assert sorted(map(int, re.findall(r"\d", waiting))) == [other for other in range(3) if other != rank]
        assert any(line.startswith("warning:") and name in line for line in job.stderr.splitlines())

    return case


def hung(rank, **options):
    def case(lockstep):
        job = lockstep.train(lockstep.config(SHORT_TIMEOUT), "--drill", f"hang@3:{rank}", exit_code=4, **options)
        assert the_error(job).startswith(f"error: step 3: rank {rank} ({HOST}, pid ")
        assert f"has made no progress for {TIMEOUT_S} s" in the_error(job)

    return case


def never_arrives_under_the_launcher(lockstep):
    job = lockstep.run("never-arrive", TIMEOUT_S, 0, executable=PROBE, ranks=3, launcher=True, exit_code=4)
    assert f"rank 0 has not arrived in {TIMEOUT_S} s.\n  Ranks 1 and 2 wait for it in MPI_Init." in the_error(job)


def never_arrives_under_mpirun(lockstep):
    job = lockstep.run("never-arrive", TIMEOUT_S, 1, executable=PROBE, ranks=2, exit_code=4)
    assert f"has waited {TIMEOUT_S} s in MPI_Init" in the_error(job)


def blocks_in_a_long_phase(lockstep):
    # Rank 0 holds a monitor, whose work must not pass for the rank's own.
    job = lockstep.run("block", TIMEOUT_S, 0, executable=PROBE, ranks=2, exit_code=4)
    assert the_error(job).startswith("error: step 7: rank 0 (")
    assert "It was last in: the loading of the data." in the_error(job)
    assert the_error(job).endswith("Checkpoint step-00000005 is intact.")
    assert sorted(job.stdout.splitlines()) == ["rank 0 released", "rank 1 released"]


def all_wait_and_cannot_release_their_devices(lockstep):
    job = lockstep.run("stall", TIMEOUT_S, 0, executable=PROBE, ranks=2, exit_code=4)
    assert f"have waited in the all-reduce for {TIMEOUT_S} s, though no rank is missing" in the_error(job)


def works_for_longer_than_the_timeout(scenario):
    def case(lockstep):
        assert not lockstep.run(scenario, TIMEOUT_S, 1, executable=PROBE, ranks=2).errors

    return case


def whole_job_is_suspended(lockstep):
    job = start_training(lockstep, endless(lockstep, SHORT_TIMEOUT), ranks=2, launcher=True)
    pids = job.pids()
    for sent, pause_s in (signal.SIGSTOP, TIMEOUT_S + 3), (signal.SIGCONT, 0.5):
        for pid in pids:
            os.kill(pid, sent)
        time.sleep(pause_s)
    job.process.terminate()
    job.finish(75)


SLOW_CASES = {
    **{f"rank {rank} freezes under the launcher": frozen(rank, launcher=True) for rank in range(3)},
    **{f"rank {rank} freezes under mpirun": frozen(rank, launcher=None) for rank in range(3)},
    "one of two ranks hangs": hung(1, ranks=2, launcher=True),
    "the only rank hangs": hung(0),
    "a rank never arrives under the launcher": never_arrives_under_the_launcher,
    "a rank never arrives under mpirun": never_arrives_under_mpirun,
    "a rank blocks in a long phase": blocks_in_a_long_phase,
    "all ranks wait and cannot release their devices": all_wait_and_cannot_release_their_devices,
    "long computing is no hang": works_for_longer_than_the_timeout("compute-slowly"),
    "long reading is no hang": works_for_longer_than_the_timeout("read-slowly"),
    "a suspension of the whole job is no hang": whole_job_is_suspended,
}


@pytest.fixture(scope="module")
def slow_cases(request, tmp_path_factory):
    """Each of these sits out a timeout, so those that are selected run side by side."""

    def run(case, folder):
        with Lockstep(folder) as lockstep:
            case(lockstep)

    chosen = [item.callspec.params["name"] for item in request.session.items if "slow_cases" in item.fixturenames]
    futures = {}
    with ThreadPoolExecutor(max_workers=5) as pool:
        for name in chosen:
            futures[name] = pool.submit(run, SLOW_CASES[name], tmp_path_factory.mktemp("case"))
            time.sleep(0.5)  # Starting is what loads the machine.
    return futures


@pytest.mark.parametrize("name", SLOW_CASES)
def test_the_deadline(slow_cases, name):
    slow_cases[name].result()


@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_rank_is_named_without_waiting_for_the_timeout(lockstep, rank):
    job = start_training(lockstep, endless(lockstep), ranks=3, launcher=True)
    pid = job.rank_pids()[rank]
    os.kill(pid, signal.SIGKILL)
    job.finish(4, timeout=30)
    assert f"rank {rank} ({HOST}, pid {pid}) has died" in the_error(job)
    assert job.stderr == the_error(job) + "\n"


def test_a_killed_rank_0_is_named_under_plain_mpirun_too(lockstep):
    job = lockstep.train(lockstep.config(), "--drill", "crash@3:0", ranks=3, exit_code=None, timeout=30)
    assert job.exit_code != 0
    assert the_error(job).startswith(f"error: step 3: rank 0 ({HOST}, pid ")


def test_a_rank_in_another_collective_is_named(lockstep):
    job = lockstep.run("other-collective", 300, 1, executable=PROBE, ranks=3, exit_code=4, timeout=30)
    assert the_error(job).startswith("error: rank 1 (")
    assert "a different collective: the evaluation.\n  Ranks 0 and 2 wait for it in the replica check" in the_error(job)


@pytest.mark.parametrize("launcher", [True, None], ids=["launcher", "mpirun"])
def test_when_all_ranks_abort_at_once_one_error_is_printed(lockstep, launcher):
    job = lockstep.run("abort", 300, 0, executable=PROBE, ranks=3, launcher=launcher, exit_code=5)
    assert "the disk of rank" in the_error(job)
