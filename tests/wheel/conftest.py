import pytest
from harness import ROOT


@pytest.fixture(scope="session")
def wheel():
    wheels = list(ROOT.glob("dist/lockstep_ddp-*.whl"))
    assert len(wheels) == 1, "run scripts/wheel first"
    return wheels[0]
