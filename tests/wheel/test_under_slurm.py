"""The wheel, with its own Open MPI, on a real Slurm."""

import re
from pathlib import Path

import pytest
from ranks import endless
from slurm import SLOW_STEPS, slurm_cluster
from test_installed import make_venv


@pytest.fixture(scope="module")
def slurm(wheel, tmp_path_factory):
    programs = make_venv(wheel, tmp_path_factory.mktemp("venv"))
    with slurm_cluster() as cluster:
        cluster.environment["PATH"] = f"{programs}:/usr/sbin:/usr/bin:/bin"
        del cluster.environment["LOCKSTEP_BIN"]
        yield cluster


@pytest.mark.parametrize("start", ["lockstep-run", "srun lockstep-run", "srun --mpi=pmix lockstep"])
def test_it_trains_on_two_nodes_without_the_systems_mpi_and_saves_when_cancelled(slurm, lockstep, start):
    run = endless(lockstep, {"train.log_every": 1})
    job = slurm.submit(lockstep, f"-N2 -n3 --wrap '{start} train run.json'", SLOW_STEPS)
    job.wait_until(run.steps, "a step")
    assert run.events("start")[0]["ranks"] == 3

    ours = [pid for pid in job.pids() if Path(f"/proc/{pid}/comm").read_text() in ("lockstep\n", "orted\n", "mpirun\n")]
    maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in ours)
    files = {Path(path) for path in re.findall(r" (/\S*lib(?:mpi|pmix|open-rte|hwloc)\S*)$", maps, re.MULTILINE)}
    assert files
    assert not [file for file in files if file.is_relative_to("/usr") or file.is_relative_to("/lib")]

    slurm.call("scancel", job.id)
    job.finish("CANCELLED")
    assert run.saved_steps() == [max(run.steps())]
    assert not re.search(r"pmix|\borte|open mpi|warning", job.output, re.IGNORECASE)
