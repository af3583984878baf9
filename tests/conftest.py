import pytest
from harness import Lockstep

# CTest shows a test that exits with this code as skipped.
ALL_SKIPPED = 77


@pytest.fixture
def lockstep(tmp_path):
    """Runs jobs in an empty folder, and ends those that are still running after the test."""
    with Lockstep(tmp_path) as workspace:
        yield workspace


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == pytest.ExitCode.OK and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = ALL_SKIPPED
