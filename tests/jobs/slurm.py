"""A real Slurm on this machine, in namespaces that nothing else can reach: a login node, and the nodes n1 and n2."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, wait_until

from bench.hosts import why_no_cluster

SLOW_STEPS = {"LD_PRELOAD": BUILD / "tests/jobs/libslow_steps.so"}

CONFIG = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthType=auth/munge
# A requeued job waits until its credential has expired.
AuthInfo=cred_expire=5
ProctrackType=proctrack/{tracking}
TaskPlugin=task/affinity
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=60
GresTypes=gpu
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
# Slurm's PMIx needs a folder for each node.
TmpFS={folder}/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
NodeName=DEFAULT CPUs=2 RealMemory=4000 Gres=gpu:2
NodeName=n1 NodeHostname=alpha
NodeName=n2 NodeHostname=beta
PartitionName=plain Nodes=ALL Default=YES
PartitionName=no-grace Nodes=ALL OverSubscribe=FORCE:8
PartitionName=grace Nodes=ALL OverSubscribe=FORCE:8 GraceTime=600
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=off
"""

FILES = {
    "hosts": "127.0.0.1 localhost\n10.77.0.100 login\n10.77.0.1 alpha\n10.77.0.2 beta\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    # Slurm only counts its GPUs, and names them in variables.
    "gres.conf": "Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n",
}


class Slurm:
    def __init__(self, folder, first_pid):
        self._folder, self._first_pid = folder, first_pid
        self.environment = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{ROOT / 'scripts'}:{BUILD}:{os.environ['PATH']}",
            "LOCKSTEP_BIN": str(BUILD / "lockstep"),
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader,tcp",
            "HWLOC_COMPONENTS": "-opencl,-gl",
        }

    def _login(self, folder):
        return ["nsenter", "--target", str(self._first_pid), "--net", "--uts", "--mount", "--pid", f"--wdns={folder}"]

    def call(self, *command):
        """Runs one of Slurm's commands, and returns what it prints."""
        command = [*self._login("/"), *map(str, command)]
        environment = os.environ | self.environment
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    def start(self, lockstep, line, env=None):
        """Types a line into a shell on the login node, in the test's folder."""
        environment = self.environment | (env or {})
        return lockstep.start("-c", line, executable="bash", prefix=self._login(lockstep.folder), env=environment)

    def run(self, lockstep, line, exit_code=0, env=None):
        return self.start(lockstep, line, env).finish(exit_code)

    def submit(self, lockstep, arguments, env=None):
        sbatch = self.start(lockstep, f"sbatch --parsable --open-mode=append {arguments}", env)
        wait_until(lambda: sbatch.exit_code is not None, "sbatch")
        assert sbatch.exit_code == 0, sbatch
        return BatchJob(self, sbatch, lockstep.folder)

    def kill_node(self, name):
        """Ends all of its processes, as a loss of power would."""
        node = f"/proc/{self._first_pid}/root/proc/{self.call('cat', f'/run/slurmd-{name}.pid')}"
        network = Path(node, "ns/net").readlink()
        self.call("ip", "link", "set", f"port{name[1:]}", "down")
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "ns/net").readlink() == network:
                    os.kill(int(process.name), signal.SIGKILL)

    def clear(self):
        self.call("scancel", "--user=root")
        wait_until(lambda: not self.call("squeue", "--noheader"), "Slurm's jobs to end")


class BatchJob:
    def __init__(self, slurm, sbatch, folder):
        self._slurm, self._folder = slurm, folder
        self.id = sbatch.stdout.strip()
        self.pids = sbatch.pids

    @property
    def output(self):
        return "".join(file.read_text() for file in self._folder.glob(f"slurm-{self.id}[._]*out"))

    def field(self, name):
        return self._slurm.call("squeue", "--noheader", "--states=all", "--jobs", self.id, "--Format", name)

    def wait_until(self, condition, what):
        try:
            return wait_until(condition, what)
        except AssertionError as error:
            raise AssertionError(f"{error}; job {self.id} is {self.field('State')}:\n{self.output}") from None

    def finish(self, state="COMPLETED"):
        self.wait_until(lambda: not self.pids() and self.field("State") == state, state)
        return self


@contextlib.contextmanager
def slurm_cluster(tracking="linuxproc"):
    """`tracking` is how Slurm finds the processes to signal: all that descend from a task, or its process group."""
    obstacle = why_no_cluster() or (None if shutil.which("slurmctld") else "Slurm is not installed (slurm-wlm)")
    if obstacle:
        assert not os.environ.get("CI") or why_no_cluster(), obstacle
        pytest.skip(obstacle)
    # Slurm keeps sockets there, whose paths must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name:
        folder = Path(name)
        config = CONFIG.format(folder=folder, tracking=tracking)
        for file, text in (FILES | {"slurm.conf": config}).items():
            (folder / file).write_text(text)
        for node in "n1", "n2":
            (folder / node).mkdir()
        unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "--uts", "--mount"]
        command = [*unshare, Path(__file__).with_name("slurm_cluster.sh"), folder]
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as cluster:
            assert cluster.stdout.readline() == b"ready\n"
            first_pid = subprocess.check_output(["pgrep", "--parent", str(cluster.pid)])
            slurm = Slurm(folder, int(first_pid))
            wait_until(lambda: slurm.call("sinfo", "-h", "-p", "plain", "-t", "idle", "-o", "%D") == "2", "the nodes")
            yield slurm
