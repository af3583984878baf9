import contextlib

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
def make_cluster(tmp_path):
    """Makes so many hosts as network namespaces, for the length of the test."""
    if obstacle := why_no_cluster():
        pytest.skip(obstacle)
    with contextlib.ExitStack() as made:
        yield lambda count, variables=None: made.enter_context(cluster_of(count, tmp_path, variables))


@pytest.fixture
def cluster(make_cluster):
    """Three hosts, on which a step takes at least 20 ms, so that a job is still there when a test strikes."""
    slow = {"LD_PRELOAD": str(BUILD / "tests/jobs/libslow_steps.so"), "LOCKSTEP_TEST_STEP_MS": "20"}
    return make_cluster(3, slow)


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == pytest.ExitCode.OK and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = ALL_SKIPPED
