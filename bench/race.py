"""Runs several jobs on one workload in alternating turns, so that a machine whose speed drifts slows them alike."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lockstep.gpu_check.benchmark.files import write_samples

from bench.job import EXECUTABLE, Job, JobError

NEVER = 10**9
PYTHON_PATH = os.pathsep.join(filter(None, [str(Path(__file__).parents[1] / "python"), os.environ.get("PYTHONPATH")]))

PYTORCH_ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    # Keeps freed tensors in the heap, which spares PyTorch the page faults of getting them back at each step.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # No pool of compiler processes, which would be taken for ranks.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


def plain_environment() -> dict[str, str]:
    """Without what pins OpenBLAS to old kernels, which would slow a PyTorch that uses it."""
    return {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}


@dataclass(frozen=True)
class Entrant:
    name: str
    pytorch_mode: str | None = None  # None is lockstep.
    changes: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # To the config, by section.
    may_fail: bool = False
    ranks: int | None = None  # For lockstep, in place of the race's.
    environment: Mapping[str, str] = field(default_factory=dict)
    has_neighbour: bool = False  # An unrelated copy runs in its turns, which shows what sharing the machine costs.


@dataclass(frozen=True)
class Result:
    step_ms: list[float]  # The mean of each turn.
    peak_bytes: int
    neighbour_steps: int = 0


@dataclass(frozen=True)
class Race:
    config: Mapping[str, Any]
    device: str
    ranks: int
    turns: int
    turn_steps: int
    from_files: bool = False  # Both sides read the same files, since a GPU outruns lockstep's generator of samples.

    def run(self, entrants: Sequence[Entrant]) -> dict[str, Result]:
        if self.from_files:
            with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
                data: dict[str, Any] = {
                    "train": write_samples(Path(folder), self.config["data"]["train"]),
                    "shuffle": False,
                }
                if data["train"]["format"] == "npy":
                    data["normalize"] = {"mean": [0.5], "std": [0.29]}
                return replace(self, config={**self.config, "data": data}, from_files=False).run(entrants)
        if self.device == "cpu":
            return self._interleave(entrants)
        # A paused job can leave an all-reduce spinning on a GPU, so there they run one after another.
        return {name: result for entrant in entrants for name, result in self._interleave([entrant]).items()}

    def _interleave(self, entrants: Sequence[Entrant]) -> dict[str, Result]:
        with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder, contextlib.ExitStack() as stack:
            jobs = {}
            for entrant in entrants:
                job = stack.enter_context(contextlib.closing(self._start(entrant, Path(folder))))
                try:
                    job.warm_up(self.turn_steps)
                    jobs[entrant.name] = job
                except JobError as error:
                    if not entrant.may_fail:
                        raise
                    job.close()
                    print(f"Left out: {error}", file=sys.stderr)

            neighbours = {}
            for entrant in filter(lambda entrant: entrant.has_neighbour, entrants):
                copy = replace(entrant, name=f"{entrant.name}-neighbour", changes={"train": {"steps": NEVER}})
                neighbours[entrant.name] = stack.enter_context(contextlib.closing(self._start(copy, Path(folder))))
                neighbours[entrant.name].warm_up(self.turn_steps)

            step_ms: dict[str, list[float]] = {name: [] for name in jobs}
            for turn in range(self.turns):
                for name in reversed(jobs) if turn % 2 else jobs:
                    with neighbours[name].running() if name in neighbours else contextlib.nullcontext():
                        seconds = jobs[name].take_turn((turn + 2) * self.turn_steps)
                    step_ms[name].append(1000 * seconds / self.turn_steps)
            beside = {name: neighbour.logged_step() for name, neighbour in neighbours.items()}
            return {name: Result(step_ms[name], job.finish(), beside.get(name, 0)) for name, job in jobs.items()}

    def _start(self, entrant: Entrant, folder: Path) -> Job:
        run_dir = folder / entrant.name
        config = {**self.config, "device": self.device, "run_dir": str(run_dir)}
        # One turn is for warming up, and one more keeps the final save out of the last that is timed.
        length = {"steps": (self.turns + 2) * self.turn_steps, "log_every": self.turn_steps}
        for section, options in [("train", length), ("checkpoint", {"every": NEVER}), *entrant.changes.items()]:
            config[section] = {**config.get(section, {}), **options}
        path = run_dir.with_suffix(".json")
        path.write_text(json.dumps(config))

        environment = plain_environment()
        if entrant.pytorch_mode is None:
            ranks = entrant.ranks or self.ranks
            # A machine with one GPU may have no MPI.
            alone = self.device == "cuda" and ranks == 1
            launch = (
                [EXECUTABLE] if alone else ["scripts/lockstep-run", "--host=localhost", f"--nproc-per-node={ranks}"]
            )
            return Job([[*launch, "train", str(path)]], environment | dict(entrant.environment), run_dir)
        peer = [sys.executable, "-m", "bench.ddp", str(path), f"--ranks={self.ranks}", f"--mode={entrant.pytorch_mode}"]
        commands = [[*peer, f"--rank={rank}"] for rank in range(self.ranks)]
        return Job(commands, environment | PYTORCH_ENVIRONMENT | {"PYTHONPATH": PYTHON_PATH}, run_dir)
