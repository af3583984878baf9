"""Two hosts, made as network namespaces with names of their own and a veth pair between them."""

import contextlib
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from ranks import COLLECTIVES, TIMEOUT_S, endless, start_training, the_error


class Host:
    """A shell in new namespaces, which vanish with it. It runs the lines that it is sent, as sshd would."""

    def __init__(self, name):
        command = ["unshare", "--net", "--uts", "sh"]
        self.shell = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(f"echo {name} > /proc/sys/kernel/hostname; echo ready", file=self.shell.stdin, flush=True)
        assert self.shell.stdout.readline() == "ready\n"
        self.enter = ["nsenter", "--target", str(self.shell.pid), "--net", "--uts"]

    def ip(self, arguments):
        subprocess.run([*self.enter, "ip", *arguments.split()], check=True)

    def sent_bytes(self):
        with open(f"/proc/{self.shell.pid}/net/dev") as table:
            return next(int(line.split()[9]) for line in table if "wire:" in line)

    def close(self):
        self.shell.communicate()


class Cluster:
    def __init__(self, folder, a, b):
        self.a, self.b = a, b
        a.ip(f"link add name wire type veth peer name wire netns {b.shell.pid}")
        for number, host in enumerate((a, b), start=1):
            host.ip(f"address add 10.0.0.{number}/24 dev wire")
            host.ip("link set wire up")
            host.ip("link set lo up")

        # What runs on node-b does not descend from the launcher, and so must end by itself.
        ssh = folder / "to-node-b"
        ssh.write_text(
            '#!/bin/sh\n[ "$1" = node-b ] || exit 255\nshift\n'
            'mark="export LOCKSTEP_TEST_JOB=$LOCKSTEP_TEST_JOB TMPDIR=$TMPDIR"\n'
            f'printf \'(%s; %s) </dev/null >&2 &\\n\' "$mark" "$*" > /proc/{b.shell.pid}/fd/0\n'
        )
        ssh.chmod(0o755)
        self.environment = {
            "OMPI_MCA_plm_rsh_agent": ssh,
            "PRTE_MCA_plm_ssh_agent": ssh,
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader,tcp",
            "OMPI_MCA_oob_tcp_if_include": "wire",
        }

    def launcher(self, *flags):
        """Options for the harness: lockstep-run, started on node-a."""
        flags = flags or ("--nnodes", 2, "--nproc-per-node", 2, "--host", "node-a,node-b", "--interface", "wire")
        return {"launcher": list(flags), "prefix": self.a.enter, "env": self.environment}

    def mpirun(self, lockstep, hosts):
        """Options for the harness: plain mpirun, started on node-a."""
        hostfile = lockstep.folder / "slots"
        hostfile.write_text("".join(f"{name} slots={slots}\n" for name, slots in hosts.items()))
        settings = {"OMPI_MCA_orte_default_hostfile": hostfile, "PRTE_MCA_prte_default_hostfile": hostfile}
        return {"ranks": sum(hosts.values()), "prefix": self.a.enter, "env": self.environment | settings}


@pytest.fixture
def cluster(tmp_path):
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("two hosts need root and iproute2")
    if subprocess.run(["unshare", "--net", "--uts", "true"], check=False).returncode != 0:
        pytest.skip("cannot make network namespaces")
    with contextlib.closing(Host("node-a")) as a, contextlib.closing(Host("node-b")) as b:
        yield Cluster(tmp_path, a, b)


@pytest.mark.parametrize("slots", [(1, 1), (1, 3)])
def test_collectives_give_the_right_values(lockstep, cluster, slots):
    hosts = dict(zip(("node-a", "node-b"), slots, strict=True))
    job = lockstep.run(executable=COLLECTIVES, **cluster.mpirun(lockstep, hosts))
    assert job.stdout.count("All tests passed") == sum(slots)


def test_four_ranks_learn_what_they_do_on_one_host_and_bf16_halves_the_traffic(lockstep, cluster):
    wide = {"model.layers": [{"type": "linear", "out_features": n} for n in (256, 256, 4)], "optimizer.lr": 0.001}
    local = lockstep.config(wide, name="local")
    lockstep.train(local, ranks=4)

    sent = {}
    for dtype, tolerance in ("fp32", 1e-5), ("bf16", 1e-2):
        run = lockstep.config(wide | {"distributed.grad_dtype": dtype}, name=dtype)
        before = cluster.b.sent_bytes()
        lockstep.train(run, **cluster.launcher())
        sent[dtype] = cluster.b.sent_bytes() - before
        np.testing.assert_allclose(list(run.losses().values()), list(local.losses().values()), rtol=tolerance)

    # A host sends one sum a step, however many ranks it has, and bf16 saves two bytes of each value's four.
    values = len(local.losses()) * local.events("start")[0]["parameters"]
    assert (sent["fp32"] - sent["bf16"]) / values == pytest.approx(2, abs=0.75)


def test_reproducible_mode_gives_the_bytes_of_a_single_rank(lockstep, cluster):
    changes = {"train.reproducible": True, "train.micro_batch": 4}
    alone, spread = (lockstep.config(changes, name=name) for name in ("alone", "spread"))
    (lockstep.folder / "hosts").write_text("node-a slots=1\nnode-b slots=3\n")
    lockstep.train(alone)
    lockstep.train(spread, **cluster.launcher("--hostfile", "hosts"))
    assert spread.events("start")[0]["ranks"] == 4
    assert len({(run.checkpoint(10) / "model.safetensors").read_bytes() for run in (alone, spread)}) == 1


@pytest.mark.parametrize("started_by", ["launcher", "mpirun"])
def test_a_cut_link_ends_the_job_on_both_sides_and_names_the_lost_host(lockstep, cluster, started_by):
    options = cluster.launcher() if started_by == "launcher" else cluster.mpirun(lockstep, {"node-a": 2, "node-b": 2})
    job = start_training(lockstep, endless(lockstep, {"distributed.timeout_s": TIMEOUT_S}), **options)
    cluster.b.ip("link set wire down")
    job.finish(None, TIMEOUT_S + 15)
    # Plain mpirun has to be killed, as it would wait for its daemon on the lost host.
    assert job.exit_code == 4 if started_by == "launcher" else job.exit_code != 0
    assert "rank 2 (node-b" in the_error(job)
    assert "No rank on node-b answers" in the_error(job)


def test_a_rank_that_dies_on_the_other_host_is_named(lockstep, cluster):
    job = start_training(lockstep, endless(lockstep), **cluster.launcher())
    pid = job.rank_pids()[3]
    os.kill(pid, signal.SIGKILL)
    assert f"rank 3 (node-b, pid {pid}) has died" in the_error(job.finish(4, 30))
