"""The project's own checks can fail."""

import json
import shutil
import subprocess
import sys

import pytest
from downloads import CACHE, not_downloaded
from harness import ROOT

SOUND_PROJECT = {
    "CMakeLists.txt": "set(LOCKSTEP_ROOMS\n  core graph backends/cpu train cli)",
    "include/lockstep/core/error.hpp": "#include <nlohmann/json_fwd.hpp>",
    "include/lockstep/graph/graph.hpp": '#include "lockstep/core/error.hpp"',
    "include/lockstep/backends/cpu/backend.hpp": '#include "lockstep/graph/graph.hpp"',
    "src/core/state.hpp": "#include <nlohmann/json.hpp>",
    "src/core/config.cpp": '#include "core/state.hpp"',
    "src/graph/CMakeLists.txt": "lockstep_room(graph SOURCES train USES core)  # unlike lockstep_train",
    "src/cli/devices.cpp": '#include "lockstep/backends/cpu/backend.hpp"',
    "src/cli/CMakeLists.txt": "lockstep_room(cli USES train cpu)",
    "tests/helpers.hpp": "",
}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run_check(script, folder, *args):
    command = [sys.executable, ROOT / "scripts/lib" / script, *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_rooms_in_order_pass(tmp_path):
    write_files(tmp_path, SOUND_PROJECT)
    result = run_check("check_rooms.py", tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(("namespace", "clashes"), [("namespace lockstep {", True), ("namespace {", False)])
def test_two_classes_of_one_name_are_found(tmp_path, namespace, clashes):
    text = f"{namespace}\nstruct Command {{\n}};\n}}  // namespace\n"
    write_files(tmp_path, SOUND_PROJECT | {"src/core/a.cpp": text, "src/cli/b.cpp": text})
    result = run_check("check_rooms.py", tmp_path)
    assert result.returncode == clashes
    assert ("lockstep::Command is also defined in src/cli/b.cpp" in result.stdout) == clashes


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("src/core/a.cpp", '#include "lockstep/graph/graph.hpp"', "core may not use graph"),
        ("src/core/a.cpp", "# include <lockstep/graph/graph.hpp>", "core may not use graph"),
        ("src/graph/a.cpp", '#include "core/state.hpp"', "private"),
        ("src/graph/a.cpp", '#include "../core/state.hpp"', "private"),
        ("include/lockstep/core/a.hpp", '#include "core/state.hpp"', "private"),
        ("include/lockstep/core/a.hpp", "#include <mpi.h>", "may not include mpi.h"),
        ("src/train/a.cpp", '#include "lockstep/backends/cpu/backend.hpp"', "may name backends/cpu"),
        ("src/cli/train.cpp", '#include "lockstep/backends/cpu/backend.hpp"', "may name backends/cpu"),
        ("src/cli/train.cpp", '#include "helpers.hpp"', "tests/helpers.hpp is in no room"),
        ("src/attic/a.cpp", "", "is in no room"),
        ("src/core/CMakeLists.txt", "lockstep_room(core\n  USES graph\n  PUBLIC fmt)", "core may not use graph"),
        ("src/graph/CMakeLists.txt", "target_link_libraries(lockstep_graph lockstep_train)", "graph may not use train"),
        ("src/train/CMakeLists.txt", "lockstep_room(train USES core cpu)", "may name backends/cpu"),
    ],
)
def test_a_breach_of_the_order_of_rooms_is_named(tmp_path, file, text, fault):
    write_files(tmp_path, SOUND_PROJECT | {file: text})
    result = run_check("check_rooms.py", tmp_path)
    assert result.returncode == 1
    (line,) = result.stdout.splitlines()
    assert line.startswith(f"{file}: ")
    assert fault in line


@pytest.fixture
def program():
    found = shutil.which("clang-tidy-22") or shutil.which(CACHE / "clang-22/bin/clang-tidy")
    if not found:
        not_downloaded("clang-tidy 22")
    return found


def test_a_pass_of_clang_tidy_is_reused_in_another_checkout_until_anything_changes(tmp_path, program):
    config = "{Checks: '-*,modernize-use-nullptr', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}"
    source = '#include "a.hpp"\ntypedef int Count;\n#ifdef OLD\nint* old = 0;\n#endif\n'

    def tidy(checkout, changes, flags=""):
        folder = tmp_path / checkout
        entry = {"file": str(folder / "a.cpp"), "command": f"c++ -I{folder}/include {flags} -c {folder}/a.cpp"}
        files = {".clang-tidy": config, "a.cpp": source, "include/a.hpp": "int* a = nullptr;"}
        write_files(folder, files | {"build/compile_commands.json": json.dumps([entry])} | changes)
        result = run_check("cached_tidy.py", folder, "--tidy", program, "--cache", tmp_path / "cache", "a.cpp")
        return result.returncode, int(result.stdout.split()[0])

    checked_and_passed, reused, failed = (0, 1), (0, 0), (1, 1)
    assert tidy("first", {}) == checked_and_passed
    assert tidy("second", {}) == reused
    assert tidy("header", {"include/a.hpp": "int* a = 0;"}) == failed
    assert tidy("source", {"a.cpp": "int* a = 0;"}) == failed
    assert tidy("config", {".clang-tidy": config.replace("use-nullptr", "use-using")}) == failed
    assert tidy("flags", {}, "-DOLD") == failed
    assert tidy("flags", {}, "-DOLD") == failed


def tidy_unit(folder, program, changes, *options):
    """Checks a unit of three sources under the project's own configuration."""
    names = ["src/a.cpp", "src/b.cpp", "src/c.cpp"]
    unit = folder / "build/units/unit.cpp"
    files = dict.fromkeys([*names, "src/b.hpp"], "") | {
        ".clang-tidy": (ROOT / ".clang-tidy").read_text(),
        unit: "".join(f'#include "{name}"\n' for name in names),
        "build/compile_commands.json": json.dumps([{"file": str(unit), "command": f"c++ -std=c++20 -c {unit}"}]),
    }
    write_files(folder, files | changes)
    return run_check("cached_tidy.py", folder, "--tidy", program, "--cache", folder / "cache", *options, *names)


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"src/a.cpp": "int* a = 0;"}, "modernize-use-nullptr"),
        ({"src/c.cpp": "int Count;"}, "readability-identifier-naming"),
        ({"src/b.hpp": "int* b = 0;"}, "modernize-use-nullptr"),
        ({"src/c.cpp": '#include "b.hpp"\n#include "b.hpp"'}, "readability-duplicate-include"),
        ({"src/c.cpp": "namespace n {}\nnamespace alias = n;"}, "misc-unused-alias-decls"),
        ({"src/c.cpp": "namespace n { void f(); }\nusing n::f;"}, "misc-unused-using-decls"),
        ({"src/a.cpp": "using Count = int;", "src/c.cpp": "Count c;"}, "unknown type name"),
    ],
)
def test_a_fault_is_found_in_any_source_of_a_unit(tmp_path, program, changes, finding):
    sound = {"src/b.cpp": '#include "b.hpp"'}
    assert tidy_unit(tmp_path, program, sound).returncode == 0
    result = tidy_unit(tmp_path, program, sound | changes)
    assert result.returncode == 1
    assert finding in result.stdout


def test_a_source_that_leans_on_both_neighbours_fails_alone(tmp_path, program):
    leaning = {"src/a.cpp": "using Count = int;", "src/b.cpp": "Count b;", "src/c.cpp": "using Count = int;"}
    assert "unknown type name" in tidy_unit(tmp_path, program, leaning, "--alone").stdout
