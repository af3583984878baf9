"""Collects the licences of what the wheel carries, from the Debian and conda packages that it was taken from."""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# Their code is compiled into lockstep's own files.
HEADER_PACKAGES = ("libcli11-dev", "nlohmann-json3-dev", "libfast-float-dev")


def dpkg_query(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True, check=False).stdout


def debian_owner(file: Path) -> str:
    # With /usr merged, dpkg may know a file by its old path.
    real = str(file.resolve())
    found = dpkg_query("--search", real, real.removeprefix("/usr"))
    if not found:
        sys.exit(f"error: {file} is from no Debian package, so its licence is unknown")
    return found.split(":")[0]


def copy_from_debian(package: str, folder: Path) -> str:
    """Returns the source package, with its version."""
    text = Path("/usr/share/doc", package, "copyright").read_bytes()
    (folder / f"{package}.txt").write_bytes(text)
    for name in re.findall(rb"/usr/share/common-licenses/([\w.+-]*\w)", text):
        if (common := Path("/usr/share/common-licenses", name.decode())).exists():
            shutil.copy(common, folder)
    return dpkg_query("--show", "--showformat=source package ${source:Package} ${source:Version}", package)


def copy_from_conda(prefix: Path, folder: Path) -> str:
    """The prefix holds one package."""
    (record,) = (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json"))
    # conda leaves the licence in its cache, which may be emptied before the next build.
    if not (prefix / "licenses").exists():
        shutil.copytree(Path(record["extracted_package_dir"], "info/licenses"), prefix / "licenses")
    shutil.copytree(prefix / "licenses", folder / record["name"])
    return f"{record['name']} (conda-forge's {record['version']}, build {record['build']})"


def write_licences(folder: Path, files: list[Path], conda_prefix: Path | None) -> None:
    """Also writes CONTENTS.txt, which says what each file came from."""
    folder.mkdir(parents=True)
    from_conda = [file for file in files if conda_prefix and file.is_relative_to(conda_prefix)]
    from_debian: dict[str, list[str]] = defaultdict(list, {package: ["headers"] for package in HEADER_PACKAGES})
    for file in sorted(set(files) - set(from_conda)):
        from_debian[debian_owner(file)].append(file.name)

    lines = [f"{name} ({copy_from_debian(name, folder)}): {' '.join(held)}" for name, held in from_debian.items()]
    if conda_prefix and from_conda:
        lines.append(f"{copy_from_conda(conda_prefix, folder)}: {' '.join(file.name for file in from_conda)}")
    for licence in Path(".cache").glob("cudnn-frontend-*/licenses/LICENSE.txt"):
        shutil.copy(licence, folder / "cudnn-frontend.txt")
        lines.append(f"{licence.parents[1].name}: headers")
    system = re.findall(r'^PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text(), re.MULTILINE)[0]
    heading = f"What this wheel carries, by package. `apt-get source NAME=VERSION` on {system} fetches the source.\n\n"
    (folder / "CONTENTS.txt").write_text(heading + "\n".join(sorted(lines)) + "\n")
