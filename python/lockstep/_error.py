from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lockstep._run import Run

BAD_INPUT = 2
PREEMPTED = 75


class Error(Exception):
    """What lockstep refused, or why a run failed. `exit_code` is the command line's.

    `run` is the run that it ended, if that got as far as its first step.
    """

    def __init__(self, message: str, exit_code: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.message = message
        self.exit_code = exit_code
        self.run: Run | None = None


class Interrupted(Error, KeyboardInterrupt):
    """Ctrl-C ended a command. With an `exit_code` of 75, its progress is saved."""
