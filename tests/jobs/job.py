"""A started command, with every process that descends from it."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
import uuid
from pathlib import Path

# Descendants inherit this variable, so it finds them even when they are orphaned or start a session of their own.
MARK = "LOCKSTEP_TEST_JOB"


def wait_until(condition, what, timeout=120):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return value


def environment_of(pid):
    """Empty for a process that has ended, or that belongs to another user."""
    try:
        entries = Path(f"/proc/{pid}/environ").read_bytes().decode(errors="replace").split("\0")
    except OSError:
        return {}
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


class Job:
    def __init__(self, command, folder, environment, logs):
        self._command = [str(word) for word in command]
        self._mark = uuid.uuid4().hex
        self._stdout, self._stderr = logs.with_suffix(".out"), logs.with_suffix(".err")
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                self._command,
                cwd=folder,
                env=os.environ | {key: str(value) for key, value in environment.items()} | {MARK: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def exit_code(self):
        """None while the command runs."""
        return self.process.poll()

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def errors(self):
        """The first line of each error that was printed."""
        return [line for line in self.stderr.splitlines() if line.startswith("error:")]

    def pids(self):
        """The job's live processes."""
        return list(self._environments())

    def rank_pids(self):
        """The ranks that are alive now, as {rank: pid}."""
        found = self._environments().items()
        return {int(env["OMPI_COMM_WORLD_RANK"]): pid for pid, env in found if "OMPI_COMM_WORLD_RANK" in env}

    def wait_until(self, condition, what, timeout=120):
        """Like the free function, but fails as soon as the command ends without the condition being true."""

        def check():
            ended = self.exit_code is not None
            value = condition()
            assert value or not ended, f"ended before {what}:\n{self}"
            return value

        return wait_until(check, what, timeout)

    def finish(self, exit_code=0, timeout=120):
        """Waits for the end. Checks the exit code (None accepts any), and that no process is left."""
        wait_until(lambda: self.exit_code is not None, "the job to end", timeout)
        assert exit_code in (None, self.exit_code), f"expected exit code {exit_code}:\n{self}"
        # A process that was sent SIGKILL takes a moment to go.
        wait_until(lambda: not self.pids(), "the processes that the job left behind to end", timeout=10)
        return self

    def kill(self):
        """Ends all of the job's processes by SIGKILL, and no others."""
        self.process.kill()
        self.process.wait()
        while pids := self.pids():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)

    def _environments(self):
        everyone = ((int(name), environment_of(name)) for name in os.listdir("/proc") if name.isdigit())
        return {pid: env for pid, env in everyone if env.get(MARK) == self._mark}

    def __str__(self):
        return f"$ {shlex.join(self._command)}\n{self.stdout[-4000:]}{self.stderr[-4000:]}[exit code {self.exit_code}]"
