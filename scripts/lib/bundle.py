"""Makes a wheel that pip built on Debian or Ubuntu self-contained: adds Open MPI, the libraries and the licences."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.lib.licences import write_licences

# lockstep loads these from NVIDIA's wheels or from the system.
NVIDIA = ("libcuda", "libcublas", "libcudnn", "libnvrtc", "libnccl")
# The manylinux policy leaves these to the system.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|util|z|gcc_s|stdc\+\+)\.so.*")
# Shared memory and TCP are enough, since NCCL finds InfiniBand by itself. The other components are for fabrics, files,
# one-sided calls and OpenSHMEM, and many would bring large libraries with them.
UNUSED_COMPONENT = re.compile(
    r"mca_((atomic|memheap|scoll|spml|sshmem|mtl|io|fbtl|fcoll|fs|sharedfp|topo|vprotocol)_.*"
    r"|.*_(ofi|openib|ucx|uct|usnic|cm|netlink|monitoring|flux)|btl_sm|osc_(rdma|pt2pt))\.so"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(file: Path) -> dict[str, Path]:
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", file))}


def add_open_mpi(folder: Path) -> list[Path]:
    """Lays it out as src/launch/bundled_mpi.cpp expects, and returns the originals of its binaries."""
    if "Open MPI v4." not in output_of("ompi_info", "--version"):
        sys.exit("error: the wheel needs Open MPI 4, as Debian 12 and Ubuntu 22.04 have it")
    info = output_of("ompi_info", "--parsable", "--path", "all")
    paths = {name: Path(path) for name, path in re.findall(r"^path:(\w+):(.*)$", info, re.MULTILINE)}
    components = [file for file in paths["pkglibdir"].glob("mca_*.so") if not UNUSED_COMPONENT.fullmatch(file.name)]
    pmix = libraries_of(paths["pkglibdir"] / "mca_pmix_ext3x.so")["libpmix.so.2"].resolve().parent

    binaries = {folder / "bin/mpirun": paths["bindir"] / "orterun", folder / "bin/orted": paths["bindir"] / "orted"}
    binaries |= {folder / "lib/openmpi" / file.name: file for file in components}
    binaries |= {folder / "lib/pmix" / file.name: file for file in pmix.glob("pmix/*.so")}
    texts = {folder / "share/openmpi" / file.name: file for file in paths["pkgdatadir"].glob("help-*.txt")}
    texts |= {folder / "share/pmix" / file.name: file for file in pmix.parent.glob("share/pmix/help-*.txt")}
    for copy, original in (binaries | texts).items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
    return list(binaries.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("--conda-libraries", type=Path, help="a conda prefix whose libraries replace the system's")
    arguments = parser.parse_args()
    if arguments.conda_libraries:
        # ldd and auditwheel both look there first.
        folders = [str(arguments.conda_libraries / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        output_of("wheel", "unpack", arguments.wheel, "--dest", work / "unpacked")
        (tree,) = work.glob("unpacked/*")
        (metadata,) = tree.glob("*.dist-info")
        ours = [file for file in tree.glob("lockstep/bin/*") if file.read_bytes().startswith(b"\x7fELF")]
        mpi = add_open_mpi(tree / "lockstep/mpi")
        libraries = {name: path for file in ours + mpi for name, path in libraries_of(file).items()}
        bundled = [path for name, path in libraries.items() if not name.startswith(NVIDIA) and not SYSTEM.match(name)]
        write_licences(metadata / "licenses/bundled", bundled + mpi, arguments.conda_libraries)
        output_of("wheel", "pack", tree, "--dest-dir", work)

        (packed,) = work.glob("*.whl")
        excluded = [f"--exclude={name}*" for name in NVIDIA]
        output_of("auditwheel", "repair", *excluded, "--wheel-dir", work / "repaired", packed)
        (repaired,) = work.glob("repaired/*.whl")
        arguments.destination.mkdir(exist_ok=True)
        for older in arguments.destination.glob("lockstep_ddp-*.whl"):
            older.unlink()
        wheel = Path(shutil.move(repaired, arguments.destination))
        print(f"Wrote {wheel}: {wheel.stat().st_size / 2**20:.1f} MiB")
        if not any(file.name == "liblockstep_cuda.so" for file in ours):
            print("warning: it has no CUDA plugin, so it trains on CPUs only. See docs/gpu.md.", file=sys.stderr)


if __name__ == "__main__":
    main()
