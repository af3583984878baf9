"""Several hosts on one machine: network namespaces with names of their own, on one bridge.

with cluster_of(3, folder) as cluster:
    subprocess.Popen([*cluster.a.enter, "lockstep-run", "--host=node-a,node-b,node-c", ...], env=cluster.environment)
    cluster.hosts[2].cut_off()
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import string
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

STANDIN_SSH = [sys.executable, "-IS", str(Path(__file__).with_name("standin_ssh.py"))]


def start_until_ready(command: list[str]) -> subprocess.Popen[str]:
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if process.stdout is None or process.stdout.readline() != "ready\n":
        raise OSError(f"{shlex.join(command)} did not start")
    return process


class Namespaces:
    """A network, a host name and a table of mounts, which nothing outside can reach."""

    def __init__(self, name: str) -> None:
        self.name = name
        script = f"echo {name} > /proc/sys/kernel/hostname; echo ready; read -r line"
        self._holder = start_until_ready(["unshare", "--net", "--uts", "--mount", "sh", "-c", script])
        self.pid = self._holder.pid
        # Goes before a command that is to run here, in the same working folder.
        self.enter = ["sh", "-c", f'exec nsenter --target {self.pid} --net --uts --mount --wdns="$PWD" "$@"', "sh"]

    def ip(self, *commands: str) -> None:
        subprocess.run([*self.enter, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)

    def close(self) -> None:
        self._holder.communicate()


class Host(Namespaces):
    """It has the interface `wire`, and an sshd. What that starts does not descend from a launcher."""

    def __init__(self, name: str, address: str, switch: Namespaces, variables: Mapping[str, str]) -> None:
        super().__init__(name)
        self.address, self._switch = address, switch
        self._assignments = [f"{key}={value}" for key, value in variables.items()]
        switch.ip(f"link add name {name} up master bridge type veth peer name wire netns {self.pid}")
        self.ip(f"address add {address}/24 dev wire", "link set wire up", "link set lo up")
        self._sshd = self._start_sshd()

    def pids(self) -> list[int]:
        """What runs here. Only this object's owner can have started it."""
        network, found = Path(f"/proc/{self.pid}/ns/net").readlink(), []
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with contextlib.suppress(OSError):
                if pid != self.pid and Path(f"/proc/{pid}/ns/net").readlink() == network:
                    found.append(pid)
        return found

    def kill(self) -> None:
        """Every process dies. The kernel closes their connections, and refuses new ones."""
        self.freeze()  # So that none sees another die.
        while self._signal_all(signal.SIGKILL):
            time.sleep(0.005)
        self._sshd.communicate()

    def freeze(self) -> None:
        """Every process stops. The kernel still accepts connections."""
        stopped: list[int] = []
        while (signalled := self._signal_all(signal.SIGSTOP)) != stopped:
            stopped = signalled

    def cut_off(self) -> None:
        """Packets from and to it vanish, and its processes run on."""
        self._switch.ip(f"link set {self.name} nomaster")

    def bring_back(self) -> None:
        """Undoes any of the three. Processes that were not killed go on from where they were."""
        self._switch.ip(f"link set {self.name} master bridge")
        self._signal_all(signal.SIGCONT)
        if self._sshd.returncode is not None:
            self._sshd = self._start_sshd()

    def mount(self, own: Path, at: Path) -> None:
        """On this host alone, `at` shows the folder `own`: a disk that the others do not have."""
        for folder in own, at:
            folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([*self.enter, "mount", "--bind", own, at], check=True)

    def sent_bytes(self) -> int:
        with open(f"/proc/{self.pid}/net/dev") as table:
            return next(int(line.split()[9]) for line in table if "wire:" in line)

    def close(self) -> None:
        if self._sshd.returncode is None:
            self.kill()
        super().close()

    def _start_sshd(self) -> subprocess.Popen[str]:
        return start_until_ready([*self.enter, "env", *self._assignments, *STANDIN_SSH, "sshd", self.address])

    def _signal_all(self, number: signal.Signals) -> list[int]:
        pids = self.pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids


class Cluster:
    """An mpirun that is started on one of the hosts, with `environment`, reaches the others."""

    def __init__(self, folder: Path, hosts: list[Host], variables: Mapping[str, str]) -> None:
        self.hosts = hosts
        self.a, self.b = hosts[:2]
        addresses = {name: host.address for host in hosts for name in (host.name, host.address)}
        self.ssh = folder / "standin-bin/ssh"
        self.ssh.parent.mkdir()
        # An ssh to a lost host would otherwise outlive an mpirun that is killed.
        client = ["setpriv", "--pdeathsig", "KILL", *STANDIN_SSH, "ssh", json.dumps(addresses)]
        self.ssh.write_text(f'#!/bin/sh\nexec {shlex.join(client)} "$@"\n')
        self.ssh.chmod(0o755)
        self.environment = {
            "OMPI_MCA_plm_rsh_agent": str(self.ssh),
            "PRTE_MCA_plm_ssh_agent": str(self.ssh),
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader,tcp",
            "OMPI_MCA_oob_tcp_if_include": "wire",
            **variables,
        }


def why_no_cluster() -> str | None:
    if os.geteuid() != 0 or not shutil.which("ip"):
        return "several hosts need root and iproute2"
    if subprocess.run(["unshare", "--net", "--uts", "--mount", "true"], check=False).returncode != 0:
        return "network namespaces cannot be made here"
    return None


@contextlib.contextmanager
def cluster_of(count: int, folder: Path, variables: Mapping[str, str] | None = None) -> Iterator[Cluster]:
    """node-a at 10.0.0.1, node-b at 10.0.0.2, and so on. `variables` are set on all."""
    variables = variables or {}
    with contextlib.ExitStack() as stack:
        switch = stack.enter_context(contextlib.closing(Namespaces("switch")))
        switch.ip("link add name bridge up type bridge")
        hosts = [
            stack.enter_context(contextlib.closing(Host(f"node-{letter}", f"10.0.0.{number}", switch, variables)))
            for number, letter in enumerate(string.ascii_lowercase[:count], start=1)
        ]
        yield Cluster(folder, hosts, variables)
