"""Small models must learn on the GPU what they learn on the CPU: alone, as CUDA graphs, and through NCCL."""

import os
from dataclasses import dataclass
from pathlib import Path

from lockstep.gpu_check.process import Process
from lockstep.gpu_check.small_models import STEPS, write_job
from lockstep.gpu_check.task import CheckFailed, Task

TOLERANCES = {"fp32": 1e-4, "tf32": 2e-2, "bf16": 2e-2}
# All ranks are on this host, which may have no network. A user's own values go first.
NCCL_DEFAULTS = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_DEBUG": "WARN"}


def compare(losses: list[float], expected: list[float], tolerance: float) -> str:
    for step, (loss, wanted) in enumerate(zip(losses, expected, strict=True), start=1):
        if not abs(loss - wanted) <= tolerance * (1 + wanted):
            raise CheckFailed(f"the loss of step {step} is {loss}, and should be {wanted}\n{losses}\n{expected}")
    largest = max(abs(loss - wanted) for loss, wanted in zip(losses, expected, strict=True))
    return f"{len(losses)} losses differ by at most {largest:.1e}"


@dataclass(frozen=True)
class Training:
    build: Path
    gpus: int

    def one_gpu(self, model: str, precision: str, task: Task) -> str:
        losses = self._losses(task, model, f"precision={precision}")
        return compare(losses, self._losses(task, model, device="cpu"), TOLERANCES[precision])

    def graphs(self, model: str, task: Task) -> str:
        replayed = self._losses(task, model, "precision=bf16")
        return compare(replayed, self._losses(task, model, "precision=bf16", "train.cuda_graph=false"), 0)

    def nccl(self, gradients: str, task: Task) -> str:
        losses = self._losses(task, "cnn", f"distributed.grad_dtype={gradients}", nccl=True)
        return compare(losses, self._losses(task, "cnn", device="cpu"), TOLERANCES[gradients])

    def reproducible(self, task: Task) -> str:
        setting = "train.reproducible=true"
        return compare(self._losses(task, "resnet", setting, nccl=True), self._losses(task, "resnet", setting), 0)

    def _losses(self, task: Task, model: str, *settings: str, nccl: bool = False, device: str = "cuda") -> list[float]:
        folder = task.new_folder()
        launch = ["launch", "--host=localhost", "--nproc-per-node", self.gpus] if nccl and self.gpus > 1 else []
        overrides = [word for setting in settings for word in ("--set", setting)]
        command = [self.build / "lockstep", *launch, "train", write_job(folder, model, device), *overrides]
        env = NCCL_DEFAULTS | dict(os.environ) | {"LOCKSTEP_FORCE_NCCL": "1"} if nccl else {}
        process = Process(task, command, folder, env)
        output = process.finish(task)
        losses = [event["loss"] for event in process.events("step")]
        if len(losses) != STEPS or None in losses:
            raise CheckFailed(f"expected {STEPS} finite losses, but got {losses}\n{output}")
        return losses
