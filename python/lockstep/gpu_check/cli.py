"""Checks lockstep on this machine's GPUs, from single kernels to a benchmark beside PyTorch, in under eight minutes."""

import argparse
import contextlib
import math
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from lockstep import native_folder
from lockstep._programs import share_site_packages
from lockstep.gpu_check import stages
from lockstep.gpu_check.benchmark.measure import Benchmark
from lockstep.gpu_check.benchmark.workloads import TINY_WORKLOADS, WORKLOADS
from lockstep.gpu_check.gpu import Gpu, read_gpus
from lockstep.gpu_check.process import Process
from lockstep.gpu_check.report import Report
from lockstep.gpu_check.schedule import DEFAULT_BUDGET_S, Schedule, Stage, choose
from lockstep.gpu_check.task import CheckFailed, OutOfTime, Task

# A fresh machine reads a gigabyte of NVIDIA's libraries from a cold disk.
FIRST_CONTACT_S = 90


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="lockstep-gpu-check", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="write the report and every job's output to this new or empty folder")
    add("--quick", action="store_true", help="leave out compute-sanitizer and the benchmark")
    add("--only", action="append", metavar="TEXT", help="run only the checks whose names hold this text; repeatable")
    add("--keep-going", action="store_true", help="after a fault, still run the other checks of its stage")
    add("--budget", type=float, default=DEFAULT_BUDGET_S, metavar="SECONDS", help="for it all (default: %(default)s)")
    add("--tiny", action="store_true", help="shrink the large models, to try the check itself; no figure means much")
    add("--build", type=Path, default=native_folder(), metavar="DIR", help="lockstep's programs (default: %(default)s)")
    options = parser.parse_args(arguments)
    if not 0 < options.budget < math.inf:
        parser.error("--budget must be a positive number of seconds")
    if options.out:
        try:
            options.out.mkdir(parents=True, exist_ok=True)
            if any(options.out.iterdir()):
                parser.error(f"--out {options.out} is not empty. Name a new folder.")
        except OSError as error:
            parser.error(f"--out {options.out}: {error.strerror}")
    return options


def find_gpus(build: Path, task: Task, report: Report) -> list[Gpu]:
    for name in "lockstep", "liblockstep_cuda.so", "cuda_op_check":
        if not (build / name).exists():
            raise CheckFailed(f"{build / name} is not built\n  Run: CMAKE_ARGS=-DLOCKSTEP_CUDA=ON scripts/build")
    listing = Process(task, [build / "cuda_op_check", "gpus"])
    with contextlib.suppress(CheckFailed, OutOfTime):
        listing.finish(task)
    gpus = read_gpus(listing.output())
    if listing.exit_code != 0 or not gpus:
        why = listing.output().removeprefix("error: ") or f"{listing.state()}; it had {FIRST_CONTACT_S} s"
        raise CheckFailed(f"there is no GPU to check: {why}")
    report.say(Process(task, [build / "lockstep", "--version"]).finish(task))
    report.say("\n".join(gpu.description for gpu in gpus))
    return gpus


def chosen_stages(options: argparse.Namespace, gpus: int, benchmark: Benchmark) -> list[Stage]:
    chosen = [*stages.correctness(benchmark.build, gpus), *stages.large_models(benchmark)]
    if not options.quick:
        # The sanitizer uses all the time that it is given, so it gets what is left.
        chosen += [*stages.timings(benchmark), stages.sanitizer(benchmark.build)]
    for text in options.only or []:
        if not choose(chosen, [text]):
            raise CheckFailed(f"no check has {text!r} in its name")
    return choose(chosen, options.only or [""])


def check(options: argparse.Namespace, report: Report, work: Path) -> None:
    build = options.build.resolve()
    setting_up = Task(work, time.monotonic() + FIRST_CONTACT_S, report.log)
    gpus = find_gpus(build, setting_up, report)
    with contextlib.closing(Benchmark(build, TINY_WORKLOADS if options.tiny else WORKLOADS, gpus[0])) as benchmark:
        chosen = chosen_stages(options, len(gpus), benchmark)
        if options.quick:
            report.say("--quick leaves out compute-sanitizer and the benchmark.")
        # cuDNN takes tens of seconds over ResNet-50's plans, on one core, so it does that beside the first stages.
        if choose(chosen, ["resnet50 has", "resnet50 in", "resnet50, lockstep"]):
            benchmark.start_lockstep("resnet50", setting_up)
        Schedule(report, work, options.budget, options.keep_going).run(chosen)
        if table := benchmark.table():
            report.say(f"\n{table}")


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    share_site_packages()
    report = Report(options.out)
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is signal.SIG_DFL:  # nohup ignores SIGHUP.
            signal.signal(number, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as work:
            check(options, report, Path(work))
    except (CheckFailed, OutOfTime, OSError) as failure:
        report.abandon(f"error: {failure}")
        sys.exit(1)
    except KeyboardInterrupt:
        report.abandon("error: the check was interrupted")
        sys.exit(130)
    if not report.conclude():
        sys.exit(1)
