"""Inputs that are bytes are normalised on the device, and give what the same values give as floats."""

import numpy as np
import pytest
from harness import read_safetensors
from standins import needs_standins, train_on_gpus

MEAN, STD = np.array([0.485, 0.456, 0.406], "f4"), np.array([0.229, 0.224, 0.225], "f4")
CROP_AND_FLIP = [{"type": "random_crop", "padding": 2}, {"type": "horizontal_flip"}]
HEAD = [{"type": "flatten"}, {"type": "linear", "out_features": 4}]
CONVOLUTION = [
    {"type": "conv2d", "out_channels": 8, "kernel_size": 3},
    {"type": "relu"},
    {"type": "max_pool2d", "kernel_size": 3, "stride": 2, "padding": 1},
    *HEAD,
]
JOB = {
    "data.normalize": {"mean": MEAN.tolist(), "std": STD.tolist()},
    "data.augment": CROP_AND_FLIP,
    "model.layers": CONVOLUTION,
    "optimizer": {"type": "sgd", "lr": 0.01},
    "train.micro_batch": 8,
}

RANDOM = np.random.default_rng(0)
BYTES, LABELS = RANDOM.integers(256, size=(53, 3, 12, 16), dtype="u1"), RANDOM.integers(4, size=53)
FLOATS = BYTES.astype("f4") / np.float32(255)


def configure(lockstep, name, train, evaluation=None, changes=None):
    data = {"data.train": lockstep.npy(train, LABELS, name=name)}
    if evaluation is not None:
        data["data.eval"] = lockstep.npy(evaluation, LABELS, name=f"{name}-eval")
    return lockstep.config(JOB | data | (changes or {}), name=name)


def all_losses(run):
    return [*run.losses().values(), *(event["loss"] for event in run.events("eval"))]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"precision": "bf16"},
        {"model.layers": HEAD, "data.normalize": None},
        {"model.layers": [{"type": "batch_norm"}, *CONVOLUTION], "data.normalize": {"mean": 0.5, "std": STD.tolist()}},
        {"data.augment": [*CROP_AND_FLIP, {"type": "random_resized_crop"}]},
    ],
    ids=["convolution", "bf16", "linear", "batch norm", "resized"],
)
def test_bytes_train_to_the_same_bits_as_their_floats(lockstep, changes):
    runs = [configure(lockstep, name, x, x, changes) for name, x in (("bytes", BYTES), ("floats", FLOATS))]
    for run in runs:
        lockstep.train(run)
    assert all_losses(runs[0]) == all_losses(runs[1])
    assert len({(run.checkpoint() / "model.safetensors").read_bytes() for run in runs}) == 1


def test_bytes_and_floats_mix_in_training_evaluation_and_prediction(lockstep):
    pairs = {"bytes": (BYTES, np.asfortranarray(BYTES)), "bytes-floats": (BYTES, FLOATS), "floats": (FLOATS, BYTES)}
    losses, outputs = set(), set()
    for name, (train, evaluation) in pairs.items():
        run = configure(lockstep, name, train, evaluation)
        lockstep.train(run)
        losses.add(tuple(all_losses(run)))
        for file in "bytes-inputs.npy", f"{name}-eval-inputs.npy":
            lockstep.run("predict", run.dir, file, "--out", "scores.npy")
            outputs.add(np.load(lockstep.folder / "scores.npy").tobytes())
    assert (len(losses), len(outputs)) == (1, 1)


def test_an_incident_holds_the_normalised_floats_and_replays(lockstep):
    run = configure(lockstep, "run", BYTES, changes={"data.augment": None})
    lockstep.train(run, "--drill", "nan_grad@3")
    (incident,) = (run.dir / "incidents").iterdir()
    batch = read_safetensors(incident / "batch.safetensors")
    expected = (FLOATS[batch["sample_ids"]] - MEAN[:, None, None]) / STD[:, None, None]
    np.testing.assert_array_equal(batch["inputs"], expected)
    assert "The replay is clean" in lockstep.run("replay", incident).stdout


def test_a_wild_sample_of_bytes_is_named_as_its_floats_are(lockstep):
    dark = BYTES % 2
    dark[20] = 255
    changes = {"data.augment": None, "data.shuffle": False, "data.normalize": {"mean": 0, "std": 0.1}}
    found = []
    for name, x in ("bytes", dark), ("floats", dark.astype("f4") / np.float32(255)):
        run = configure(lockstep, name, x, changes=changes | {"train.steps": 3})
        lockstep.train(run, "--drill", "nan_grad@2")
        found.append([(event["sample_ids"], event["message"].replace(name, "")) for event in run.events("guard")])
    assert found[0] == found[1]
    assert [ids for ids, _ in found[0]] == [[20]]


@needs_standins
@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16"])
def test_a_gpu_is_sent_a_quarter_of_the_bytes_and_trains_alike(lockstep, precision):
    changes = {"precision": precision, "train.steps": 5}
    on_cpu = configure(lockstep, "cpu", BYTES, changes=changes | {"precision": "fp32"})
    runs = [configure(lockstep, name, x, changes=changes) for name, x in (("bytes", BYTES), ("floats", FLOATS))]
    lockstep.train(on_cpu)
    (as_bytes,), (as_floats,) = (train_on_gpus(lockstep, run, seed=1) for run in runs)

    assert runs[0].losses() == runs[1].losses()
    assert runs[0].losses() == pytest.approx(on_cpu.losses(), rel=1e-4 if precision == "fp32" else 2e-2)
    # The weights and the labels are sent too.
    assert 1 / 4 < as_bytes["bytes_to_device"] / as_floats["bytes_to_device"] < 0.3
