"""Runs clang-tidy on the given files, leaving out those that have passed before just as they are now.

A pass is recorded under a hash of the tool, its configuration, the flags and the source, and lists the hash of each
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
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SOURCE_SUFFIXES = (".cpp", ".cu")
FLAGS_WITH_VALUE = ("-isystem", "-include")
FLAG_PREFIXES = ("-I", "-D", "-U", "-std=", "-m", "-fopenmp")
# How clang reports a header under -H: one dot for each level of nesting.
HEADER_LINE = re.compile(r"^\.+ (.+)\n", re.MULTILINE)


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


def parsing_flags(command: str) -> list[str]:
    """The flags that change what the code means. The others may be GCC's alone, and need not spoil the cache."""
    flags = ["-xc++"]
    words = iter(shlex.split(command))
    compiler = next(words)
    for word in words:
        if word in FLAGS_WITH_VALUE:
            flags += [word, next(words)]
        elif word.startswith(FLAG_PREFIXES):
            flags.append(word)
    if "-fopenmp" in flags:
        flags += ["-idirafter", own_headers(compiler)]  # clang-tidy comes without an omp.h.
    return flags


def host_sources(database: Path) -> dict[str, list[str]]:
    """Each source's flags. clang cannot read nvcc's, so a kernel is checked as the tests build it for the host."""
    sources: dict[str, list[str]] = {}
    for entry in json.loads(database.read_text()):
        if not entry["command"].split()[0].endswith("nvcc"):
            sources.setdefault(os.path.relpath(entry["file"]), parsing_flags(entry["command"]))
    return sources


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

    def records(self, source: str, flags: list[str]) -> Path:
        configs = [file_digest(str(folder / ".clang-tidy")) for folder in Path(source).parents]
        key = [self.version, *configs, *map(portable, flags), source, file_digest(source)]
        return self.cache / digest(json.dumps(key).encode())

    def has_passed(self, source: str, flags: list[str]) -> bool:
        records = (json.loads(path.read_text()) for path in self.records(source, flags).glob("*.json"))
        return any(all(file_digest(header) == seen for header, seen in record.items()) for record in records)

    def check(self, source: str, flags: list[str]) -> bool:
        command = [self.program, "--quiet", source, "--", *flags, "-H"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + HEADER_LINE.sub("", result.stderr), flush=True)
            return False
        headers = sorted({portable(os.path.realpath(header)) for header in HEADER_LINE.findall(result.stderr)})
        record = json.dumps({header: file_digest(header) for header in headers}).encode()
        folder = self.records(source, flags)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            draft.write(record)
        os.replace(draft.name, folder / f"{digest(record)}.json")
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tidy", required=True, help="the clang-tidy to run")
    parser.add_argument("--cache", required=True, type=Path, help="the folder for records")
    parser.add_argument("files", nargs="+", help="paths from the working folder, which is the checkout's root")
    args = parser.parse_args()

    # Hashed before any is checked, so that an edit made meanwhile is not recorded as having passed.
    for file in args.files:
        file_digest(file)
    sources = host_sources(Path("build/compile_commands.json"))
    chosen = covering_sources(args.files, sources)
    for file in args.files:
        if file.endswith(SOURCE_SUFFIXES) and file not in sources:
            print(f"SKIPPED: {file} is not built for the host here")

    tidy = CachedTidy(args.tidy, args.cache)
    stale = [source for source in chosen if not tidy.has_passed(source, sources[source])]
    print(f"{len(stale)} sources to check, {len(chosen) - len(stale)} unchanged since they passed", flush=True)
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))) as pool:
        passed = list(pool.map(lambda source: tidy.check(source, sources[source]), stale))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
