"""--profile shows where the time goes, and changes nothing."""

import json
import re

import pytest
from guard_cases import mlp
from saved_runs import output, tensor_bytes


def test_a_profile_has_each_op_with_its_rate_and_a_trace_of_each_rank(lockstep):
    settings = {"model.layers": mlp(512, 512, 4), "distributed.bucket_mb": 0.5}
    plain, profiled = (lockstep.config(settings, name=name) for name in ("plain", "profiled"))
    lockstep.train(plain, ranks=2)
    said = output(lockstep.train(profiled, "--profile", ranks=2))
    assert tensor_bytes(profiled) == tensor_bytes(plain)

    for phase in "data", "forward", "backward", "all-reduce", "update":
        assert re.search(rf"^{phase} +[\d.]+ +[\d.]+%", said, re.MULTILINE), phase
    milliseconds, rate = map(
        float, re.search(r"^linear, fc2 +([\d.]+) +[\d.]+% +([\d.]+)", said, re.MULTILINE).groups()
    )
    assert rate == pytest.approx(2 * 8 * 512 * 512 / milliseconds / 1e6, rel=0.05, abs=0.06)

    events = json.loads((profiled.dir / "trace.json").read_text())["traceEvents"]
    for rank in 0, 1:
        mine = [event for event in events if event["pid"] == rank and event["args"].get("step") == 10]
        start, end = (event["ts"] for event in mine if event["name"] == "the reduce-scatter of bucket 0")
        last_gradient = max(event["ts"] for event in mine if event["cat"] == "backward")
        assert start < end and start < last_gradient
