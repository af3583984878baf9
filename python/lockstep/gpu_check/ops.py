"""Every kernel against the reference back end, by cuda_op_check: as it is, and under compute-sanitizer."""

import contextlib
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lockstep.gpu_check.process import Process
from lockstep.gpu_check.task import CheckFailed, NotRun, Task

CASE = re.compile(r"^case \d+ of (\d+): .*\n?", re.MULTILINE)
# compute-sanitizer's exit code comes only at the end, which it seldom reaches in its time.
SANITIZER_FAULT = re.compile(r"^=+ (Invalid |Error: (Race|Potential)|Barrier error)", re.MULTILINE | re.IGNORECASE)


def first_fault(process: Process) -> str:
    """All that it printed, less the names of the cases that came before the fault."""
    output = process.output()
    fault = SANITIZER_FAULT.search(output)
    passed = len(CASE.findall(output[: fault.start()] if fault else output)) - 1
    return f"{process.state()}\n{CASE.sub('', output, count=passed) if passed > 0 else output}"


def progress(processes: Sequence[Process]) -> str:
    passed, total, under_way = 0, "the", []
    for process in processes:
        cases = list(CASE.finditer(process.output()))
        passed += len(cases)
        if cases:
            total = cases[0][1]
            if process.exit_code is None:
                passed -= 1
                under_way.append(f"under way: {cases[-1][0].strip()}")
    return "\n".join([f"{passed} of {total} cases have passed", *under_way])


@dataclass(frozen=True)
class Ops:
    build: Path
    cores: int

    def against_reference(self, precision: str, task: Task) -> str:
        # Most of the time goes to cuDNN's compiler, on one core a process.
        return self._run(task, [], precision, shares=min(4, max(1, self.cores // 4)))

    def under_sanitizer(self, tool: str, precision: str, task: Task) -> str:
        sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if not sanitizer:
            raise NotRun("compute-sanitizer is not on the PATH")
        # NVIDIA's libraries probe with calls that fail, and their kernels synchronise in ways that look like races.
        scope = ["--report-api-errors", "no"] + ([] if tool == "memcheck" else ["--kernel-name", "kns=lockstep"])
        prefix = [sanitizer, "--tool", tool, *scope, "--print-limit", 3, "--error-exitcode", 1]
        try:
            return self._run(task, prefix, precision, shares=min(2, max(1, self.cores // 6)))
        except CheckFailed as failure:
            text = str(failure)
            if "Device not supported" in text or not (CASE.search(text) or SANITIZER_FAULT.search(text)):
                raise NotRun(f"compute-sanitizer does not work here: {text}") from None
            raise

    def _run(self, task: Task, prefix: Sequence[object], precision: str, shares: int) -> str:
        with contextlib.ExitStack() as stack:
            command = [*prefix, self.build / "cuda_op_check", precision]
            processes = [
                stack.enter_context(contextlib.closing(Process(task, [*command, f"{share}/{shares}"])))
                for share in range(1, shares + 1)
            ]

            def at_fault(process: Process) -> bool:
                return bool(process.exit_code or SANITIZER_FAULT.search(process.output()))

            task.wait_until(
                lambda: any(map(at_fault, processes)) or all(process.exit_code == 0 for process in processes),
                lambda: progress(processes),
            )
            if faulty := next(filter(at_fault, processes), None):
                task.stopped.wait(0.5 if faulty.exit_code is None else 0)  # The sanitizer may be in mid-report.
                raise CheckFailed(first_fault(faulty))
            return progress(processes)
