"""lockstep-gpu-check: from single kernels to a benchmark beside PyTorch, in the time of a short rental."""

from lockstep.gpu_check.cli import main

__all__ = ["main"]
