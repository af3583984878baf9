"""Starts the large models, checks lockstep's kernels for them, and times each side with the GPU to itself."""

import contextlib
import importlib.util
import json
import math
import os
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from lockstep.gpu_check.benchmark.figures import Row, markdown
from lockstep.gpu_check.benchmark.files import write_samples
from lockstep.gpu_check.benchmark.job import Job
from lockstep.gpu_check.benchmark.workloads import Workload
from lockstep.gpu_check.gpu import Gpu
from lockstep.gpu_check.process import Json, Process
from lockstep.gpu_check.report import Finding
from lockstep.gpu_check.task import CheckFailed, NotRun, Task

# The guards do all their work, but change no step: a skipped one is cheaper.
GUARDS = {"nonfinite": {"action": "stop"}, "spike": {"action": "warn"}, "stall": {"action": "warn"}}
MEMORY_PATIENCE_S = 2


def compare_steps(rounded: Json, wide: Json, tolerances: Mapping[str, float]) -> str:
    figures = ", ".join(f"{key} {rounded[key]:.5g} against {wide[key]:.5g}" for key in tolerances)
    if not all(math.isclose(rounded[key], wide[key], rel_tol=share) for key, share in tolerances.items()):
        raise CheckFailed(f"step {rounded['step']} differs between bf16 and tf32: {figures}")
    return figures


def peer_command() -> list[str]:
    """PyTorch may be in another environment than this package, whose own packages must then come first."""
    python = os.environ.get("LOCKSTEP_PYTHON") or (sys.executable if importlib.util.find_spec("torch") else "python3")
    home = str(Path(__file__).resolve().parents[3])
    start = f"import sys; sys.path.append({home!r}); from lockstep.gpu_check.peer.train import main; main()"
    return [os.path.abspath(shutil.which(python) or python), "-u", "-c", start]


class Benchmark:
    """Without a GPU it runs on the CPU in fp32, which only tries the benchmark itself."""

    def __init__(self, build: Path, workloads: Mapping[str, Workload], gpu: Gpu | None) -> None:
        self.build = build
        self.workloads = workloads
        self._gpu = gpu
        self._configs: dict[str, Json] = {}
        self._flops: dict[str, float] = {}
        self._jobs: dict[str, Job] = {}  # lockstep's, which go on from the check of their kernels to be timed.
        self._rows: dict[tuple[str, str], Row] = {}

    def describe(self) -> str:
        if self._gpu is None:
            return "One rank on the CPU, in fp32."
        peak = self._gpu.peak_tflops()
        known = f"whose dense peak is {peak:g} TFLOP/s" if peak else "whose peak is not in lockstep's table of cards"
        return f"One rank in bf16 on {self._gpu.name}, {known}."

    def config(self, name: str, task: Task) -> Json:
        """Both sides read this, and take the same batches from the same files."""
        if name not in self._configs:
            workload = self.workloads[name]
            source = write_samples(task.new_folder(), workload.data)
            self._configs[name] = workload.config | {
                "device": "cuda" if self._gpu else "cpu",
                "precision": "bf16" if self._gpu else "fp32",
                "data": workload.config.get("data", {}) | {"train": source, "shuffle": False},
                "train": workload.config["train"] | {"steps": 10**6},
                "guards": GUARDS,
                "distributed": {"timeout_s": 10**6},  # The stage has a deadline of its own.
                "checkpoint": {"every": 0, "every_s": 0},
            }
        return self._configs[name]

    def start_lockstep(self, name: str, task: Task) -> Job:
        if name not in self._jobs:
            self._jobs[name] = Job(task, [self.build / "lockstep", "train"], self.config(name, task))
            self._jobs[name].pause_when_ready()
        return self._jobs[name]

    def fast_kernels(self, name: str, task: Task) -> str:
        job = self.start_lockstep(name, task)
        job.wait_until(task, lambda: job.process.events("start"))
        start = job.process.events("start")[0]
        if slow_paths := start["slow_paths"]:
            lines = (f"{path['op']}: {path['reason']}\n  in {', '.join(path['layers'])}" for path in slow_paths)
            raise CheckFailed("\n".join(["these ops miss their fast kernels", *lines]))
        first = job.first_step(task)
        return f"no slow path; {start['parameters']:,} parameters, and a first loss of {first['loss']:.3f}"

    def against_tf32(self, name: str, task: Task) -> str:
        """The kernels' test is too small for the engines that these shapes get. In tf32, others do the same work."""
        config = self.config(name, task) | {"precision": "tf32"}
        if self.workloads[name].unit == "tokens":
            # It needs twice the memory. Without batch norm, the size of a pass changes no result.
            config["train"] = config["train"] | {"micro_batch": max(1, config["train"]["micro_batch"] // 4)}
        rounded = self.start_lockstep(name, task)
        wide = Job(task, [self.build / "lockstep", "train"], config)
        with contextlib.closing(wide.process):
            return compare_steps(rounded.first_step(task), wide.first_step(task), self.workloads[name].bf16_tolerances)

    def time_lockstep(self, name: str, task: Task) -> Finding:
        return self._time(name, "lockstep", self.start_lockstep(name, task), task)

    def time_pytorch(self, name: str, compiled: bool, task: Task) -> Finding:
        self.close()
        mode = self.workloads[name].compile_mode if compiled else "eager"
        try:
            job = Job(task, [*peer_command(), mode], self.config(name, task))
            return self._time(name, "torch.compile" if compiled else "PyTorch eager", job, task)
        except CheckFailed as failure:
            if "No module named 'torch'" in str(failure):
                raise NotRun(f"{peer_command()[0]} has no PyTorch. LOCKSTEP_PYTHON can name one that has.") from None
            raise NotRun(f"PyTorch failed, which is no fault of lockstep's\n{failure}") from None

    def table(self) -> str:
        return markdown(self._rows) if self._rows else ""

    def close(self) -> None:
        for job in self._jobs.values():
            job.process.close()

    def _time(self, name: str, side: str, job: Job, task: Task) -> Finding:
        try:
            for other in self._jobs.values():
                if other is not job:
                    other.pause()
            flops = self._flops_in_a_step(name, task)
            step_ms = job.take_turn(task)
            memory_mib = self._memory_freed_by_ending(job)
        finally:
            job.process.close()
        start, lap = job.process.events("start")[0], job.common_lap()
        remark = f" ({start['about']})" if "about" in start else " (on slow paths)" if start.get("slow_paths") else ""
        peak = self._gpu.peak_tflops() if self._gpu else None
        row = Row(self.workloads[name], step_ms, flops, peak, memory_mib, lap["step"], lap["loss"], remark)
        self._rows[name, side] = row
        return row.finding()

    def _flops_in_a_step(self, name: str, task: Task) -> float:
        """By lockstep's count, for every side. It plans one sample, for which any host has the memory."""
        if name not in self._flops:
            config, folder = self.config(name, task), task.new_folder()
            one_sample = {"device": "cpu", "precision": "fp32", "train": {"global_batch": 1, "steps": 1}}
            (folder / "config.json").write_text(json.dumps(config | one_sample))
            output = Process(task, [self.build / "lockstep", "plan", "config.json", "--json"], folder).finish(task)
            # A warning may stand before or after the object.
            plan, _ = json.JSONDecoder().raw_decode(output, ("\n" + output).index("\n{"))
            self._flops[name] = plan["flops_per_step"] * config["train"]["global_batch"]
        return self._flops[name]

    def _memory_freed_by_ending(self, job: Job) -> int | None:
        """That is the same measure for both sides: tensors, workspaces, what an allocator keeps, and the context."""
        if self._gpu is None or (before := self._gpu.used_mib()) is None:
            return None
        job.process.close()
        # The driver may still be freeing it.
        deadline, last = time.monotonic() + MEMORY_PATIENCE_S, before
        while (after := self._gpu.used_mib()) is not None and time.monotonic() < deadline:
            if after == last < before:
                break
            last = after
            time.sleep(0.1)
        return before - after if after is not None and after < before else None
