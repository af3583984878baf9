"""Samples with several named inputs, of ids and of numbers."""

import json
import re

import numpy as np
import pytest

SAMPLES = 48
RANDOM = np.random.default_rng(0)
INPUTS = {
    "user": RANDOM.permutation(200)[:SAMPLES],
    "item": RANDOM.integers(0, 7, SAMPLES),
    "price": RANDOM.normal(size=(SAMPLES, 2)).astype(np.float32),
}
RATINGS = RANDOM.normal(size=SAMPLES).astype(np.float32)
LAYERS = [
    {"type": "embedding", "name": "users", "inputs": ["user"], "embedding_dim": 3},
    {"type": "embedding", "name": "items", "inputs": ["item"], "embedding_dim": 3},
    {"type": "concat", "inputs": ["users", "items", "price"]},
    {"type": "linear", "name": "head", "out_features": 1},
]


def source(lockstep, inputs=INPUTS, labels=RATINGS, name="train"):
    """The members have other names than the inputs."""
    archive = lockstep.folder / f"{name}.npz"
    np.savez(archive, y=labels, **{f"{key}s": array for key, array in inputs.items()})
    return {"format": "npy", "inputs": {key: f"{archive}:{key}s" for key in inputs}, "labels": f"{archive}:y"}


def config(lockstep, changes=None, name="run", **arrays):
    usual = {"data.train": source(lockstep, **arrays), "model.layers": LAYERS, "loss.type": "mse", "train.steps": 4}
    return lockstep.config(usual | (changes or {}), name=name)


def outputs(weights, inputs):
    parts = weights["users.weight"][inputs["user"]], weights["items.weight"][inputs["item"]], inputs["price"]
    return np.concatenate(parts, axis=1) @ weights["head.weight"].T + weights["head.bias"]


def test_the_commands_take_named_inputs(lockstep):
    run = config(lockstep, {"data.eval": source(lockstep, name="eval")})
    assert re.search(r"price +\[2\]", lockstep.run("plan", run.config).stdout)
    lockstep.train(run)
    expected = outputs(run.weights(), INPUTS)
    loss = np.mean((expected[:, 0] - RATINGS) ** 2)
    assert run.events("eval")[-1]["loss"] == pytest.approx(loss, rel=1e-5)
    assert json.loads(lockstep.run("eval", run.dir, "--data", "eval.npz").stdout)["loss"] == pytest.approx(
        loss, rel=1e-5
    )

    np.savez(lockstep.folder / "new.npz", **INPUTS)
    lockstep.run("predict", run.dir, "new.npz", "--out", "out.npy")
    np.testing.assert_allclose(np.load(lockstep.folder / "out.npy"), expected, atol=1e-5)
    np.save(lockstep.folder / "one.npy", INPUTS["user"])
    assert "numpy.savez" in lockstep.run("predict", run.dir, "one.npy", "--out", "o.npy", exit_code=2).stderr
    np.savez(lockstep.folder / "two.npz", user=INPUTS["user"], item=INPUTS["item"])
    assert 'input "price"' in lockstep.run("predict", run.dir, "two.npz", "--out", "o.npy", exit_code=2).stderr
    np.savez(lockstep.folder / "unknown.npz", **INPUTS | {"item": INPUTS["item"] + 7})
    refusal = lockstep.run("predict", run.dir, "unknown.npz", "--out", "o.npy", exit_code=2).stderr
    assert "unknown.npz:item" in refusal and "only 0 to 6" in refusal

    lockstep.run("export", run.dir, "exported")
    described = json.loads((lockstep.folder / "exported/config.json").read_text())["inputs"]
    assert described["user"] == {"dtype": "i32", "shape": []}
    assert described["price"] == {"dtype": "f32", "shape": [2]}


def test_new_data_is_read_from_the_members_that_training_read(lockstep):
    run = config(lockstep)
    lockstep.train(run)
    members = {f"{name}s": array for name, array in reversed(INPUTS.items())}
    np.savez(lockstep.folder / "new.npz", price=np.exp(INPUTS["price"]), **members)
    lockstep.run("predict", run.dir, "new.npz", "--out", "out.npy")
    np.testing.assert_allclose(np.load(lockstep.folder / "out.npy"), outputs(run.weights(), INPUTS), atol=1e-5)


def test_features_that_are_scaled_like_pixels_get_a_warning_and_ids_none(lockstep):
    small = {name: np.abs(array).astype(np.uint8) for name, array in INPUTS.items()}
    warnings = lockstep.train(config(lockstep, inputs=small)).stderr
    assert re.findall(r'the input "(\w+)" is divided by 255', warnings) == ["price"]


def test_a_table_has_rows_for_the_ids_that_only_evaluation_has(lockstep):
    later = source(lockstep, INPUTS | {"item": INPUTS["item"] + 3}, name="eval")
    run = config(lockstep, {"data.eval": later})
    lockstep.train(run)
    assert run.weights()["items.weight"].shape == (10, 3)


def test_a_run_resumes_exactly_whatever_the_order_of_its_inputs_but_not_with_two_swapped(lockstep):
    whole = config(lockstep, {"data.holdout": 0.25}, name="whole")
    lockstep.train(whole)
    run = config(lockstep, {"data.holdout": 0.25})
    lockstep.train(run, "--set", "train.steps=2")
    paths = source(lockstep)["inputs"]
    swapped = paths | {"user": paths["item"], "item": paths["user"]}
    assert "data.train" in lockstep.train(run, "--set", f"data.train.inputs={json.dumps(swapped)}", exit_code=2).stderr
    lockstep.train(run, "--set", f"data.train.inputs={json.dumps(dict(reversed(paths.items())))}")
    assert run.losses() == whole.losses()


def test_a_bad_value_is_traced_to_its_input_and_replayed(lockstep):
    price = INPUTS["price"].copy()
    price[5, 1] = np.nan
    run = config(lockstep, {"data.shuffle": False, "train.steps": 3}, inputs=INPUTS | {"price": price})
    lockstep.train(run)
    assert "the price of sample 5" in run.events("guard")[0]["message"]
    assert "the price of sample 5 is not finite" in lockstep.run("replay", run.dir / "incidents/step-00000001").stdout


def test_only_samples_that_agree_in_every_input_are_copies(lockstep):
    twice = {name: np.concatenate([array, array]) for name, array in INPUTS.items()}
    labels = np.concatenate([RATINGS, RATINGS])
    for name, inputs in ("same", twice), ("other", twice | {"user": np.arange(2 * SAMPLES)}):
        run = config(lockstep, {"data.holdout": 0.25}, name=name, inputs=inputs, labels=labels)
        assert ("keeps copies together" in lockstep.train(run).stdout) == (name == "same")


def test_normalize_and_augment_change_only_the_image(lockstep):
    photos = RANDOM.integers(0, 256, (SAMPLES, 1, 2, 3), dtype=np.uint8)
    layers = [{"type": "flatten", "name": "flat", "inputs": ["photo"]}, {"type": "concat", "inputs": ["flat", "price"]}]
    changes = {
        "model.layers": [*layers, LAYERS[-1]],
        "data.normalize": {"mean": 0.5, "std": 0.25},
        "data.augment": [{"type": "horizontal_flip", "p": 1}],
        "train.global_batch": SAMPLES,
        "train.steps": 2,
        "checkpoint.every": 1,
    }
    run = config(lockstep, changes, inputs={"photo": photos, "price": INPUTS["price"]})
    lockstep.train(run)
    pixels = (photos[..., ::-1].reshape(SAMPLES, -1) / 255 - 0.5) / 0.25
    weights = run.weights(1)
    predicted = np.concatenate([pixels, INPUTS["price"]], axis=1) @ weights["head.weight"][0] + weights["head.bias"]
    assert run.losses()[2] == pytest.approx(np.mean((predicted - RATINGS) ** 2), rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "inputs", "message"),
    [
        ({"data.train.labels": None}, INPUTS, '"data.train.labels" is missing'),
        ({}, INPUTS | {"user": INPUTS["user"][:-1]}, "must count the same samples"),
        ({}, INPUTS | {"target": RATINGS}, 'cannot call an input "target"'),
        ({"data.augment": [{"type": "horizontal_flip"}]}, INPUTS, '"data.augment" needs images'),
        ({"data.normalize": {"mean": 1, "std": 2}}, INPUTS | {"age": RATINGS}, 'any of the inputs "age" and "price"'),
    ],
)
def test_what_does_not_fit_named_inputs_is_refused(lockstep, changes, inputs, message):
    layers = [*LAYERS[:2], LAYERS[2] | {"inputs": ["users", "items", *list(inputs)[2:]]}, LAYERS[3]]
    run = config(lockstep, changes | {"model.layers": layers}, inputs=inputs)
    assert message in lockstep.train(run, exit_code=2).stderr


WRONGLY_WIRED = {
    "a first layer that names none": (
        [LAYERS[0] | {"inputs": None}, *LAYERS[1:]],
        '"model.layers[0].inputs" must say which input the first layer reads',
    ),
    "a typo": ([LAYERS[0] | {"inputs": ["usre"]}, *LAYERS[1:]], 'Did you mean "user"?'),
    "the lone input's name": ([LAYERS[0] | {"inputs": ["input"]}, *LAYERS[1:]], "The data's inputs are"),
    "a layer named like one": ([*LAYERS[:3], LAYERS[3] | {"name": "price"}], "taken by an input of the data"),
    "one that nothing reads": (
        [*LAYERS[:2], LAYERS[2] | {"inputs": ["users", "items"]}, LAYERS[3]],
        'the input "price", which the model never reads',
    ),
}


@pytest.mark.parametrize(("layers", "message"), WRONGLY_WIRED.values(), ids=WRONGLY_WIRED.keys())
def test_layers_that_are_wrongly_wired_to_named_inputs_are_refused(lockstep, layers, message):
    assert message in lockstep.train(config(lockstep, {"model.layers": layers}), exit_code=2).stderr


def test_a_preset_reads_a_lone_input_of_any_name_but_not_several(lockstep):
    resnet = {"model": {"type": "resnet", "depth": 18}}
    photos = {"photo": np.zeros((SAMPLES, 1, 4, 4), np.float32)}
    lockstep.run("plan", lockstep.config(resnet | {"data.train": source(lockstep, photos), "loss.type": "mse"}).config)
    run = lockstep.config(resnet | {"data.train": source(lockstep), "loss.type": "mse"})
    assert "reads a single input, but the data has" in lockstep.train(run, exit_code=2).stderr
