"""Runs stages one after another, and a stage's checks side by side, within a budget of time."""

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from lockstep.gpu_check.report import Finding, Report, Status
from lockstep.gpu_check.task import CheckFailed, NotRun, OutOfTime, Task

# Eight minutes, less the time to end what is still running.
DEFAULT_BUDGET_S = 460

Check = Callable[[Task], Finding | str]


@dataclass(frozen=True)
class Stage:
    """Its times are for the default budget, and grow or shrink with another."""

    title: str
    checks: Mapping[str, Check]
    reserve_s: float  # What earlier stages must leave for it.
    limit_s: float  # The most that it may take, so that a hang leaves time for the rest.
    side_by_side: int = 1
    optional: bool = False  # Running out of time is no fault of lockstep's.
    note: str = ""


def choose(stages: Sequence[Stage], texts: Sequence[str]) -> list[Stage]:
    """Keeps the checks whose names hold one of the texts."""
    chosen = []
    for stage in stages:
        if checks := {name: check for name, check in stage.checks.items() if any(text in name for text in texts)}:
            chosen.append(replace(stage, checks=checks))
    return chosen


def seconds_for(stages: Sequence[Stage], budget_s: float, spent_s: float) -> float:
    """What the first of the stages that are left may take."""
    scale = budget_s / DEFAULT_BUDGET_S
    reserved = scale * sum(stage.reserve_s for stage in stages[1:])
    return max(0, min(scale * stages[0].limit_s, budget_s - spent_s - reserved))


@dataclass(frozen=True)
class Schedule:
    report: Report
    work: Path
    budget_s: float
    keep_going: bool = False

    def run(self, stages: Sequence[Stage]) -> None:
        title = None
        for index, stage in enumerate(stages):
            spent_s = time.monotonic() - self.report.start
            if stage.title != title:
                self.report.say(f"\n== {stage.title} (at {spent_s:.0f} s)\n{stage.note}".rstrip())
                title = stage.title
            self._run_stage(stage, seconds_for(stages[index:], self.budget_s, spent_s))

    def _run_stage(self, stage: Stage, seconds: float) -> None:
        task = Task(self.work, time.monotonic() + seconds, self.report.log)

        def run_check(name: str) -> None:
            start = time.monotonic()
            status, finding = outcome(stage, stage.checks[name], task, seconds)
            self.report.add(name, status, finding, time.monotonic() - start)
            if status is Status.FAILED and not self.keep_going:
                task.stopped.set()

        with ThreadPoolExecutor(stage.side_by_side) as pool:
            try:
                list(pool.map(run_check, stage.checks))
            finally:
                task.stopped.set()  # After an interrupt, this ends the checks and their processes.


def outcome(stage: Stage, check: Check, task: Task, seconds: float) -> tuple[Status, Finding]:
    try:
        if task.stopped.is_set():
            raise NotRun("its stage has stopped")
        if time.monotonic() >= task.deadline:
            raise OutOfTime("it had not started")
        finding = check(task)
        return Status.OK, Finding(finding) if isinstance(finding, str) else finding
    except CheckFailed as failure:
        return Status.FAILED, Finding(str(failure))
    except OutOfTime as progress:
        return Status.CUT if stage.optional else Status.LATE, Finding(f"its {seconds:.0f} s are up, and {progress}")
    except NotRun as reason:
        return Status.NOT_RUN, Finding(str(reason))
    except Exception:
        # Nobody may be there to start the other stages again.
        return Status.FAILED, Finding(f"the check itself broke\n{traceback.format_exc()}")
