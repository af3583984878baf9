"""The checks in their order, and the time that each stage gets. docs/gpu-check.md has the same table."""

import os
from functools import partial
from pathlib import Path

from lockstep.gpu_check.benchmark.measure import Benchmark
from lockstep.gpu_check.ops import Ops
from lockstep.gpu_check.schedule import Check, Stage
from lockstep.gpu_check.small_models import MODELS
from lockstep.gpu_check.training import TOLERANCES, Training

ONE_GPU = """\
With one GPU, every gradient is erased and then restored by NCCL's send to its own rank, inside the captured step.
That checks NCCL's start, launch, capture, replay and shutdown. It cannot show a sum over ranks, NCCL's all-reduce
kernels, a link between GPUs, or ranks waiting for each other: those need two GPUs."""


def cores() -> int:
    return len(os.sched_getaffinity(0))


def correctness(build: Path, gpus: int) -> list[Stage]:
    ops, training = Ops(build, cores()), Training(build, gpus)
    kernels = {f"ops in {precision}": partial(ops.against_reference, precision) for precision in TOLERANCES}
    models: dict[str, Check] = {
        f"{model} against the CPU, {precision}": partial(training.one_gpu, model, precision)
        for precision in TOLERANCES
        for model in MODELS
    }
    models |= {
        f"{model} with CUDA graphs against without": partial(training.graphs, model)
        for model in ("resnet", "gpt2", "llama with LoRA")
    }
    ranks = f"{gpus} ranks" if gpus > 1 else "one rank"
    nccl: dict[str, Check] = {
        f"NCCL on {ranks} against the CPU, {gradients} gradients": partial(training.nccl, gradients)
        for gradients in ("fp32", "bf16")
    }
    nccl[f"NCCL on {ranks} against no NCCL, reproducible"] = training.reproducible
    return [
        Stage("Kernels", kernels, reserve_s=50, limit_s=150, side_by_side=min(3, cores())),
        Stage("Small models", models, reserve_s=30, limit_s=70, side_by_side=min(12, cores())),
        # Jobs that share several GPUs would spin in NCCL's kernels through each other's turns.
        Stage("NCCL", nccl, reserve_s=20, limit_s=90)
        if gpus > 1
        else Stage("NCCL", nccl, reserve_s=20, limit_s=45, side_by_side=min(3, cores()), note=ONE_GPU),
    ]


def large_models(benchmark: Benchmark) -> list[Stage]:
    names = benchmark.workloads
    # A stage each, since one's slow path says nothing of the other's.
    fast = [{f"{name} has its fast kernels": partial(benchmark.fast_kernels, name)} for name in names]
    right = {f"{name} in bf16 against tf32": partial(benchmark.against_tf32, name) for name in names}
    return [
        *(Stage("Large models", checks, reserve_s=15, limit_s=150) for checks in fast),
        Stage("Large models", right, reserve_s=35, limit_s=70, side_by_side=len(right)),
    ]


def sanitizer(build: Path) -> Stage:
    checks = {
        f"{tool} in {precision}": partial(Ops(build, cores()).under_sanitizer, tool, precision)
        for tool in ("memcheck", "racecheck", "synccheck")
        for precision in ("bf16", "fp32")
    }
    return Stage("compute-sanitizer", checks, reserve_s=0, limit_s=40, side_by_side=min(6, cores()), optional=True)


def timings(benchmark: Benchmark) -> list[Stage]:
    """lockstep comes first, to free its memory. torch.compile comes last, since its time is the least certain."""

    def stage(name: str, side: str, check: Check, reserve_s: float, limit_s: float) -> Stage:
        checks = {f"benchmark of {name}, {side}": check}
        return Stage("Benchmark", checks, reserve_s, limit_s, optional=side != "lockstep", note=benchmark.describe())

    names = benchmark.workloads
    return [
        *(stage(name, "lockstep", partial(benchmark.time_lockstep, name), 20, 150) for name in names),
        *(stage(name, "PyTorch eager", partial(benchmark.time_pytorch, name, False), 20, 70) for name in names),
        *(stage(name, "torch.compile", partial(benchmark.time_pytorch, name, True), 55, 240) for name in names),
    ]
