"""Runs the archives that export.py wrote for an entry of `op_db`, and judges each sample."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lockstep import native_folder
from op_db.exceptions import EXCEPTIONS
from safetensors.numpy import load_file

TOLERANCE = 1e-4


@dataclass
class Outcome:
    sample: str
    text: str
    ops: list
    verdict: str  # passed, wrong, refused or left out
    reason: str = ""


def difference(actual, expected):
    """Empty if they agree. An error counts against the element, or else the root mean square of its tensor."""
    if actual.shape != expected.shape or (actual.dtype.kind == "f") != (expected.dtype.kind == "f"):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        finite = expected[np.isfinite(expected)].astype(np.float64)
        scale = max(np.sqrt(np.mean(finite**2)) if finite.size else 0, 0.1)
        agrees = np.isclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE * scale, equal_nan=True)
    else:
        agrees = actual == expected
    if agrees.all():
        return ""
    at = tuple(int(index) for index in np.argwhere(~np.atleast_1d(agrees))[0])[: expected.ndim]
    return f"differs in {np.sum(~agrees)} of {agrees.size}: {actual[at]} for {expected[at]} at {list(at)}"


def first_difference(sample, results, expected):
    for backend in "reference", "cpu":
        for name, value in sorted(expected.items(), reverse=True):
            if not name.startswith(f"{sample}.") or value.size == 0:
                continue
            # A tensor that the graph never reads has no gradient, where PyTorch's is zeros.
            actual = results.get(f"{backend}.{name}", np.zeros_like(value) if ".grad." in name else None)
            if fault := "is missing" if actual is None else difference(actual, value):
                return f"{backend}: {name.removeprefix(sample + '.')} {fault}"
    return ""


def run_archive(path):
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.safetensors"
        run = subprocess.run(
            [native_folder() / "run_samples", path, results], capture_output=True, text=True, timeout=600
        )
        if run.returncode != 0:
            return None, f"exit {run.returncode}: {run.stderr[-500:]}"
        return load_file(results), json.loads(run.stdout)


def judge(entry, name, sample, run, expected):
    """Returns the verdict and its reason."""
    results, errors = run
    if results is None:
        return "wrong", errors
    if name in errors:
        return "refused" if errors[name]["refused"] else "wrong", errors[name]["message"]
    fault = first_difference(name, results, expected)
    for exception in EXCEPTIONS if fault else []:
        if re.fullmatch(exception.entries, entry) and re.search(exception.where, f"{name} {sample['text']} {fault}"):
            return "left out", exception.reason
    return "wrong" if fault else "passed", fault


def outcomes_of(folder):
    samples = json.loads((folder / "samples.json").read_text())
    expected = load_file(folder / "expected.safetensors")
    runs = {path.name: run_archive(path) for path in folder.glob("*.pt2")}
    return [
        Outcome(name, sample["text"], [], "left out", sample["left_out"])
        if "left_out" in sample
        else Outcome(
            name, sample["text"], sample["ops"], *judge(folder.name, name, sample, runs[sample["archive"]], expected)
        )
        for name, sample in samples.items()
    ]
