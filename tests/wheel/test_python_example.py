"""The README's Python example, from the installed wheel."""

import os
import re
import sys

from harness import ROOT, Run


def test_the_readmes_example_trains_its_model(lockstep, wheel):
    python = os.environ["LOCKSTEP_TORCH_PYTHON"]  # scripts/test-wheel sets it.
    site = lockstep.folder / "site"
    install = "install", "--quiet", "--no-index", "--target", site, wheel
    lockstep.run("-m", "pip", "--python", python, *install, executable=sys.executable)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (lockstep.folder / "example.py").write_text(f"{example}\nprint(lockstep.native_folder())\n")

    job = lockstep.run("example.py", executable=python, env={"PYTHONPATH": site, "LOCKSTEP_BIN": ""}, timeout=600)

    assert job.stdout.splitlines()[-1] == str(site / "lockstep/bin")
    assert "match PyTorch's" in job.stdout
    assert "warning" not in job.stderr.lower()
    (folder,) = lockstep.folder.glob("runs/*")
    run = Run(None, folder)
    losses = list(run.losses().values())
    assert losses[-1] < losses[0] / 4
    assert run.events("end")[0]["verdict"] in ("improving", "converged")
