"""lockstep beside PyTorch DDP, and beside the core's limit."""

import importlib.metadata
import importlib.util
import os
import platform
import re
import statistics
import subprocess
import sys
from pathlib import Path

from bench import tables, workloads
from bench.race import Entrant, Race, Result, plain_environment


def peers(device: str) -> list[Entrant]:
    if importlib.util.find_spec("torch") is None:
        print(f"{sys.executable} has no PyTorch, so lockstep is timed alone.\n")
        return []
    graphs = [Entrant("PyTorch with CUDA graphs", "reduce-overhead", may_fail=True)] if device == "cuda" else []
    return [Entrant("PyTorch eager", "eager"), Entrant("PyTorch compiled", "default", may_fail=True), *graphs]


def describe_setting(race: Race, with_pytorch: bool) -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    machine = f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"
    peer = f", beside PyTorch {importlib.metadata.version('torch')}" if with_pytorch else ""
    return f"On {machine}: {race.ranks} ranks, device {race.device}, {race.config['precision']}{peer}."


def sgemm_rate() -> float:
    """One core's, in FLOP/s. It runs in a process of its own, so that this one stays small."""
    environment = plain_environment() | {"OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output([sys.executable, "-m", "bench.sgemm"], env=environment))


def share_of_limit(race: Race, ours: Result, rate: float) -> dict[str, str]:
    flops_per_core = workloads.plan(race.config)["flops_per_step"] / race.ranks / race.config["train"]["threads"]
    share = flops_per_core / (statistics.median(ours.step_ms) / 1000) / rate
    return {"share of the sgemm rate": f"{share:.0%} of {rate / 1e9:.0f} GFLOP/s"}


def compare_with_pytorch(races: dict[str, Race]) -> None:
    first = next(iter(races.values()))
    entrants = [Entrant("lockstep"), *peers(first.device)]
    print(describe_setting(first, with_pytorch=len(entrants) > 1))
    print("\nTime per step: median (quartiles).\n", flush=True)
    memory: list[dict[str, str]] = []
    for workload, race in races.items():
        results = race.run(entrants)
        speed = {"workload": workload} | tables.speed_row([entrant.name for entrant in entrants], results)
        if race.device == "cpu" and len(entrants) > 1:
            speed |= share_of_limit(race, results["lockstep"], sgemm_rate())
        table = tables.markdown([speed])
        print(table.splitlines()[-1] if memory else table, flush=True)
        memory.append({"workload": workload} | tables.memory_row(results))
    print(f"\nPeak resident host memory per rank.\n\n{tables.markdown(memory)}", flush=True)
