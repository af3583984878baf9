"""`lockstep doctor` on a healthy machine, and on ones that were made ill."""

import json
import os
import shutil
import subprocess

import pytest


def checkup(lockstep, **options):
    result = json.loads(lockstep.run("doctor", "--json", **options).stdout)
    assert all("fix" in check for check in result["checks"] if check["status"] != "ok")
    return result, {check["check"]: check for check in result["checks"]}


def test_alone_it_reports_each_check(lockstep):
    result, checks = checkup(lockstep)
    assert result["ok"]
    assert list(checks) == ["versions", "mpirun", "cpu", "cores", "gpu", "/dev/shm", "device", "all-reduce"]
    banner = subprocess.run(["mpirun", "--version"], capture_output=True, text=True, check=True).stdout
    assert f"Open MPI {banner.splitlines()[0].split()[-1]}" in checks["versions"]["detail"]
    assert checks["mpirun"]["status"] == "ok"
    assert "mpirun" in lockstep.run("doctor").stdout


@pytest.mark.parametrize("launcher", [None, True])
def test_under_a_launcher_it_times_and_verifies_an_all_reduce(lockstep, launcher):
    result, checks = checkup(lockstep, ranks=3, launcher=launcher)
    assert result["ranks"] == 3
    assert checks["mpirun"]["status"] == "ok"
    assert len(result["all_reduce"]) > 2
    assert all(timing["correct"] and timing["ms"] > 0 for timing in result["all_reduce"])
    assert result["link"]["gbps"] > 0


@pytest.mark.parametrize(
    ("banner", "told"), [("HYDRA build details:", "not Open MPI's"), ("mpirun (Open MPI) 2.1.1", "Open MPI 2.1.1")]
)
def test_another_mpirun_is_named(lockstep, banner, told):
    fake = lockstep.script("mpirun", f"echo '{banner}'")
    _, checks = checkup(lockstep, env={"PATH": f"{lockstep.folder}:{os.environ['PATH']}"})
    assert checks["mpirun"]["status"] == "warning"
    assert told in checks["mpirun"]["detail"]

    result, checks = checkup(lockstep, env={"LOCKSTEP_MPIRUN": fake}, exit_code=2)
    assert not result["ok"]
    assert told in checks["mpirun"]["detail"]


def test_ranks_that_share_a_core_are_warned_of(lockstep):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    _, checks = checkup(lockstep, ranks=2, launcher=True, prefix=one_core)
    assert checks["cores"]["status"] == "warning"
    assert "2 ranks may use 1 of" in checks["cores"]["detail"]


def test_hidden_gpus_are_warned_of(lockstep):
    _, checks = checkup(lockstep, env={"CUDA_VISIBLE_DEVICES": ""})
    assert checks["gpu"]["status"] == "warning"
    assert "CUDA_VISIBLE_DEVICES" in checks["gpu"]["detail"]


def test_a_small_dev_shm_is_warned_of(lockstep):
    small = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=64m none /dev/shm && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*small, "true"], capture_output=True, check=False).returncode:
        pytest.skip("a mount namespace cannot be made here")
    _, checks = checkup(lockstep, prefix=small)
    assert checks["/dev/shm"]["detail"] == "64.0 MiB free"
    assert "--shm-size" in checks["/dev/shm"]["fix"]
