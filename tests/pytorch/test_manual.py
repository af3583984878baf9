"""The way to a run and back in docs/from-pytorch.md works as it is written."""

import re

import numpy as np
from harness import BUILD, ROOT


def test_the_manuals_module_trains_in_python_and_from_a_config_and_comes_back(lockstep, monkeypatch):
    page = (ROOT / "docs/from-pytorch.md").read_text()
    fit, save, load = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (config,) = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(lockstep.folder)
    monkeypatch.setenv("LOCKSTEP_BIN", str(BUILD / "lockstep"))

    names = {}
    exec(fit + save, names)
    images = names["images"]
    np.testing.assert_allclose(names["run"].predict(images), names["model"].eval()(images).detach(), atol=1e-5)

    np.save("x.npy", images)
    np.save("y.npy", names["labels"])
    (lockstep.folder / "net.json").write_text(config)
    lockstep.run("train", "net.json")
    lockstep.run("predict", "runs/net", "x.npy", "--out", "logits.npy", "--best")
    exec(load, names)
    np.testing.assert_allclose(np.load("logits.npy"), names["model"](images).detach(), atol=1e-5)
