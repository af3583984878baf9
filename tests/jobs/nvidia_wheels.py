"""A machine whose only NVIDIA libraries are the real ones in their wheels' layout, with a driver that shows a GPU."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import BUILD

PLUGIN = BUILD / "liblockstep_cuda.so"

# The folder under nvidia/ in which each wheel puts its files.
FOLDERS = {
    "libcudart.so.*": "cu13",
    "libcublasLt.so.*": "cu13",
    "libnvrtc.so.*": "cu13",
    "libnvrtc-builtins.so.*": "cu13",
    "libcudnn*.so.9": "cudnn",
    "libnccl.so.2": "nccl",
}


def make_library(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def fake_driver(folder, cuda=13000):
    """The variables for a driver that shows one GPU, and can do nothing with it."""
    source = f"""
        int cuInit(unsigned flags) {{ return 0; }}
        int cuDeviceGetCount(int* count) {{ *count = 1; return 0; }}
        int cuDriverGetVersion(int* version) {{ *version = {cuda}; return 0; }}"""
    make_library(folder / "driver/libcuda.so.1", source)
    return {"LD_LIBRARY_PATH": folder / "driver"}


def system_folders():
    """Where the plugin was linked with NVIDIA's libraries. Skips the test unless they can be hidden."""
    if not PLUGIN.exists():
        pytest.skip("the CUDA plugin is not built")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("a mount namespace cannot be made here")
    linked = subprocess.run(["ldd", PLUGIN], capture_output=True, text=True, check=True).stdout
    if "libcudart.so.13" not in linked:
        pytest.skip("the layout is that of the wheels for CUDA 13")
    folders = {Path(path).resolve().parent for path in re.findall(r"lib(?:cu|nvrtc|nccl)\S+ => (\S+)", linked)}
    if any((folder / "libc.so.6").exists() for folder in folders):
        pytest.skip("NVIDIA's libraries lie among the system's, and so cannot be hidden")
    return folders


class NvidiaWheels:
    def __init__(self, site_packages, without=()):
        """without: patterns of files to leave out."""
        self.site_packages = site_packages
        self._hidden = system_folders()
        self._mounts = {
            site_packages / "nvidia" / wheel / "lib" / file.name: file
            for pattern, wheel in FOLDERS.items()
            for folder in self._hidden
            for file in folder.glob(pattern)
            if not any(file.match(unwanted) for unwanted in without)
        }
        for path in self._mounts:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    def path(self, name):
        (path,) = self.site_packages.glob(f"nvidia/*/lib/{name}")
        return path

    def replace(self, name):
        """Returns the path that the test is to write a file of its own to, and the real library's."""
        return self.path(name), self._mounts.pop(self.path(name))

    @property
    def prefix(self):
        """A command to run under, in a mount namespace of its own."""
        steps = [["mount", "--bind", "--read-only", real, path] for path, real in self._mounts.items()]
        steps += [["mount", "-t", "tmpfs", "none", folder] for folder in self._hidden]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
