"""All-reduce time by size, on one host and between two; and `lockstep plan`'s estimate beside a run on those two."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import tables, workloads
from bench.hosts import cluster_of, why_no_cluster
from bench.job import JobError
from bench.workloads import Config, changed

TURNS = 8


@dataclass(frozen=True)
class Launcher:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)

    def run(self, *arguments: str) -> str:
        command, environment = [*self.command, *arguments], {**os.environ, **self.environment}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise JobError(done.stderr)
        return done.stdout

    def checkup(self) -> dict[str, Any]:
        return dict(json.loads(self.run("doctor", "--json")))

    def step_ms(self, config: Config, folder: Path) -> float:
        turn_steps = workloads.steps_in_a_turn(config, "cpu")
        length = {"steps": (TURNS + 1) * turn_steps, "log_every": turn_steps}
        path, run_dir = folder / "timed.json", Path(tempfile.mkdtemp(dir=folder))
        path.write_text(json.dumps({**changed(config, train=length), "device": "cpu", "run_dir": str(run_dir)}))
        self.run("train", str(path))
        events = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
        return float(statistics.median([event["step_ms"] for event in events if event["event"] == "step"][-TURNS:]))


def size_rows(checkups: Mapping[str, Mapping[str, Any]]) -> list[dict[str, str]]:
    rows: dict[int, dict[str, str]] = {}
    for name, checkup in checkups.items():
        link = checkup["link"]
        for timing in checkup["all_reduce"]:
            fitted = 2e-3 * link["latency_us"] + 8e-6 * timing["bytes"] / link["gbps"]
            row = rows.setdefault(timing["bytes"], {"KiB": f"{timing['bytes'] // 1024:,}"})
            row |= {f"{name}, ms": f"{timing['ms']:.3g}", f"{name}, fitted": f"{fitted:.3g}"}
    return list(rows.values())


def estimate_row(config: Config, link: Mapping[str, float], spread: Launcher, folder: Path) -> dict[str, str]:
    alone_ms = Launcher(["scripts/lockstep-run", "--host=localhost"]).step_ms(config, folder)
    flags = f"--link-gbps={link['gbps']}", f"--latency-us={link['latency_us']}", f"--step-ms={alone_ms}"
    estimate_ms = workloads.plan(config, "--ranks=2", *flags)["estimate"]["step_ms"]
    measured_ms = spread.step_ms(config, folder)
    return {
        "one rank, ms": f"{alone_ms:.1f}",
        "two hosts, estimated": f"{estimate_ms:.1f}",
        "two hosts, measured": f"{measured_ms:.1f}",
        "error": f"{estimate_ms / measured_ms - 1:+.0%}",
    }


def measure_links(names: Sequence[str]) -> None:
    print("Timing all-reduces", file=sys.stderr)
    checkups = {"one host": Launcher(["scripts/lockstep-run", "--host=localhost", "--nproc-per-node=2"]).checkup()}
    estimates = []
    if obstacle := why_no_cluster():
        print(f"\nSKIPPED the all-reduce between hosts: {obstacle}.")
    else:
        with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder, cluster_of(2, Path(folder)) as cluster:
            flags = "--nnodes=2", "--nproc-per-node=1", "--host=node-a,node-b", "--interface=wire"
            spread = Launcher([*cluster.a.enter, "scripts/lockstep-run", *flags], cluster.environment)
            checkups["two hosts"] = spread.checkup()
            for name in names:
                row = estimate_row(workloads.load(name), checkups["two hosts"]["link"], spread, Path(folder))
                estimates.append({"workload": name} | row)

    print(f"\nAn all-reduce between two ranks.\n\n{tables.markdown(size_rows(checkups))}\n")
    for name, checkup in checkups.items():
        print(f"The fit for {name}: {checkup['link']['gbps']:.3g} Gbit/s, {checkup['link']['latency_us']:.3g} µs.")
    if estimates:
        print(f"\nA step, as `lockstep plan` estimates it from that fit.\n\n{tables.markdown(estimates)}")
