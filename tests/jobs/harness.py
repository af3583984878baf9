"""Runs the real executable on real ranks, for whole-program tests.

def test_two_ranks_learn(lockstep):
    run = lockstep.config({"train.steps": 30, "optimizer.lr": 0.1})
    lockstep.train(run, ranks=2)
    assert run.losses()[30] < run.losses()[1]
"""

import copy
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from job import Job, wait_until
from run_folder import Run, read_safetensors, write_safetensors

__all__ = ["BUILD", "ROOT", "Job", "Lockstep", "Run", "read_safetensors", "wait_until", "write_safetensors"]

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD_DIR", ROOT / "build")).resolve()

TINY_CONFIG = {
    "device": "cpu",
    "data": {"train": {"format": "synthetic", "task": "classes", "samples": 64, "shape": [8], "classes": 4}},
    "model": {
        "layers": [{"type": "linear", "out_features": 16}, {"type": "relu"}, {"type": "linear", "out_features": 4}]
    },
    "optimizer": {"type": "adamw", "lr": 0.01},
    "train": {"global_batch": 16, "steps": 10, "log_every": 1, "threads": 1},
}

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]

# Shared memory and loopback only. Leaving out the search for networks and accelerators also makes the start quick.
MPIRUN_ENVIRONMENT = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HWLOC_COMPONENTS": "-opencl,-gl,-pci,-linuxio",
}


class Lockstep:
    """A folder to work in, and the jobs started there. Tests get one from the `lockstep` fixture."""

    def __init__(self, folder, executable=BUILD / "lockstep"):
        self.folder = Path(folder)
        self.executable = executable
        self._jobs = []
        # Not under `folder`, since MPI puts sockets here and their paths must be short.
        self._scratch = tempfile.mkdtemp(prefix="lockstep-")

    def config(self, changes=None, *, name="run", base=TINY_CONFIG):
        """Writes NAME.json, whose run folder is NAME. As with --set, each dotted key replaces a value; None removes."""
        config = copy.deepcopy(base) | {"run_dir": str(self.folder / name)}
        for key, value in (changes or {}).items():
            *parents, leaf = key.split(".")
            section = config
            for parent in parents:
                section = section.setdefault(parent, {})
            if value is None:
                section.pop(leaf, None)
            else:
                section[leaf] = copy.deepcopy(value)
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(config, indent=2, default=os.fspath))
        return Run(path, self.folder / config["run_dir"])

    def npy(self, inputs, labels, *, name="train"):
        """Saves two arrays as they are, and returns the value for `data.train` or `data.eval`."""
        source = {"format": "npy"}
        for key, array in ("inputs", inputs), ("labels", labels):
            source[key] = str(self.folder / f"{name}-{key}.npy")
            np.save(source[key], array)
        return source

    def script(self, name, body, *, shell="sh"):
        """Writes a program to stand in for another, and returns its path."""
        path = self.folder / name
        path.write_text(f"#!/bin/{shell}\n{body}\n")
        path.chmod(0o755)
        return path

    def fake_mpirun(self, body):
        """Returns the `env` in which the launcher runs this script in place of mpirun."""
        return {"LOCKSTEP_MPIRUN": self.script("mpirun", body)}

    def start(self, *args, ranks=None, launcher=None, executable=None, env=None, prefix=()):
        """Starts `lockstep ARGS` and returns at once.

        ranks: how many to start by plain mpirun. Without it, the program runs alone.
        launcher: True, or a list of further flags, to start the ranks by scripts/lockstep-run instead.
        executable, env: another program to run, and further environment variables.
        prefix: a command to run it all under, such as ["prlimit", "--fsize=4096"].
        """
        command = [executable or self.executable]
        # Two mpiruns that share a temporary folder race to make and remove it.
        scratch = tempfile.mkdtemp(dir=self._scratch)
        environment = {"TMPDIR": scratch, "OMPI_MCA_btl_vader_backing_directory": scratch}
        if launcher:
            environment["LOCKSTEP_BIN"] = command[0]
            command = [ROOT / "scripts/lockstep-run"]
            command += ["--nproc-per-node", ranks] if ranks else []
            command += [] if launcher is True else launcher
        elif ranks:
            command = [*MPIRUN, "-np", ranks, *command]
            environment |= MPIRUN_ENVIRONMENT
        logs = self.folder / f"job-{len(self._jobs)}"
        self._jobs.append(Job([*prefix, *command, *args], self.folder, environment | (env or {}), logs))
        return self._jobs[-1]

    def run(self, *args, exit_code=0, timeout=120, **options):
        """Like `start`, then `Job.finish`."""
        return self.start(*args, **options).finish(exit_code, timeout)

    def train(self, run, *args, **options):
        """Like `run`, for `lockstep train` on a config."""
        return self.run("train", run.config, *args, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in self._jobs:
            job.kill()
            print(job)  # Shown only if the test fails.
        shutil.rmtree(self._scratch, ignore_errors=True)
