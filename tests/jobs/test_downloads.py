"""A download that fails makes CI fail. Elsewhere it is a skip that says so."""

import os
import re
import subprocess
import sys

import pytest
from harness import ROOT

IN_A_TEST = "def test_it():\n    not_downloaded('a model')"
ON_IMPORT = "not_downloaded('a model')"


def run(command, folder, ci):
    environment = os.environ | {"CI": ci, "PYTHONPATH": str(ROOT / "tests/jobs")}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("test", "ci", "outcome"),
    [
        (IN_A_TEST, "true", "failed"),
        (IN_A_TEST, "", "skipped"),
        (ON_IMPORT, "true", "error"),
        (ON_IMPORT, "", "skipped"),
    ],
)
def test_a_test_without_its_download_fails_only_in_ci(tmp_path, test, ci, outcome):
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "test_it.py").write_text(f"from downloads import not_downloaded\n{test}\n")
    report = run([sys.executable, "-m", "pytest", "-q", "-ra", "test_it.py"], tmp_path, ci).stdout
    assert report.splitlines()[-1].startswith(f"1 {outcome}")
    assert "a model is not installed" in report


@pytest.mark.parametrize(("ci", "exit_code"), [("true", 2), ("", 0)])
def test_a_script_goes_on_without_a_download_only_outside_ci(tmp_path, ci, exit_code):
    script = f'set -e; source "{ROOT}/scripts/lib/setup.sh"; try_to_install() {{ false; }}; install_for_tests chromium'
    result = run(["bash", "-c", script], tmp_path, ci)
    assert result.returncode == exit_code
    assert "could not install chromium" in result.stderr.lower()


def test_no_test_skips_by_itself_for_want_of_a_download():
    skip = re.compile(r"importorskip|(pytest\.skip|skipif|SKIPPED:).*(download|installed|fetch|fashion)", re.IGNORECASE)
    files = [file for pattern in ("*.py", "*.cpp") for file in (ROOT / "tests").rglob(pattern)]
    assert [file.name for file in files if file.stem != "test_downloads" and skip.search(file.read_text())] == []
