"""--nnodes MIN:MAX: which hosts each start of a job gets, and what the log says of it."""

import json
import os
import shutil
import signal

import numpy as np
import pytest
from elastic import ALL, WATCHFUL, await_step, hosts_of_each_start, start, stop
from harness import Run
from ranks import the_error
from saved_runs import tensor_bytes

# node-a only launches.
WORKERS = ("--host", "node-b,node-c", "--nnodes", "1:2")


def endless(lockstep, changes=None):
    return lockstep.config(WATCHFUL | {"train.steps": 10**6, "checkpoint.every": 2} | (changes or {}))


def on_own_disk(lockstep, host, disk):
    """A run whose folder each host has for itself, as the test sees that of `host`."""
    host.mount(lockstep.folder / disk, lockstep.folder / "scratch")
    return Run(endless(lockstep, {"run_dir": "scratch/run"}).config, lockstep.folder / disk / "run")


def test_a_frozen_host_is_left_out_and_taken_back_at_the_next_restart(lockstep, cluster):
    _, b, c = cluster.hosts
    run = endless(lockstep)
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "2:3")
    await_step(job, run)
    b.freeze()
    await_step(job, run, starts=2)
    b.bring_back()
    c.kill()
    await_step(job, run, starts=3)
    stop(job)

    assert hosts_of_each_start(job) == ["abc", "ac", "ab"]
    first, second = run.events("restart")
    assert (first["lost_hosts"], first["hosts"]) == (["node-b"], ["node-a", "node-c"])
    assert (second["lost_hosts"], second["hosts"]) == (["node-c"], ["node-a", "node-b"])
    assert "has not answered" in first["reason"]
    assert "node-c does not answer: ssh: connect to host node-c port 22: Connection refused" in job.stderr
    assert f"The loss of node-b after step {first['lost_after_step']} cost" in job.stdout
    assert "<b>node-c</b>" in (run.dir / "report.html").read_text()
    # Each of three ranks had at most 6 of the 16 samples.
    assert job.stdout.count(" 8, in micro-batches of 6") == 2


def test_a_spare_stands_in_and_too_few_hosts_end_the_job_after_a_wait(lockstep, cluster):
    _, b, c = cluster.hosts
    run = endless(lockstep)
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "2:2", "--join-timeout", 3)
    await_step(job, run)
    b.kill()
    await_step(job, run, starts=2)
    c.kill()
    job.finish(4)
    assert hosts_of_each_start(job) == ["ab", "ac"]
    assert "needs 2 hosts, but has 1 after 3 s.\n  node-b does not answer" in job.stderr


def console(lockstep, cluster, ending):
    """An agent that needs no network to run a command on a host, and takes no options."""
    cases = "".join(f"{host.name}) pid={host.pid};; " for host in cluster.hosts)
    run = 'nsenter --target "$pid" --net --uts --mount --wdns="$PWD" sh -c "$*"'
    agent = lockstep.script("console", f"case $1 in {cases}*) exit 255;; esac\nshift\n{run} {ending}")
    return {"OMPI_MCA_plm_rsh_agent": agent, "PRTE_MCA_plm_ssh_agent": agent}


@pytest.mark.parametrize(
    ("ending", "flags", "settings"),
    [
        ("", ["--interface", "wire"], {}),
        ("&", [], {}),
        ("", [], {"OMPI_MCA_oob_tcp_if_include": "admin,wire", "OMPI_MCA_btl_tcp_if_include": "10.0.0.0/24"}),
    ],
    ids=["interface", "agent returns at once", "subnet of the ranks"],
)
def test_a_host_that_runs_commands_but_is_off_the_jobs_network_is_left_out(lockstep, cluster, ending, flags, settings):
    a, _, c = cluster.hosts
    a.ip(f"link add name admin up type veth peer name admin netns {c.pid}", "address add 10.0.1.1/24 dev admin")
    c.ip("address add 10.0.1.3/24 dev admin", "link set admin up")
    run = endless(lockstep)
    env = console(lockstep, cluster, ending) | settings
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "2:3", *flags, env=env)
    await_step(job, run)
    c.ip("link set wire down")
    await_step(job, run, starts=2)
    stop(job)
    assert hosts_of_each_start(job) == ["abc", "ab"]
    assert "node-c does not answer: it runs commands, but does not reach this host" in job.stderr
    (restart,) = run.events("restart")
    assert restart["lost_hosts"] == ["node-c"]
    assert restart["seconds"] < 10


@pytest.mark.parametrize("estimate", [3, 5])
def test_the_log_overrules_the_last_step_that_the_launcher_has_from_heartbeats(lockstep, estimate):
    run = lockstep.config()
    lockstep.train(run, "--set", "train.steps=4")
    loss = {"step": 0, "lost_hosts": [], "lost_after_step": estimate, "time": 0, "reason": "", "seconds": None}
    handover = {"full_ranks": 1, "folder_host": "", "has_folder": False, "holder": "", "saved_step": 0}
    lockstep.train(run, env={"LOCKSTEP_HANDOVER": json.dumps(handover | {"restarts": [loss | {"hosts": []}]})})
    (restart,) = run.events("restart")
    assert (restart["lost_after_step"], restart["steps_repeated"]) == (4, 0)


def test_a_spare_that_lacks_the_data_is_left_out(lockstep, cluster):
    _, b, c = cluster.hosts
    c.mount(lockstep.folder / "empty", lockstep.folder / "data")
    source = lockstep.npy(np.eye(16, 8, dtype="float32"), np.arange(16) % 4, name="data/train")
    run = endless(lockstep, {"data.train": source})
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "1:2", "--max-restarts", 1)
    await_step(job, run)
    b.kill()
    await_step(job, run, starts=2)
    stop(job)
    assert hosts_of_each_start(job) == ["ab", "a"]
    assert "node-c answers, but the job did not start with it" in job.stderr
    (restart,) = run.events("restart")
    assert (restart["lost_hosts"], restart["hosts"]) == (["node-b"], ["node-a"])


def test_hosts_that_lack_lockstep_are_not_waited_for(lockstep, cluster):
    for host in cluster.hosts[1:]:
        host.mount(lockstep.folder / "empty", lockstep.executable.parent)
    job = start(lockstep, cluster, endless(lockstep), *ALL, "--nnodes", "2:3")
    assert "Install lockstep at the same path on every host" in the_error(job.finish(2, timeout=30))


def test_a_loss_that_ends_the_job_is_in_the_log_and_the_report(lockstep, cluster):
    run = endless(lockstep)
    job = start(lockstep, cluster, run, *ALL)
    await_step(job, run)
    cluster.b.kill()
    job.finish(4)
    (end,) = run.events("end")
    assert "node-b" in end["summary"]
    assert "rank 1 (node-b" in (run.dir / "report.html").read_text()


def test_a_job_that_waits_for_hosts_can_be_stopped(lockstep, cluster):
    cluster.b.freeze()
    job = start(lockstep, cluster, endless(lockstep), *ALL, "--nnodes", "3:4")
    job.wait_until(lambda: "Waiting up to 60 s" in job.stderr, "the wait")
    stop(job)


def test_a_host_that_answers_but_is_lost_twice_stays_out(lockstep, cluster):
    run = endless(lockstep)
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "1:3", "--max-restarts", 2)
    for starts in 1, 2:
        await_step(job, run, starts=starts)
        os.kill(job.rank_pids()[2], signal.SIGKILL)
    await_step(job, run, starts=3)
    stop(job)
    assert hosts_of_each_start(job) == ["abc", "abc", "ab"]


@pytest.mark.parametrize(("rank", "others"), [(0, "bc"), (1, "ac")])
def test_a_host_that_computes_wrongly_stays_out(lockstep, cluster, rank, others):
    audited = {"train.steps": 14, "distributed.audit_every": 4, "train.reproducible": True, "train.micro_batch": 2}
    sound, run = (lockstep.config(audited, name=name) for name in ("sound", "run"))
    lockstep.train(sound)
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "2:3", args=["--drill", f"bad_grad@6:{rank}"]).finish(0)
    assert hosts_of_each_start(job) == ["abc", others]
    assert tensor_bytes(run) == tensor_bytes(sound)
    (restart,) = run.events("restart")
    assert (restart["lost_hosts"], restart["lost_after_step"]) == ([cluster.hosts[rank].name], 8)
    assert restart["steps_repeated"] == len(run.events("step")) - 14


def test_a_job_that_needs_such_a_host_is_not_restarted(lockstep, cluster):
    run = lockstep.config({"distributed.audit_every": 4})
    job = start(lockstep, cluster, run, *ALL, "--max-restarts", 3, args=["--drill", "bad_grad@6:1"]).finish(4)
    assert hosts_of_each_start(job) == ["abc"]
    assert "not restarted, since it would run on node-b again" in job.stderr


def test_the_last_host_goes_on_alone_and_the_first_start_leaves_out_a_dead_one(lockstep, cluster):
    _, b, c = cluster.hosts
    c.kill()
    run = endless(lockstep)
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "1:3", "--interface", "wire")
    await_step(job, run)
    b.kill()
    await_step(job, run, starts=2)
    stop(job)
    assert hosts_of_each_start(job) == ["ab", "a"]
    assert job.stdout.count("in micro-batches of 6") == 2


def test_without_a_limit_restarts_end_once_they_bring_nothing(lockstep, cluster):
    env = lockstep.fake_mpirun("echo >> calls; exit 137")
    start(lockstep, cluster, endless(lockstep), *ALL, "--nnodes", "1:3", env=env).finish(4)
    assert (lockstep.folder / "calls").read_text() == "\n" * 4


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_a_host_that_is_lost_while_the_job_starts_is_left_out(lockstep, cluster, fate):
    env = lockstep.fake_mpirun('touch called; until [ -e struck ]; do sleep 0.05; done; exec mpirun "$@"')
    run = lockstep.config()
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "2:3", env=env)
    job.wait_until((lockstep.folder / "called").exists, "mpirun")
    getattr(cluster.b, fate)()
    (lockstep.folder / "struck").touch()
    assert hosts_of_each_start(job.finish(0, timeout=60)) == ["ac"]
    assert run.events("restart")[0]["lost_hosts"] == ["node-b"]


def test_under_the_mpi_operator_it_waits_for_workers_and_logs_losses_without_having_the_folder(lockstep, cluster):
    _, b, c = cluster.hosts
    run = on_own_disk(lockstep, b, "disk-b")
    (lockstep.folder / "hostfile").write_text("node-b slots=2\nnode-c\n")
    pod = {"OMPI_MCA_orte_default_hostfile": lockstep.folder / "hostfile", "OMPI_MCA_orte_set_default_slots": 2}
    pod |= {"OMPI_MCA_orte_keep_fqdn_hostnames": "true", "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10"}
    b.kill()
    c.kill()
    job = start(lockstep, cluster, run, "--nnodes", "1:2", env=pod)
    job.wait_until(lambda: "Waiting up to 300 s" in job.stderr, "the wait")
    b.bring_back()
    c.bring_back()
    await_step(job, run)
    c.kill()
    await_step(job, run, starts=2)
    stop(job)
    assert [line["ranks"] for line in run.events("start")] == [4, 2]
    assert "<b>node-c</b>" in (run.dir / "report.html").read_text()
    assert not (lockstep.folder / "scratch/run").exists()


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_on_a_shared_folder_another_host_takes_over_from_the_first(lockstep, cluster, fate):
    run = endless(lockstep)
    job = start(lockstep, cluster, run, *WORKERS, "--join-timeout", 2)
    await_step(job, run, 6)
    getattr(cluster.b, fate)()
    if fate == "freeze":
        job.wait_until(lambda: "Waiting for the run folder's lock" in job.stdout, "the wait")
        cluster.b.bring_back()
    await_step(job, run, starts=2)
    stop(job)
    assert hosts_of_each_start(job) == ["bc", "c"]
    assert run.events("start")[1]["step"] >= 4


@pytest.mark.parametrize("found", ["nothing", "a stale copy"])
def test_the_job_does_not_go_on_where_the_first_hosts_folder_is_not(lockstep, cluster, found):
    _, b, c = cluster.hosts
    run, other = on_own_disk(lockstep, b, "disk-b"), on_own_disk(lockstep, c, "disk-c")
    job = start(lockstep, cluster, run, *WORKERS, "--join-timeout", 2)
    await_step(job, run, 4)
    if found == "a stale copy":
        b.freeze()
        shutil.copytree(run.dir, other.dir)
        b.bring_back()
    await_step(job, run, max(run.steps()) + 8)
    b.kill()
    assert "cannot go on without node-b: it has the run folder" in the_error(job.finish(4))
    assert len(other.events("start")) == (found == "a stale copy")

    if found == "nothing":
        again = start(lockstep, cluster, run, *WORKERS, "--join-timeout", 2).finish(4)
        assert "For a new run, add --fresh" in the_error(again)
        assert not other.dir.exists()


def test_a_first_host_that_comes_back_with_an_empty_disk_begins_no_new_run(lockstep, cluster):
    run = on_own_disk(lockstep, cluster.b, "disk-b")
    job = start(lockstep, cluster, run, *WORKERS)
    await_step(job, run)
    cluster.b.kill()
    shutil.rmtree(run.dir)
    cluster.b.bring_back()
    assert "was deleted, moved or replaced" in the_error(job.finish(5))
    assert not run.dir.exists()
