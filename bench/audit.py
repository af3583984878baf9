"""What an audit costs. Two runs differ by far more than that, so it is timed against the steps around it in one run."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bench import tables
from bench.job import JobError
from bench.race import NEVER, Race
from bench.workloads import changed

DEFAULT_EVERY = 500
EVERY = 6


def audit_in_steps(step_ms: Mapping[int, float], every: int) -> list[float]:
    """How many steps' time each audit took. Its time is logged with the next step, and may slow the one after that."""
    costs = []
    for audited in range(every, max(step_ms) - every + 1, every):
        usual = statistics.median(step_ms[audited + offset] for offset in (-2, -1, 0, 3, 4, 5))
        costs.append((step_ms[audited + 1] + step_ms[audited + 2]) / usual - 2)
    return costs


def time_steps(race: Race, audits: int) -> dict[int, float]:
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        run_dir, path = Path(folder, "run"), Path(folder, "run.json")
        config = changed(
            race.config,
            train={"steps": (audits + 1) * EVERY, "log_every": 1},
            checkpoint={"every": NEVER, "every_s": 0},
            distributed={"audit_every": EVERY},
        )
        path.write_text(json.dumps(config | {"device": race.device, "run_dir": str(run_dir)}))
        command = ["scripts/lockstep-run", "--host=localhost", f"--nproc-per-node={race.ranks}", "train", str(path)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise JobError(done.stderr)
        events = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
        return {event["step"]: event["step_ms"] for event in events if event["event"] == "step"}


def measure_audits(races: dict[str, Race]) -> None:
    rows = []
    for workload, race in races.items():
        print(f"Timing audits on {workload}", file=sys.stderr)
        costs = audit_in_steps(time_steps(race, audits=race.turns), EVERY)
        rows.append(
            {
                "workload": workload,
                "an audit, in steps": tables.median_and_quartiles(costs),
                f"one in {DEFAULT_EVERY} steps": f"{statistics.median(costs) / DEFAULT_EVERY:+.2%}",
            }
        )
    print(f"\nThe time of an audit (median and quartiles).\n\n{tables.markdown(rows)}")
