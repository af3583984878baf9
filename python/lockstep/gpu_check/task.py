"""What a running check has: a folder, a deadline, and ways to end other than well."""

import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

POLL_S = 0.02


class CheckFailed(Exception):
    pass


class OutOfTime(Exception):
    """Its text says how far the check had come."""


class NotRun(Exception):
    """This machine cannot make the check, or its stage has stopped."""


@dataclass(frozen=True)
class Task:
    work: Path
    deadline: float  # By time.monotonic.
    log: Callable[[str], None]
    stopped: threading.Event = field(default_factory=threading.Event)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def wait_until(self, condition: Callable[[], object], progress: Callable[[], str]) -> None:
        while not condition():
            if self.stopped.wait(POLL_S):
                raise NotRun("its stage has stopped")
            if time.monotonic() > self.deadline:
                raise OutOfTime(progress())
