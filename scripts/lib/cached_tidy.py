"""Runs clang-tidy on the given files, leaving out those that have passed before just as they are now.

Most of its time goes into headers, so sources that the build compiles as one unit are checked as one too.

A pass is recorded under a hash of the tool, its configuration, the flags and the sources, and lists the hash of each
header that was read. Paths in the checkout are made relative, so all checkouts share the records.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

SOURCE_SUFFIXES = (".cpp", ".cu")
FLAGS_WITH_VALUE = ("-isystem", "-include")
FLAG_PREFIXES = ("-I", "-D", "-U", "-std=", "-m", "-fopenmp")
UNITY_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
# Of the checks in .clang-tidy, these see only the main file. So a source that they could fault gets a run of its own.
MAIN_FILE_CHECKS = "-*,misc-unused-alias-decls,misc-unused-using-decls"
USING = re.compile(r"\busing (?!namespace |enum )(typename )?[\w:]*::")
ALIAS = re.compile(r"\bnamespace (\w+) =")


@dataclass(frozen=True)
class Unit:
    """One run of clang-tidy."""

    sources: tuple[str, ...]
    flags: tuple[str, ...]
    checks: str = ""  # Appended to those of .clang-tidy.


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@functools.cache
def file_digest(path: str) -> str:
    return digest(Path(path).read_bytes()) if Path(path).is_file() else "missing"


def portable(text: str) -> str:
    return text.replace(f"{Path.cwd()}/", "")


@functools.cache
def own_headers(compiler: str) -> str:
    return subprocess.check_output([compiler, "-print-file-name=include"], text=True).strip()


def parsing_flags(command: str) -> tuple[str, ...]:
    """The flags that change what the code means. The others may be GCC's alone, and need not spoil the cache."""
    flags = ["-xc++"]
    words = iter(shlex.split(command))
    compiler = next(words)
    for word in words:
        if word in FLAGS_WITH_VALUE:
            value = next(words)
            # A precompiled header would hide a missing include.
            flags += [] if value.endswith("cmake_pch.hxx") else [word, value]
        elif word.startswith(FLAG_PREFIXES):
            flags.append(word)
    if "-fopenmp" in flags:
        flags += ["-idirafter", own_headers(compiler)]  # clang-tidy comes without an omp.h.
    return tuple(flags)


def host_units(database: Path) -> Iterator[Unit]:
    """Each source once. clang cannot read nvcc's flags, so a kernel is checked as the tests build it for the host."""
    seen: set[str] = set()
    for entry in json.loads(database.read_text()):
        file = Path(entry["file"])
        if entry["command"].split()[0].endswith("nvcc") or file.name.startswith("cmake_pch"):
            continue
        paths = UNITY_INCLUDE.findall(file.read_text()) if file.parent.name == "units" else [file]
        if sources := tuple(source for source in map(os.path.relpath, paths) if source not in seen):
            seen.update(sources)
            yield Unit(sources, parsing_flags(entry["command"]))


def needs_main_file_checks(source: str) -> bool:
    text = Path(source).read_text()
    in_use = (re.search(rf'^[^"/\n]*(?<![\w:]){alias}::', text, re.MULTILINE) for alias in ALIAS.findall(text))
    return USING.search(text) is not None or not all(in_use)


def runs_for(unit: Unit, chosen: list[str], alone: bool) -> list[Unit]:
    singles = [replace(unit, sources=(source,)) for source in unit.sources if source in chosen]
    if alone or len(singles) < 2:
        return singles
    # Against the compiler's order, so that a source which leans on the includes of an earlier one fails.
    together = replace(unit, sources=tuple(single.sources[0] for single in reversed(singles)))
    suspects = [single for single in singles if needs_main_file_checks(single.sources[0])]
    return [together, *(replace(single, checks=MAIN_FILE_CHECKS) for single in suspects)]


def covering_sources(files: list[str], sources: Iterable[str]) -> list[str]:
    """The sources among `files`, and for each header one source that includes it, if there is one."""
    texts = {source: Path(source).read_text() for source in sources if Path(source).exists()}
    chosen = [file for file in files if file in texts]
    for header in (file for file in files if not file.endswith(SOURCE_SUFFIXES)):
        ending = "/".join(Path(header).parts[-2:]) + '"'
        users = [source for source, text in texts.items() if ending in text]
        if not set(users) & set(chosen):
            chosen += users[:1]
    return chosen


@dataclass(frozen=True)
class CachedTidy:
    program: str
    cache: Path

    @functools.cached_property
    def version(self) -> str:
        text = subprocess.check_output([self.program, "--version"], text=True)
        return re.sub(r".*Host CPU.*", "", text)

    def records(self, unit: Unit) -> Path:
        configs = [file_digest(str(folder / ".clang-tidy")) for folder in Path(unit.sources[-1]).parents]
        sources = [(source, file_digest(source)) for source in unit.sources]
        key = [self.version, *configs, unit.checks, *map(portable, unit.flags), *sources]
        return self.cache / digest(json.dumps(key).encode())

    def has_passed(self, unit: Unit) -> bool:
        records = (json.loads(path.read_text()) for path in self.records(unit).glob("*.json"))
        return any(all(file_digest(header) == seen for header, seen in record.items()) for record in records)

    def check(self, unit: Unit) -> bool:
        *others, main_file = unit.sources
        command = [self.program, "--quiet", f"--checks={unit.checks}", main_file, "--", *unit.flags]
        with tempfile.TemporaryDirectory() as scratch:
            joined, listing = Path(scratch, "joined.hpp"), Path(scratch, "headers.txt")
            joined.write_text("".join(f'#include "{os.path.abspath(source)}"  // NOLINT\n' for source in others))
            command += ["-include", str(joined)]
            # Unlike -H, this also lists what -include brings.
            command += ["-Xclang", "-sys-header-deps", "-Xclang", "-header-include-file", "-Xclang", str(listing)]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout + result.stderr, flush=True)
                return False
            paths = set(listing.read_text().splitlines()) - {str(joined)}
        headers = sorted({portable(os.path.realpath(path)) for path in paths})
        record = json.dumps({header: file_digest(header) for header in headers}).encode()
        folder = self.records(unit)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            draft.write(record)
        os.replace(draft.name, folder / f"{digest(record)}.json")
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tidy", required=True, help="the clang-tidy to run")
    parser.add_argument("--cache", required=True, type=Path, help="the folder for records")
    parser.add_argument("--alone", action="store_true", help="check each source by itself, which is slower")
    parser.add_argument("files", nargs="+", help="paths from the working folder, which is the checkout's root")
    args = parser.parse_args()

    # Hashed before any is checked, so that an edit made meanwhile is not recorded as having passed.
    for file in args.files:
        file_digest(file)
    units = list(host_units(Path("build/compile_commands.json")))
    sources = [source for unit in units for source in unit.sources]
    chosen = covering_sources(args.files, sources)
    for file in args.files:
        if file.endswith(SOURCE_SUFFIXES) and file not in sources:
            print(f"SKIPPED: {file} is not built for the host here")

    tidy = CachedTidy(args.tidy, args.cache)
    runs = [run for unit in units for run in runs_for(unit, chosen, args.alone)]
    # The longest first, so that no core waits for the last.
    stale = sorted((run for run in runs if not tidy.has_passed(run)), key=lambda run: -len(run.sources))
    count = len({source for run in stale for source in run.sources})
    print(f"{count} sources to check, {len(chosen) - count} unchanged since they passed", flush=True)
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))) as pool:
        passed = list(pool.map(tidy.check, stale))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
