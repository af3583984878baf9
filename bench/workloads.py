"""The configs that are timed, and what `lockstep plan` says of them."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.job import EXECUTABLE, JobError

Config = Mapping[str, Any]

WORKLOADS = {path.stem: path for path in sorted(Path(__file__).parents[1].joinpath("configs/bench").glob("*.json"))}


def load(name: str) -> dict[str, Any]:
    return dict(json.loads(WORKLOADS[name].read_text()))


def changed(config: Config, **sections: Config) -> dict[str, Any]:
    return {**config, **{name: {**config.get(name, {}), **options} for name, options in sections.items()}}


def plan(config: Config, *flags: str) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({**config, "device": "cpu", "precision": "fp32"}, file)
        file.flush()
        command = [EXECUTABLE, "plan", file.name, "--json", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise JobError(done.stderr)
    return dict(json.loads(done.stdout))


def steps_in_a_turn(config: Config, device: str) -> int:
    """A turn should last some tenths of a second."""
    if device == "cuda":
        return 500
    return max(1, min(25, round(1e11 / float(plan(config)["flops_per_step"]))))
