"""A child process whose output is kept whole, and that is killed with its descendants when it is closed."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lockstep.gpu_check.task import CheckFailed, Task

Json = dict[str, Any]

# A process that is stuck in the GPU's driver cannot be killed, and must not hold up the report.
KILL_PATIENCE_S = 5


def descendants(pid: int) -> list[int]:
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parents[int(name)] = int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


def signal_each(pids: set[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_with_descendants(pid: int) -> None:
    """All are stopped first, so that none starts a child after the search."""
    stopped: set[int] = set()
    while found := {pid, *descendants(pid)} - stopped:
        signal_each(found, signal.SIGSTOP)
        stopped |= found
    signal_each(stopped, signal.SIGKILL)


class Process:
    """It runs in `folder`. If it trains, its run folder is `run` in there."""

    def __init__(
        self, task: Task, command: Sequence[object], folder: Path | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._words = [str(word) for word in command]
        self._folder = folder or task.new_folder()
        self._log = task.log
        self._closed = False
        with (self._folder / "output.txt").open("w") as output:
            try:
                self._child = subprocess.Popen(
                    self._words,
                    cwd=self._folder,
                    env=os.environ | dict(env or {}),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            except OSError as error:
                raise CheckFailed(f"cannot start {self._words[0]}: {error.strerror}") from None

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def output(self) -> str:
        return self._read("output.txt").strip()

    def events(self, kind: str) -> list[Json]:
        """The lines of metrics.jsonl so far. The last piece may be half written."""
        lines = self._read("run/metrics.jsonl").split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def state(self) -> str:
        name, code = Path(self._words[0]).name, self.exit_code
        if code is None:
            return f"{name} is still running"
        return f"{name} exited with {code}" if code >= 0 else f"{name} was killed ({signal.strsignal(-code)})"

    def story(self) -> str:
        return f"{self.state()}\n{self.output()}".strip()

    def finish(self, task: Task) -> str:
        """Waits for the end, which must be a good one, and returns the output."""
        with contextlib.closing(self):
            task.wait_until(lambda: self.exit_code is not None, self.story)
        if self.exit_code != 0:
            raise CheckFailed(self.story())
        return self.output()

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        state = self.state()
        if self.exit_code is None:
            kill_with_descendants(self._child.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(KILL_PATIENCE_S)
        files = (self._read(name).strip() for name in ("config.json", "output.txt", "run/metrics.jsonl"))
        self._log("\n".join([f"$ {shlex.join(self._words)}", *filter(None, files), f"[{state}]"]))

    def _read(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
