"""What the wheel holds."""

import re
import subprocess
from pathlib import Path
from zipfile import ZipFile

import pytest
from harness import BUILD, ROOT


@pytest.fixture(scope="module")
def tree(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    ZipFile(wheel).extractall(folder)
    return folder


def test_it_is_small_and_serves_any_python(wheel, tree):
    assert wheel.stat().st_size < 45 << 20
    assert "-py3-none-" in wheel.name
    (metadata,) = tree.glob("*.dist-info/METADATA")
    requirements = re.findall(r"^Requires-Dist: (.*)", metadata.read_text(), re.MULTILINE)
    assert requirements
    assert {line.rpartition(";")[2].strip() for line in requirements} == {'extra == "cuda"', 'extra == "hub"'}


def test_it_needs_no_more_than_ubuntu_22_04_has(wheel, tree):
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 35
    binaries = [file for file in tree.rglob("*") if file.is_file() and file.read_bytes().startswith(b"\x7fELF")]
    needs = subprocess.run(["objdump", "--private-headers", *binaries], capture_output=True, text=True, check=True)
    for series, newest in ("GLIBC_2", 35), ("GLIBCXX_3.4", 30), ("CXXABI_1.3", 13):
        assert max(map(int, re.findall(rf" {series}\.(\d+)", needs.stdout))) <= newest


def test_it_has_the_cuda_plugin_and_none_of_nvidias_libraries(tree):
    if not (BUILD / "liblockstep_cuda.so").exists():
        pytest.skip("the CUDA plugin is not built")
    ours = {"liblockstep_cuda.so", "cuda_op_check", "libcuda_op_check.so"}
    assert {file.name for file in tree.rglob("*") if re.search("^lib(cu|nv|nccl)|cuda.so|op_check$", file.name)} == ours


def test_it_has_every_config(tree):
    def names(folder):
        return {file.relative_to(folder) for file in folder.rglob("*.json")}

    assert names(tree / "lockstep/configs") == names(ROOT / "configs")


def test_each_library_has_its_licence(tree):
    (licences,) = tree.glob("*.dist-info/licenses/bundled")
    lines = (licences / "CONTENTS.txt").read_text().splitlines()
    libraries = list(tree.glob("*.libs/*"))
    assert len(libraries) > 10
    for library in libraries:
        # auditwheel has put a hash into its name.
        stem = re.match(r"(.*)-[0-9a-f]{8}\.", library.name)[1]
        (package,) = (line.split()[0] for line in lines if f" {stem}." in line)
        assert (licences / f"{package}.txt").is_file() or any(Path(licences, package).iterdir())
