"""Checks that includes and CMake links respect the order of rooms that CMakeLists.txt declares.

Rooms share a namespace, so it also checks that no two files define a class of one name: the linker would mix up
their inline functions in silence.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Outside a back end, only these may name it.
MAY_NAME_BACKENDS = ("src/cli/CMakeLists.txt", "src/cli/devices.", "src/cli/cuda_plugin.")
# These would slow the build of every room that includes ours, and show it a vendor.
HEAVY_HEADER = re.compile(r"nlohmann/json\.hpp|CLI/.*|mpi\.h|(oneapi/)?dnnl.*|hwy/.*|(cuda|cudnn|cublas|nccl).*")
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"](.+?)[>"]', re.MULTILINE)
USES = re.compile(r"\bUSES\s([^)]*?)(?:\)|\b(?:PUBLIC|PRIVATE)\b)")
NAMESPACE = re.compile(r"namespace ?([\w:]*) ?\{$")
CLASS = re.compile(r"(?:struct|class|enum class) (\w+)(?: final)?(?: : .*)? \{")
PUBLIC, PRIVATE = "include/lockstep", "src"


def shared_classes(text: str) -> Iterator[str]:
    """The full names of those outside unnamed namespaces. It relies on clang-format's layout."""
    namespaces: list[str] = []
    for line in text.splitlines():
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces = namespaces[:-1]
        elif (defined := CLASS.match(line)) and all(namespaces):
            yield "::".join([*namespaces, defined[1]])


@dataclass(frozen=True)
class Project:
    root: Path
    rooms: list[str]

    def room_of(self, path: str) -> str | None:
        return next((room for room in self.rooms if path.startswith((f"{PUBLIC}/{room}/", f"{PRIVATE}/{room}/"))), None)

    def resolve(self, name: str, includer: str) -> str | None:
        """The project's file that an include names, if it names one."""
        for folder in Path(includer).parent, "include", PRIVATE, "tests":
            path = (self.root / folder / name).resolve()
            if path.is_file() and path.is_relative_to(self.root):
                return str(path.relative_to(self.root))
        return None

    def faults_of_use(self, file: str, room: str, used: str) -> Iterator[str]:
        if used == room:
            return
        if self.rooms.index(used) > self.rooms.index(room):
            yield f"{room} may not use {used}, which comes after it"
        elif used.startswith("backends/") and not file.startswith(MAY_NAME_BACKENDS):
            yield f"only the device factory and the plugin loader in cli may name {used}"

    def faults_of_source(self, file: str, room: str) -> Iterator[str]:
        for name in INCLUDE.findall((self.root / file).read_text()):
            header = self.resolve(name, file)
            if header is None:
                if file.startswith(PUBLIC) and HEAVY_HEADER.fullmatch(name):
                    yield f"a public header may not include {name}"
            elif (used := self.room_of(header)) is None:
                yield f"{header} is in no room"
            elif header.startswith(PRIVATE) and (used != room or file.startswith(PUBLIC)):
                yield f"{header} is private to the sources of {used}"
            else:
                yield from self.faults_of_use(file, room, used)

    def faults_of_cmake(self, file: str, room: str) -> Iterator[str]:
        text = re.sub(r"#.*", "", (self.root / file).read_text())
        targets = re.findall(r"\blockstep_(\w+)", text) + " ".join(USES.findall(text)).split()
        for used in self.rooms:
            if Path(used).name in targets:
                yield from self.faults_of_use(file, room, used)

    def faults(self) -> Iterator[str]:
        paths = sorted(path for folder in (PUBLIC, PRIVATE) for path in (self.root / folder).rglob("*"))
        homes: dict[str, str] = {}
        for file in (str(path.relative_to(self.root)) for path in paths if path.is_file()):
            for name in shared_classes((self.root / file).read_text()):
                if homes.setdefault(name, file) != file:
                    yield f"{file}: {name} is also defined in {homes[name]}"
            room = self.room_of(file)
            if room is None:
                yield f"{file}: is in no room"
            else:
                find = self.faults_of_cmake if file.endswith(("CMakeLists.txt", ".cmake")) else self.faults_of_source
                yield from (f"{file}: {fault}" for fault in find(file, room))


def main() -> int:
    root = Path.cwd()
    (rooms,) = re.findall(r"set\(LOCKSTEP_ROOMS\s([^)]*)\)", (root / "CMakeLists.txt").read_text())
    faults = list(Project(root, rooms.split()).faults())
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
