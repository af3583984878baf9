"""Runs lockstep on the stand-ins for NVIDIA's libraries: see tests/backends/cuda/standins/README.md."""

import tempfile
from pathlib import Path

import pytest
from harness import BUILD

STANDINS = BUILD / "tests/backends/cuda/standins"
FAULT = 86

needs_standins = pytest.mark.skipif(not STANDINS.is_dir(), reason="the CUDA toolkit was not found at build time")


def on_standins(variant="plain", env=None, **settings):
    """Options for a job. Each setting becomes a variable: seed=1 is STANDIN_SEED=1."""
    environment = {f"STANDIN_{name.upper()}": value for name, value in settings.items()} | {
        "LD_LIBRARY_PATH": STANDINS / variant,
        "CUDA_VISIBLE_DEVICES": "0,1,2,3",
        # MPI never frees what it takes at its start. The stand-ins look for leaks on the device themselves.
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    return {"executable": STANDINS / variant / "lockstep", "env": environment | (env or {})}


def train_on_gpus(lockstep, run, *args, ranks=None, exit_code=0, **settings):
    """Trains, and returns what the stand-ins counted on each rank, in no order."""
    folder = Path(tempfile.mkdtemp(dir=lockstep.folder))
    options = on_standins(report=folder, **settings)
    job = lockstep.train(run, "--set", "device=cuda", *args, ranks=ranks, exit_code=exit_code, **options)
    assert "stand-in:" not in job.stderr
    reports = [map(str.split, path.read_text().splitlines()) for path in folder.iterdir()]
    assert len(reports) == (ranks or 1)
    return [{name: int(count) for name, count in report} for report in reports]
