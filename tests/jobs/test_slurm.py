"""The ways in which people start a job under Slurm, on a real one."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from job import environment_of
from ranks import endless
from slurm import SLOW_STEPS, slurm_cluster


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as made:
        yield made


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.clear()


def commands_of(job):
    """The arguments of each of the job's processes that is lockstep, as {pid: words}."""
    commands = {}
    for pid in job.pids():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "lockstep\n":
                commands[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1:]
    return commands


def ranks_of(job):
    """The live ranks' pids in order, whether mpirun or srun has started them."""
    ranks = [pid for pid, words in commands_of(job).items() if words[:1] == ["train"]]
    return sorted(ranks, key=lambda pid: int(environment_of(pid).get("PMIX_RANK", 0)))


def host_of(pid):
    return subprocess.check_output(["nsenter", "--target", str(pid), "--uts", "hostname"], text=True).strip()


def launcher_on_login_node(job):
    (pid,) = (pid for pid in commands_of(job) if host_of(pid) == "login")
    return pid


def start_training(slurm, lockstep, line):
    run = endless(lockstep, {"train.log_every": 1})
    job = slurm.start(lockstep, line.replace("TRAIN", "train run.json"), SLOW_STEPS)
    job.wait_until(run.steps, "a step")
    return run, job


TORCHRUN_FLAGS = "--rdzv_id 7 --rdzv-backend=c10d --rdzv_endpoint alpha:29500 --master-addr alpha --node_rank"
SHAPES = {
    "srun --mpi=pmix -N2 -n4 lockstep TRAIN": "aabb",
    "salloc -N2 lockstep-run --nnodes 2 TRAIN": "ab",
    "salloc -N2 --ntasks-per-node 2 lockstep-run TRAIN": "aabb",
    "salloc -w n2 -n2 lockstep-run --nproc-per-node 2 TRAIN": "bb",
    "salloc -N2 -n3 lockstep-run TRAIN": "aab",
    "salloc -N2 --exclusive lockstep-run TRAIN": "ab",
    "salloc -N2 lockstep-run --standalone --nproc-per-node 2 TRAIN": "aa",
    "salloc -N2 lockstep-run --host n1,beta:2 TRAIN": "abb",
    "srun -N2 lockstep-run --nnodes 2 TRAIN": "ab",
    "srun -N2 --mpi=pmix lockstep-run --nproc-per-node 2 TRAIN": "aabb",
    f"srun -N2 sh -c 'lockstep-run --nnodes 2 {TORCHRUN_FLAGS} $SLURM_NODEID TRAIN'": "ab",
    "srun -N2 --ntasks-per-node 2 lockstep-run TRAIN": "aabb",
    "salloc -N2 sh -c 'for i in 1 2; do srun -N1 -wn$i lockstep-run --nnodes=2 --rdzv-id=7 TRAIN & done; wait'": "ab",
    "script -qec \"srun -N2 -n3 --pty bash -c 'test -t 0 || exit 0; lockstep-run TRAIN; exit'\" /dev/null": "aab",
    "srun sbatch --wait -N2 -n4 --wrap 'lockstep-run TRAIN'": "aabb",
}


@pytest.mark.parametrize("line", SHAPES)
def test_it_makes_one_job_of_the_shape_that_was_asked_for(slurm, lockstep, line):
    # The last of these needs room for two jobs.
    run, job = start_training(slurm, lockstep, f"export SLURM_PARTITION=grace SBATCH_PARTITION=grace; {line}")
    assert "".join(host_of(pid)[0] for pid in ranks_of(job)) == SHAPES[line]
    assert [start["ranks"] for start in run.events("start")] == [len(SHAPES[line])]
    assert not re.search("error|warning", job.stderr + job.stdout)


@pytest.mark.parametrize(
    ("line", "visible"),
    [
        ("salloc -N2 --gpus-per-node 2 lockstep-run", ["0,1"] * 4),
        ("salloc -N2 --gpus 4 lockstep-run", ["0,1"] * 4),
        ("salloc -N2 -n3 --gpus-per-task 1 lockstep-run", ["0,1", "0,1", "0"]),
        ("srun -N2 --ntasks-per-node 1 --gres gpu:2 lockstep-run", ["0,1"] * 4),
        ("sbatch --wait --gres gpu:2 --wrap 'CUDA_VISIBLE_DEVICES=1 lockstep-run TRAIN' #", ["1"]),
    ],
)
def test_each_gpu_gets_a_rank_which_sees_all_of_its_nodes(slurm, lockstep, line, visible):
    _, job = start_training(slurm, lockstep, f"{line} TRAIN")
    assert [environment_of(pid)["CUDA_VISIBLE_DEVICES"] for pid in ranks_of(job)] == visible


@pytest.mark.parametrize(
    ("line", "cores"), [("salloc -N2 -c2", 2), ("salloc -N2 -c1", 1), ("srun -N2 --ntasks-per-node 2", 2)]
)
def test_ranks_get_the_cores_that_the_job_has_on_their_node(slurm, lockstep, line, cores):
    _, job = start_training(slurm, lockstep, f"{line} lockstep-run TRAIN")
    assert {len(os.sched_getaffinity(pid)) for pid in ranks_of(job)} == {cores}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("srun -N2 --mpi=pmi2 lockstep TRAIN", "Use srun --mpi=pmix"),
        ("srun -N2 lockstep TRAIN", "Use srun --mpi=pmix"),
        ("salloc -N1 lockstep-run --nnodes 2 TRAIN", "Slurm has given this 1 node"),
        ("salloc -N2 lockstep-run --host n1,n3 TRAIN", '"n3" is no node of this Slurm job'),
        ("srun -N2 sh -c 'lockstep-run TRAIN --set seed=$SLURM_PROCID'", "has another command"),
        ("srun -N2 sh -c '[ $SLURM_PROCID = 1 ] || lockstep-run --start-timeout 2 TRAIN'", "has started in only 1"),
        ("srun -n2 --gpus-per-task 1 lockstep-run TRAIN", "Run lockstep-run without srun"),
        ("salloc -N2 lockstep-run --interface absent TRAIN", "no IPv4 address on the interface"),
    ],
)
def test_what_cannot_work_is_refused_with_the_fix(slurm, lockstep, line, advice):
    run = lockstep.config()
    job = slurm.run(lockstep, line.replace("TRAIN", "train run.json"), exit_code=2)
    assert advice in job.stderr
    assert not run.dir.exists()


@pytest.mark.parametrize(
    ("arguments", "code"), [("run.json", 0), ("absent.json", 2), ("run.json --drill crash@3:1", 4)]
)
def test_every_copy_ends_with_the_jobs_exit_code(slurm, lockstep, arguments, code):
    lockstep.config()
    job = slurm.run(lockstep, f"srun -N2 -n3 sh -c 'lockstep-run train {arguments}; echo \"exit $?\"'")
    assert re.findall(r"^exit (\d+)$", job.stdout, re.MULTILINE) == [str(code)] * 3
    assert len(job.errors) == (code != 0)


def test_the_tasks_of_a_step_can_run_one_job_after_another(slurm, lockstep):
    first, second = lockstep.config(name="first"), lockstep.config(name="second")
    slurm.run(lockstep, "srun -N2 sh -ec 'lockstep-run train first.json; lockstep-run train second.json'")
    assert first.saved_steps() == second.saved_steps() == [10]


def test_standalone_copies_are_separate_jobs(slurm, lockstep):
    runs = [lockstep.config(name=f"run{task}") for task in (0, 1)]
    slurm.run(lockstep, "srun -N2 sh -c 'lockstep-run --standalone --nproc-per-node 2 train run$SLURM_PROCID.json'")
    assert [run.events("start")[0]["ranks"] for run in runs] == [2, 2]


def test_it_restarts_after_a_crash_on_the_other_node(slurm, lockstep):
    run, job = start_training(slurm, lockstep, "salloc -N2 lockstep-run --max-restarts 1 TRAIN --set train.steps=3")
    os.kill(ranks_of(job)[1], signal.SIGKILL)
    job.finish()
    assert [start["ranks"] for start in run.events("start")] == [2, 2]
    assert run.saved_steps()[-1] == 3


def test_ctrl_c_on_the_login_node_saves(slurm, lockstep):
    run, job = start_training(slurm, lockstep, "salloc -N2 lockstep-run TRAIN")
    os.kill(launcher_on_login_node(job), signal.SIGINT)
    job.finish(75)
    assert run.saved_steps() == [max(run.steps())]
    assert "error" not in job.stderr


def test_a_terminal_on_the_login_node_shows_the_progress_bar(slurm, lockstep):
    _, job = start_training(slurm, lockstep, "TERM=xterm script -qefc 'salloc -N2 lockstep-run TRAIN' /dev/null")
    job.wait_until(lambda: re.search(r"\d/1000000000 .*loss", job.stdout), "the bar")
    assert "\x1e" not in job.stdout


def test_a_batch_script_can_feed_the_config_to_a_plain_train(slurm, lockstep):
    run = lockstep.config()
    slurm.submit(lockstep, "--wrap 'lockstep train /dev/stdin <run.json; exit'").finish()
    assert run.saved_steps() == [10]


def test_a_killed_launcher_leaves_nothing_running_on_the_nodes(slurm, lockstep):
    _, job = start_training(slurm, lockstep, "salloc -N2 sh -c 'lockstep-run TRAIN; sleep 600'")
    os.kill(launcher_on_login_node(job), signal.SIGKILL)
    job.wait_until(lambda: not ranks_of(job), "the ranks to end", timeout=30)


def test_the_batch_script_trains_to_the_end(slurm, lockstep):
    run = lockstep.config()
    slurm.submit(lockstep, f"-N2 -n3 {ROOT}/scripts/train.sbatch run.json").finish()
    assert run.events("start")[0]["ranks"] == 3
    assert run.saved_steps() == [10]
