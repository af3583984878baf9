"""scripts/lockstep-run: its flags, its output, its exit codes, restarts, and the processes that it must not leave."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import ROOT
from ranks import endless, start_training, the_error

SCRIPT = ROOT / "scripts/lockstep-run"


def sockets_of(pid):
    targets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # A checkpoint's file, closed since the listing.
            targets.add(link.readlink().name)
    return targets


def test_it_trains_on_more_ranks_than_cores_and_says_nothing_of_its_own(lockstep):
    run = lockstep.config({"train.threads": "auto"})
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    job = lockstep.train(run, launcher=["--standalone", "--nproc_per_node=3"], prefix=one_core)
    assert run.events("start")[0]["ranks"] == 3
    assert job.stdout
    assert "<stdout>" not in job.stdout
    assert job.stderr == ""


@pytest.mark.parametrize("word", ["cpu", "auto"])
def test_without_gpus_a_word_gives_a_rank_to_each_allowed_core(lockstep, word):
    run = lockstep.config()
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    lockstep.train(run, launcher=["--nproc-per-node", word], prefix=one_core, env={"CUDA_VISIBLE_DEVICES": ""})
    assert run.events("start")[0]["ranks"] == 1


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--nproc-per-node", "gpu"], "no GPU is visible"),
        (["--rdzv_endpoint=a:29400"], "--hostfile"),
        (["--master-port", "29500"], "--master-port is a flag of torchrun"),
        (["--node_rank", "1"], "Start lockstep-run once"),
        (["-r", "3"], "--log-dir"),
        (["--max-restart", "3"], "Did you mean --max-restarts?"),
        (["--max-restarts", "-1"], "--max-restarts"),
        (["--log-dir", "/dev/null/logs"], "--log-dir"),
    ],
)
def test_a_flag_that_cannot_work_gets_advice(lockstep, flags, advice):
    run = lockstep.config()
    job = lockstep.train(run, launcher=flags, env={"CUDA_VISIBLE_DEVICES": ""}, exit_code=2)
    assert advice in the_error(job)
    assert not run.dir.exists()


@pytest.mark.parametrize("mistake", [["--set", "optimizer.lrr=1"], ["--no-such-flag"]])
def test_an_error_is_all_that_is_printed_and_brings_no_restart(lockstep, mistake):
    job = lockstep.train(lockstep.config(), *mistake, ranks=3, launcher=["--max-restarts", 2], exit_code=2)
    assert job.stderr == the_error(job) + "\n"


def test_its_error_starts_a_line_though_a_rank_left_one_open(lockstep):
    env = lockstep.fake_mpirun("printf '[1,0]<stderr>:half a line' >&2; exit 137")
    job = lockstep.train(lockstep.config(), ranks=2, launcher=True, env=env, exit_code=4)
    assert job.stderr.startswith("half a line\nerror: ")


def test_a_guards_stop_brings_no_restart(lockstep):
    run = lockstep.config({"guards.nonfinite.action": "stop"})
    lockstep.train(run, "--drill", "nan_grad@3", ranks=2, launcher=["--max-restarts", 2], exit_code=3)
    assert len(run.events("start")) == 1


def test_a_restart_resumes_even_a_fresh_run(lockstep):
    unbroken, run = (lockstep.config({"checkpoint.every": 2}, name=name) for name in ("unbroken", "run"))
    lockstep.train(unbroken, ranks=2)
    job = lockstep.train(run, "--fresh", "--drill", "crash@9:1", ranks=2, launcher=["--max-restarts", 1])
    assert not job.errors
    assert "Restarting the job (1 of 1)" in job.stderr
    assert [start["step"] > 0 for start in run.events("start")] == [False, True]
    assert len({(one.checkpoint(10) / "model.safetensors").read_bytes() for one in (unbroken, run)}) == 1


def test_restarts_run_out_and_keep_fresh_until_a_step_is_made(lockstep):
    killed = lockstep.fake_mpirun('echo "$@" >> calls; exit 137')
    job = lockstep.train(lockstep.config(), "--fresh", launcher=["--max-restarts", 2], env=killed, exit_code=4)
    assert [call.split()[-1] for call in (lockstep.folder / "calls").read_text().splitlines()] == ["--fresh"] * 3
    assert "0 of 1 ranks had arrived" in the_error(job)


@pytest.mark.parametrize(
    ("body", "exit_code", "words"),
    [("echo no route to b >&2; exit 255", 2, "did not start"), ("echo no route to b; sleep 600", 4, "not arrived")],
)
def test_when_mpirun_starts_nothing_its_words_are_shown(lockstep, body, exit_code, words):
    launcher = ["--start-timeout", 1 if exit_code == 4 else 60]
    job = lockstep.train(lockstep.config(), launcher=launcher, env=lockstep.fake_mpirun(body), exit_code=exit_code)
    assert words in the_error(job)
    assert the_error(job).endswith("mpirun said:\n    no route to b")


def test_a_missing_mpirun_is_named(lockstep):
    job = lockstep.train(lockstep.config(), launcher=True, env={"LOCKSTEP_MPIRUN": "./none"}, exit_code=2)
    assert "openmpi-bin" in the_error(job)


def test_a_file_size_limit_under_which_mpi_cannot_start_is_named(lockstep):
    job = lockstep.train(lockstep.config(), ranks=2, launcher=True, prefix=["prlimit", "--fsize=100000"], exit_code=2)
    assert "ulimit -f" in the_error(job)


@pytest.mark.parametrize("tee", [[], ["--tee"], ["--tee", 3]])
def test_each_rank_has_a_log_and_tee_shows_it_too(lockstep, tee):
    printed = "echo '[1,0]<stdout>:zero'; echo '[1,1]<stdout>:one'; echo '[1,1]<stderr>:warning: hot' >&2"
    job = lockstep.train(
        lockstep.config(), ranks=2, launcher=["--log_dir", "my logs", *tee], env=lockstep.fake_mpirun(printed)
    )
    logs = {log.name: sorted(log.read_text().splitlines()) for log in (lockstep.folder / "my logs").iterdir()}
    assert logs == {"rank-0.log": ["zero"], "rank-1.log": ["one", "warning: hot"]}
    assert job.stdout == ("[rank 0] zero\n[rank 1] one\n" if tee else "")
    assert job.stderr == "warning: hot\n"


def test_paths_may_hold_spaces_and_quotes(lockstep):
    folder = lockstep.folder / """it's a "folder" $HOME"""
    folder.mkdir()
    for program in SCRIPT, lockstep.executable:
        shutil.copy(program, folder)
    run = lockstep.config(name="""my 'first' "run" *""")
    args = ["--nproc-per-node", 2, "--log-dir", folder, "train", run.config, "--set", "optimizer.betas=[0.9, 0.99]"]
    lockstep.run(*args, executable=folder / "lockstep-run")
    assert run.saved_steps() == [10]
    assert (folder / "rank-0.log").read_text()


def test_the_script_says_when_it_finds_no_executable(lockstep):
    job = lockstep.run("train", "a.json", executable=SCRIPT, env={"LOCKSTEP_BIN": "./none"}, exit_code=2)
    assert "./none" in the_error(job)


def test_a_local_job_opens_no_tcp_port_of_its_own(lockstep):
    job = start_training(lockstep, endless(lockstep), ranks=2, launcher=True)
    table = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    beyond_loopback = {f"socket:[{row[9]}]" for row in table if not row[1].startswith("0100007F")}
    for pid in job.process.pid, *job.rank_pids().values():
        assert not sockets_of(pid) & beyond_loopback


def test_a_killed_launcher_leaves_no_process_not_even_a_stopped_one(lockstep):
    job = start_training(lockstep, endless(lockstep), ranks=3, launcher=True)
    os.kill(job.rank_pids()[1], signal.SIGSTOP)
    job.process.kill()
    job.finish(-signal.SIGKILL)


def test_a_killed_mpirun_counts_as_a_lost_rank(lockstep):
    job = start_training(lockstep, endless(lockstep), ranks=2, launcher=True)
    (mpirun,) = set(job.pids()) - {job.process.pid, *job.rank_pids().values()}
    os.kill(mpirun, signal.SIGKILL)
    assert the_error(job.finish(4))
