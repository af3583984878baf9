"""When another host is lost, the first one saves the last completed step."""

import json
import os
import random
import signal
from pathlib import Path

import pytest
from harness import BUILD
from ranks import TIMEOUT_S, endless, start_training, the_error
from saved_runs import CONVOLUTIONAL, tensor_bytes
from slurm import SLOW_STEPS, slurm_cluster
from standins import needs_standins, on_standins
from test_terminal import Terminal

NO_SAVES = {"checkpoint.every": 0, "checkpoint.every_s": 0}
# Every message of a few steps and of the work between them, where CI takes a sample.
EVERY_MOMENT = "LOCKSTEP_EVERY_MOMENT" in os.environ


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(3)


def on(cluster, hosts, *flags, env=None):
    """Options for the harness: lockstep-run, started on node-a."""
    return {"launcher": ["--host", hosts, *flags], "prefix": cluster.a.enter, "env": cluster.environment | (env or {})}


def with_mpirun_flags(lockstep, flags):
    return lockstep.fake_mpirun(f'exec mpirun {flags} "$@"')


def guards_state(run):
    return json.loads((run.checkpoint() / "state.json").read_text())["trainer"]


@pytest.mark.parametrize(
    ("hosts", "drill"),
    [
        ("node-a:2,node-b:2", "crash@8:3"),
        ("node-a:2,node-b:2", "hang@8:2"),
        ("node-b:2,node-c:1", "crash@8:2"),  # The launcher's host has no rank.
    ],
)
def test_the_step_before_a_loss_is_saved_and_resumes_to_the_bytes_of_an_unbroken_run(lockstep, cluster, hosts, drill):
    job = CONVOLUTIONAL | NO_SAVES | {"optimizer.ema_decay": 0.9, "distributed.timeout_s": TIMEOUT_S}
    whole, broken = (lockstep.config(job, name=name) for name in ("whole", "broken"))
    lost = lockstep.train(broken, "--drill", drill, exit_code=4, **on(cluster, hosts))
    assert broken.saved_steps()[-1] == 7
    assert the_error(lost).endswith("Checkpoint step-00000007 is intact.")
    assert [event["step"] for event in broken.events("checkpoint")][-1] == 7
    assert guards_state(broken)["full_ranks"] == broken.events("start")[0]["ranks"]

    lockstep.train(broken, **on(cluster, hosts))
    lockstep.train(whole, **on(cluster, hosts))
    assert tensor_bytes(broken) == tensor_bytes(whole)
    assert len({(run.checkpoint() / "ema.safetensors").read_bytes() for run in (whole, broken)}) == 1


def test_a_loss_at_any_message_changes_neither_the_bytes_nor_the_guards_nor_the_evaluations(lockstep, cluster):
    moments = list(range(1, 260)) if EVERY_MOMENT else sorted(random.Random(18).sample(range(1, 260), 6))
    job = CONVOLUTIONAL | {
        "train.steps": 12 * len(moments),
        "train.eval_every": 2,
        "checkpoint.every": 3,
        "guards.stall.window": 10,
        "distributed.audit_every": 4,
    }
    whole, broken = (lockstep.config(job, name=name) for name in ("whole", "broken"))
    hosts = "node-a:2,node-b:1,node-c:1"
    lockstep.train(whole, timeout=900, **on(cluster, hosts))

    schedule = lockstep.folder / "moments"
    schedule.write_text(" ".join(map(str, moments)))
    env = with_mpirun_flags(lockstep, f"-x LD_PRELOAD={BUILD}/tests/jobs/libdie_in_mpi.so")
    env |= {"LOCKSTEP_TEST_VICTIM": 3, "LOCKSTEP_TEST_MOMENTS": schedule}
    lockstep.train(broken, timeout=30 * len(moments), **on(cluster, hosts, "--max-restarts", len(moments), env=env))

    assert schedule.read_text() == ""
    assert tensor_bytes(broken) == tensor_bytes(whole)
    assert guards_state(broken) == guards_state(whole)
    # Each step and each evaluation has one line, so none that had completed was taken again.
    for kind in "step", "eval":
        assert [(line["step"], line["loss"]) for line in broken.events(kind)] == [
            (line["step"], line["loss"]) for line in whole.events(kind)
        ]
    assert broken.events("end")[-1]["status"] == "done"


@pytest.mark.parametrize("flipped", [0, 1])
def test_weights_that_differ_between_the_survivors_are_not_saved(lockstep, cluster, flipped):
    run = lockstep.config({"checkpoint.every": 4})
    drills = ["--drill", f"bitflip@6:{flipped}", "--drill", "crash@8:2"]
    job = lockstep.train(run, *drills, exit_code=4, **on(cluster, "node-a,node-b,node-c"))
    assert run.saved_steps() == [4]
    assert "Checkpoint step-00000004 is intact." in the_error(job)
    assert "Step 7 is not saved: rank 1 (node-b) has other weights than rank 0" in the_error(job)


def test_nothing_is_saved_when_a_rank_of_the_first_host_is_lost(lockstep, cluster):
    run = lockstep.config({"checkpoint.every": 4})
    job = lockstep.train(run, "--drill", "crash@8:1", exit_code=4, **on(cluster, "node-a:2,node-b:2"))
    assert run.saved_steps() == [4]
    assert "rank 1 (node-a" in the_error(job)


@pytest.mark.parametrize("first", ["node-a", "node-b"])
def test_a_save_may_take_longer_than_open_mpi_waits_to_kill(lockstep, cluster, first):
    run = endless(lockstep, NO_SAVES | {"train.log_every": 1})
    env = with_mpirun_flags(lockstep, f"-x LD_PRELOAD={BUILD}/tests/jobs/libslow_disk.so")
    job = start_training(lockstep, run, **on(cluster, f"{first}:2,node-c:1", env=env))
    cluster.hosts[2].kill()
    assert "rank 2 (node-c" in the_error(job.finish(4, 60))
    assert run.saved_steps() == [max(run.steps())]


def test_the_save_is_made_when_mpirun_learns_of_the_loss_before_the_watchdog(lockstep, cluster):
    run = endless(lockstep, NO_SAVES | {"train.log_every": 1})
    job = start_training(lockstep, run, **on(cluster, "node-a:2,node-b:1"))
    cluster.b.cut_off()
    # As ssh ends with ServerAliveInterval, long before distributed.timeout_s.
    (ssh,) = (pid for pid in cluster.a.pids() if b"\0ssh\0" in Path(f"/proc/{pid}/cmdline").read_bytes())
    os.kill(ssh, signal.SIGKILL)
    job.wait_until(lambda: job.exit_code is not None, "the end", 30)
    cluster.b.kill()
    assert "mpirun has begun to end the job" in the_error(job.finish(4))
    assert run.saved_steps() == [max(run.steps())]


def test_a_job_that_is_asked_to_stop_does_not_wait_out_the_timeout_for_a_silent_host(lockstep, cluster):
    run = endless(lockstep, NO_SAVES | {"train.log_every": 1})
    job = start_training(lockstep, run, **on(cluster, "node-a:2,node-b:1"))
    cluster.b.freeze()
    job.process.terminate()
    job.wait_until(lambda: job.exit_code is not None, "the end", 30)  # Slurm's default KillWait.
    cluster.b.kill()
    assert "rank 2 (node-b" in the_error(job.finish(4))
    assert run.saved_steps() == [max(run.steps())]


@pytest.mark.parametrize("start", ["lockstep-run", "srun --mpi=pmix lockstep"])
def test_a_job_that_slurm_ends_for_a_failed_node_saves_before_it_is_killed(lockstep, start):
    run = lockstep.config({"train.steps": 1000})
    with slurm_cluster() as slurm:
        job = slurm.submit(lockstep, f"-N2 --wrap '{start} train run.json'", SLOW_STEPS)
        job.wait_until(run.steps, "a step")
        slurm.kill_node("n2")
        # As Slurm does by itself after SlurmdTimeout.
        slurm.call("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
        job.wait_until(lambda: run.events("end"), "the end of the run")
    assert run.saved_steps() == [max(run.steps())]


def test_a_progress_bar_that_nobody_reads_does_not_hold_up_the_save(lockstep, cluster):
    run = endless(lockstep, NO_SAVES | {"distributed.timeout_s": 60})
    # The bar fills the pipe to a suspended daemon in about 20 s.
    slow = f"-x LD_PRELOAD={BUILD}/tests/jobs/libslow_steps.so -x LOCKSTEP_TEST_STEP_MS=30000"
    terminal = Terminal(lockstep).options
    options = on(cluster, "node-a,node-b", env=with_mpirun_flags(lockstep, slow) | terminal["env"])
    job = start_training(lockstep, run, **options | {"prefix": [*terminal["prefix"], *cluster.a.enter]})
    cluster.b.kill()
    job.finish(4)
    assert run.saved_steps()


def test_plain_mpirun_waits_for_the_save_too(lockstep, cluster):
    run = lockstep.config(NO_SAVES)
    options = {"prefix": cluster.a.enter, "env": cluster.environment, "executable": "mpirun", "exit_code": None}
    flags = ["--allow-run-as-root", "--bind-to", "none", "--host", "node-a:2,node-b:1"]
    flags += ["-x", f"LD_PRELOAD={BUILD}/tests/jobs/libslow_disk.so"]
    job = lockstep.run(*flags, lockstep.executable, "train", run.config, "--drill", "crash@8:2", **options)
    assert job.exit_code != 0
    assert "rank 2 (node-b" in the_error(job)
    assert run.saved_steps() == [7]
    assert "Checkpoint step-00000007 is intact." in job.stderr


def test_ranks_without_room_in_shared_memory_save_too(lockstep, cluster):
    job = NO_SAVES | {"model.layers": [{"type": "linear", "out_features": n} for n in (300, 300, 4)]}
    whole, broken = (lockstep.config(job, name=name) for name in ("whole", "broken"))
    options = on(cluster, "node-a:2,node-b:1", env={"OMPI_MCA_btl": "self,tcp"})
    options["prefix"] = [*cluster.a.enter, "sh", "-c", 'mount -t tmpfs -o size=64k none /dev/shm && exec "$@"', "sh"]
    lost = lockstep.train(broken, "--drill", "crash@8:2", exit_code=4, **options)
    assert "plain MPI" in lost.stderr
    lockstep.train(whole, "--set", "train.steps=7", **options)
    assert tensor_bytes(broken) == tensor_bytes(whole)


def train_on_gpus(lockstep, cluster, run, *arguments, variables=""):
    standins = on_standins()
    # Both hosts see the same stand-ins for GPUs, so each rank is shown one of its own.
    variables += f" LD_LIBRARY_PATH={standins['env']['LD_LIBRARY_PATH']} CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK"
    flags = ["--allow-run-as-root", "--bind-to", "none", "--host", "node-a:2,node-b:1"]
    command = ["sh", "-c", f'{variables} exec "$@"', "sh", standins["executable"], "train", run.config, *arguments]
    options = {"prefix": cluster.a.enter, "env": cluster.environment, "executable": "mpirun"}
    return lockstep.run(*flags, *command, exit_code=None, **options)


def network_fails(rank, all_reduce):
    return f"STANDIN_FAILED_ALL_REDUCE=$((OMPI_COMM_WORLD_RANK == {rank} ? {all_reduce} : 0))"


# A step's three all-reduces are those of the gradients (the 41st is one), of the loss, and after the update.
@needs_standins
@pytest.mark.parametrize(
    ("sharded", "fault"),
    [(False, None), (True, None), (False, (0, 41)), (True, (2, 41)), (False, (0, 43))],
)
def test_gpus_neither_apply_nor_judge_what_an_aborted_all_reduce_has_spoilt(lockstep, cluster, sharded, fault):
    job = NO_SAVES | {"device": "cuda", "distributed.shard_optimizer": sharded, "train.steps": 40}
    whole, broken = (lockstep.config(job, name=name) for name in ("whole", "broken"))
    if fault is None:
        train_on_gpus(lockstep, cluster, broken, "--drill", "crash@8:2")
        assert broken.saved_steps() == [7]
    else:
        train_on_gpus(lockstep, cluster, broken, variables=network_fails(*fault))
        assert broken.saved_steps() == [max(broken.steps())]
        assert max(broken.steps()) < 40
    (step,) = broken.saved_steps()
    train_on_gpus(lockstep, cluster, whole, "--set", f"checkpoint.every={step}", "--drill", f"crash@{step + 1}:0")
    assert whole.saved_steps() == [step]
    assert tensor_bytes(broken) == tensor_bytes(whole)
    assert guards_state(broken) == guards_state(whole)


@needs_standins
def test_an_error_that_ends_the_save_is_told(lockstep, cluster):
    run = lockstep.config(NO_SAVES | {"device": "cuda", "distributed.shard_optimizer": True, "train.steps": 40})
    # A sharded step has as many collectives within the host, so those fail as well.
    job = train_on_gpus(lockstep, cluster, run, variables=network_fails(0, 43))
    assert run.saved_steps() == []
    assert "The last step is not saved: rank 0: NCCL failed" in job.stderr


@needs_standins
def test_a_gpu_whose_queue_of_launches_is_full_saves_too(lockstep, cluster):
    run = lockstep.config(NO_SAVES | {"device": "cuda", "train.cuda_graph": False, "distributed.timeout_s": 20})
    train_on_gpus(lockstep, cluster, run, "--drill", "crash@8:2", variables="STANDIN_FULL_QUEUE=1")
    assert run.saved_steps() == [7]


@needs_standins
def test_the_time_that_a_gpu_waited_for_a_lost_host_is_not_held_against_the_abort(lockstep, cluster):
    run = lockstep.config(NO_SAVES | {"device": "cuda", "distributed.timeout_s": 7})
    train_on_gpus(lockstep, cluster, run, "--drill", "hang@8:2", variables="STANDIN_ABORT_LAG_S=4")
    assert run.saved_steps() == [7]
