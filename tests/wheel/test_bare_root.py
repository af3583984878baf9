"""The wheel in a minimal Debian root that has Python, and no compiler, MPI or network."""

import json
import os
import platform
import re
import shutil
import subprocess

import pytest
from downloads import CACHE, FASHION_MNIST, need_fashion_mnist, not_downloaded
from harness import Run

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
    need_fashion_mnist()
    if not shutil.which("debootstrap"):
        not_downloaded("debootstrap")
    release = platform.freedesktop_os_release()
    if release["ID"] != "debian":
        pytest.skip("the root is made from Debian's packages")
    folder = CACHE / f"root-{release['VERSION_CODENAME']}"
    # The last step makes this folder, and tests never write to the root.
    if not (folder / FASHION_MNIST.relative_to("/")).is_dir():
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        # In a namespace, no mount of debootstrap's can outlast it.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase", "--include=python3,python3-venv"]
        subprocess.run([*command, release["VERSION_CODENAME"], folder], check=True)
        (folder / FASHION_MNIST.relative_to("/")).mkdir(parents=True)
    return folder


def test_a_user_without_root_installs_it_and_reaches_the_quickstarts_accuracy(root, lockstep, wheel):
    work = lockstep.folder / "work"
    work.mkdir()
    work.chmod(0o777)
    shutil.copy(wheel, work)
    script = """
        cd /mnt
        for absent in cc gcc mpirun ssh; do if command -v $absent; then exit 1; fi; done
        python3 -m venv venv
        venv/bin/pip install --quiet --no-index --no-cache-dir *.whl
        venv/bin/lockstep doctor --json > doctor.json
        cp venv/lib/*/site-packages/lockstep/configs/fashion_cnn.json .
        venv/bin/lockstep-run --nproc-per-node 2 train fashion_cnn.json
    """
    enter = ["unshare", "--mount", "--net"]
    job = lockstep.run(
        "-euc", ENTER, "sh", root, FASHION_MNIST, work, script, executable="sh", prefix=enter, timeout=1200
    )
    # Whether a rank is slow depends on what else the machine does. Anything else would be the wheel's fault.
    assert re.sub(r"warning: rank \d is slow: .*\n  Look for other work .*\n", "", job.stderr) == ""
    checks = {check["check"]: check for check in json.loads((work / "doctor.json").read_text())["checks"]}
    assert checks["mpirun"]["status"] == "ok"
    run = Run(None, work / "runs/fashion_cnn")
    assert run.events("start")[0]["ranks"] == 2
    assert run.events("eval")[-1]["accuracy"] >= 0.91
