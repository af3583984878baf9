import pytest
from harness import BUILD, Lockstep

from bench.hosts import cluster_of, why_no_cluster

# CTest shows a test that exits with this code as skipped.
ALL_SKIPPED = 77


@pytest.fixture
def lockstep(tmp_path):
    """Runs jobs in an empty folder, and ends those that are still running after the test."""
    with Lockstep(tmp_path) as workspace:
        yield workspace


@pytest.fixture
def cluster(tmp_path):
    """Three hosts, on which a step takes at least 20 ms, so that a job is still there when a test strikes."""
    if obstacle := why_no_cluster():
        pytest.skip(obstacle)
    slow = {"LD_PRELOAD": str(BUILD / "tests/jobs/libslow_steps.so"), "LOCKSTEP_TEST_STEP_MS": "20"}
    with cluster_of(3, tmp_path, slow) as made:
        yield made


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == pytest.ExitCode.OK and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = ALL_SKIPPED
