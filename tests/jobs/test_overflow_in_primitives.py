"""The layers that are written in primitives do not overflow needlessly, and are named if they do."""

import math

from guard_cases import blobs, sgd


def test_an_overflow_within_a_layer_of_primitives_names_the_layer_and_the_function(lockstep):
    inputs, labels = blobs()
    labels[::2] = -100  # Ignored, which is no fault.
    layers = [
        {"type": "group_norm", "num_groups": 1},
        {"type": "linear", "name": "wide", "out_features": 4},
        {"type": "mul", "name": "gate", "inputs": ["wide", "wide"]},
        {"type": "silu"},
    ]
    changes = {"data.train": lockstep.npy(inputs, labels), "model.layers": layers, "train.micro_batch": 5}
    run = lockstep.config(changes | {"optimizer": sgd(1e15), "guards.nonfinite.action": "stop"})
    lockstep.train(run, exit_code=3)

    # After one update the weights are near 1e14, so the linear layer gives about 1e28, whose square is no float.
    [event] = run.events("guard")
    assert (event["step"], event["tensor"]) == (2, "gate.output")
    replay = lockstep.run("replay", run.dir / "incidents/step-00000002").stdout
    assert "rsqrt in group_norm" in replay
    assert "The first bad tensor is gate.output. Its op, mul, overflowed" in replay


def test_rms_norm_with_a_tiny_eps_trains_on_rows_of_zeros(lockstep):
    inputs, labels = blobs()
    inputs[::2] = 0
    layers = [{"type": "linear", "out_features": 4, "bias": False}, {"type": "rms_norm", "eps": 1e-30}]
    run = lockstep.config({"data.train": lockstep.npy(inputs, labels), "model.layers": layers, "train.steps": 1})
    lockstep.train(run)
    (step,) = run.steps().values()
    assert 0 < step["grad_norm"] < math.inf
