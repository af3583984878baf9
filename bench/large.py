"""GPT-2 124M and ResNet-50 on one GPU: the benchmark of lockstep-gpu-check, with time to spare."""

import contextlib
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lockstep import gpu_check
from lockstep.gpu_check.benchmark.measure import Benchmark
from lockstep.gpu_check.benchmark.workloads import TINY_WORKLOADS, WORKLOADS
from lockstep.gpu_check.report import Report
from lockstep.gpu_check.schedule import Schedule, choose
from lockstep.gpu_check.stages import timings

from bench.job import EXECUTABLE

BUDGET_S = 1800


def time_large_models(names: Sequence[str], device: str, tiny: bool) -> None:
    build, checks = Path(EXECUTABLE).parent, [f"benchmark of {name}" for name in names]
    if device == "cuda":
        flags = [f"--build={build}", f"--budget={BUDGET_S}", *(["--tiny"] if tiny else [])]
        gpu_check.main([*flags, *(f"--only={check}" for check in checks)])
        return
    report, benchmark = Report(), Benchmark(build, TINY_WORKLOADS if tiny else WORKLOADS, gpu=None)
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as work, contextlib.closing(benchmark):
        Schedule(report, Path(work), BUDGET_S).run(choose(timings(benchmark), checks))
    report.say(f"\n{benchmark.table()}")
    if not report.conclude():
        sys.exit(1)
