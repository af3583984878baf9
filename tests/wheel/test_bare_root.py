"""The wheel in a minimal Debian root that has Python, and no compiler, MPI or network."""

import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Run

DATA = Path("/usr/share/datasets/fashion-mnist")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep"

# Given the root, the data, the folder to work in and a script. Of all this, only that folder can be written to.
ENTER = """
ip link set lo up
mount --bind --read-only "$1" "$1"
mount --bind --read-only "$2" "$1$2"
mount --bind "$3" "$1/mnt"
mount --rbind /dev "$1/dev"
mount -t tmpfs none "$1/dev/shm"
mount -t tmpfs none "$1/tmp"
mount -t proc none "$1/proc"
mount -t sysfs -o ro none "$1/sys"
exec chroot --userspec=65534:65534 "$1" env -i PATH=/usr/bin:/bin LOCKSTEP_TEST_JOB="$LOCKSTEP_TEST_JOB" sh -euc "$4"
"""


@pytest.fixture(scope="module")
def root():
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "--net", "true"], check=False).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    if not shutil.which("debootstrap") or not DATA.is_dir():
        pytest.skip("this needs debootstrap and dataset-fashion-mnist")
    release = platform.freedesktop_os_release()
    if release["ID"] != "debian":
        pytest.skip("the root is made from Debian's packages")
    folder = CACHE / f"root-{release['VERSION_CODENAME']}"
    # The last step makes this folder, and tests never write to the root.
    if not (folder / DATA.relative_to("/")).is_dir():
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        # In a namespace, no mount of debootstrap's can outlast it.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase", "--include=python3,python3-venv"]
        subprocess.run([*command, release["VERSION_CODENAME"], folder], check=True)
        (folder / DATA.relative_to("/")).mkdir(parents=True)
    return folder


def train_in(root, lockstep, wheel, options):
    """Installs the wheel and trains on two ranks, as a user without root. Returns the accuracy."""
    work = lockstep.folder / "work"
    work.mkdir()
    work.chmod(0o777)
    shutil.copy(wheel, work)
    script = f"""
        cd /mnt
        for absent in cc gcc mpirun ssh; do if command -v $absent; then exit 1; fi; done
        python3 -m venv venv
        venv/bin/pip install --quiet --no-index --no-cache-dir *.whl
        venv/bin/lockstep doctor --json > doctor.json
        cp venv/lib/*/site-packages/lockstep/configs/fashion_cnn.json .
        venv/bin/lockstep-run --nproc-per-node 2 train fashion_cnn.json {options}
    """
    enter = ["unshare", "--mount", "--net"]
    job = lockstep.run("-euc", ENTER, "sh", root, DATA, work, script, executable="sh", prefix=enter, timeout=1200)
    # Whether a rank is slow depends on what else the machine does. Anything else would be the wheel's fault.
    assert re.sub(r"warning: rank \d is slow: .*\n  Look for other work .*\n", "", job.stderr) == ""
    checks = {check["check"]: check for check in json.loads((work / "doctor.json").read_text())["checks"]}
    assert checks["mpirun"]["status"] == "ok"
    run = Run(None, work / "runs/fashion_cnn")
    assert run.events("start")[0]["ranks"] == 2
    return run.events("eval")[-1]["accuracy"]


def test_it_installs_and_learns_in_one_epoch(root, lockstep, wheel):
    assert train_in(root, lockstep, wheel, "--set train.epochs=1") > 0.87


@pytest.mark.skipif("LOCKSTEP_LONG_TESTS" not in os.environ, reason="the whole run is made with LOCKSTEP_LONG_TESTS=1")
def test_it_reaches_the_quickstarts_accuracy(root, lockstep, wheel):
    assert train_in(root, lockstep, wheel, "") >= 0.91
