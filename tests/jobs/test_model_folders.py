"""What the folder of model.init_from says is followed or refused."""

import json
import shutil

import numpy as np
import pytest
from harness import ROOT, Run, read_safetensors, write_safetensors
from pictures import png_bytes, write_classes
from saved_runs import output, separable

NORMALIZE = {"mean": [0.2, 0.3, 0.4], "std": [0.5, 0.25, 0.125]}
STILL = {"optimizer": {"type": "sgd", "lr": 0}, "train.steps": 1}
PIXELS = [{"type": "flatten"}, {"type": "linear", "name": "head", "out_features": 3}]


def trained(lockstep, changes, name="first"):
    run = lockstep.config(changes, name=name)
    lockstep.train(run)
    return run


def export(lockstep, run):
    folder = lockstep.folder / f"{run.dir.name}-export"
    lockstep.run("export", run.dir, folder)
    return folder


def predictions(lockstep, run, path):
    out = lockstep.folder / f"{run.dir.name}-predictions.npy"
    lockstep.run("predict", run.dir, path, "--out", out)
    return np.load(out)


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(config_of(folder) | changes))


# Images


def images(lockstep, **keys):
    folder = lockstep.folder / "images"
    return {"format": "images", "path": folder if folder.exists() else write_classes(folder, 4)} | keys


def timm_folder(lockstep, **stated):
    folder = lockstep.folder / "timm"
    folder.mkdir()
    weight = np.random.default_rng(0).normal(size=(3, 3 * 8 * 8)).astype("f4")
    write_safetensors(folder / "model.safetensors", {"head.weight": weight, "head.bias": np.zeros(3, "f4")})
    section = {"input_size": [3, 8, 8], "interpolation": "bicubic", "crop_pct": 0.7} | NORMALIZE | stated
    (folder / "config.json").write_text(json.dumps({"architecture": "tiny", "pretrained_cfg": section}))
    return folder


@pytest.mark.parametrize("source", ["export", "export's file", "linked file", "checkpoint", "checkpoint's file"])
def test_images_are_prepared_as_for_the_first_weights_even_when_those_are_gone(lockstep, source):
    data = {"train": images(lockstep, size=8, interpolation="bicubic"), "normalize": NORMALIZE}
    first = trained(lockstep, {"data": data | {"augment": [{"type": "random_resized_crop"}]}, "model.layers": PIXELS})
    expected = predictions(lockstep, first, "images")
    folder = first.checkpoint() if source.startswith("checkpoint") else export(lockstep, first)
    if source == "linked file":  # As in the cache of Hugging Face's hub.
        (folder / "model.safetensors").symlink_to((folder / "model.safetensors").rename(lockstep.folder / "blob"))
    model = {"layers": PIXELS, "init_from": folder / "model.safetensors" if source.endswith("file") else folder}
    run = lockstep.config({"data": {"train": images(lockstep), "eval": images(lockstep)}, "model": model} | STILL)
    assert "data.normalize = " in output(lockstep.train(run))
    shutil.rmtree(folder)
    lockstep.train(run, "--set", "train.steps=2")

    np.testing.assert_allclose(predictions(lockstep, run, "images"), expected, atol=1e-6)
    data = config_of(run.dir)["data"]
    assert data["eval"] == data["train"]
    assert json.loads(lockstep.run("eval", run.dir).stdout)["loss"] == pytest.approx(run.events("eval")[0]["loss"])
    assert config_of(export(lockstep, run))["normalize"] == NORMALIZE


def test_timms_preparation_is_followed_unless_the_config_gives_its_own(lockstep):
    model = {"layers": PIXELS, "init_from": timm_folder(lockstep)}
    run = trained(lockstep, {"data.train": images(lockstep), "model": model} | STILL)
    data = config_of(run.dir)["data"]
    assert data["normalize"] == NORMALIZE
    assert [data["train"][key] for key in ("size", "resize", "interpolation")] == [[8, 8], 11, "bicubic"]

    own = {"mean": [0.0], "std": [1.0]}
    given = {"train": images(lockstep, resize=8, interpolation="bilinear"), "normalize": own}
    run = lockstep.config({"data": given, "model": model} | STILL)
    told = output(lockstep.train(run))
    data = config_of(run.dir)["data"]
    assert (data["normalize"], data["train"]["resize"], data["train"]["interpolation"]) == (own, 8, "bilinear")
    for key in "normalize", "train.resize", "train.interpolation":
        assert f"The config's data.{key} is used" in told


@pytest.mark.parametrize(
    ("stated", "named", "way_out"),
    [
        ({"interpolation": "lanczos"}, "lanczos", "data.train.interpolation=bicubic"),
        ({"crop_mode": "squash"}, "squash", "data.train.resize=8"),
        ({"crop_pct": 1.15}, "1.15", "data.train.resize=8"),
        ({"std": [0, 0, 0]}, "normalize.std", 'data.normalize={"mean": 0, "std": 1}'),
    ],
)
def test_a_preparation_that_cannot_be_followed_is_refused(lockstep, stated, named, way_out):
    model = {"layers": PIXELS, "init_from": timm_folder(lockstep, **stated)}
    run = lockstep.config({"data.train": images(lockstep), "model": model} | STILL)
    assert named in lockstep.train(run, exit_code=2).stderr
    lockstep.train(run, "--set", way_out)


@pytest.mark.parametrize("name", ["config.json", "preprocessor_config.json", "columns.json", "adapter_config.json"])
def test_a_link_that_leads_nowhere_is_not_taken_for_a_folder_without_that_file(lockstep, name):
    folder = timm_folder(lockstep)
    (folder / name).unlink(missing_ok=True)
    (folder / name).symlink_to("../blobs/gone")  # As in a copy of a part of Hugging Face's cache.
    run = lockstep.config({"data.train": images(lockstep, size=8), "model": {"layers": PIXELS, "init_from": folder}})
    assert str(folder / name) in lockstep.train(run, exit_code=2).stderr


def test_arrays_of_pixels_are_normalised_once(lockstep):
    folder = timm_folder(lockstep)
    pixels = np.random.default_rng(0).integers(0, 256, (16, 3, 8, 8), dtype="u1")
    mean, std = (np.reshape(NORMALIZE[key], (3, 1, 1)) for key in ("mean", "std"))
    normalised = (pixels / 255 - mean) / std
    logits = normalised.reshape(16, -1) @ read_safetensors(folder / "model.safetensors")["head.weight"].T
    labels = np.arange(16) % 3
    expected = np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(16), labels])
    for name, inputs in ("bytes", pixels), ("floats", pixels / 255), ("normalised", normalised):
        changes = {"data.train": lockstep.npy(inputs, labels), "model": {"layers": PIXELS, "init_from": folder}} | STILL
        assert trained(lockstep, changes, name).losses()[1] == pytest.approx(expected, rel=1e-4)
    lockstep.npy(pixels.astype("f4"), labels)
    assert "divide them by 255" in lockstep.train(lockstep.config(changes), exit_code=2).stderr


@pytest.mark.parametrize("scale", [lambda x: x / 127.5 - 1, lambda x: x - 120.0], ids=["within 1", "less the mean"])
def test_negative_pixels_on_another_scale_do_not_pass_for_normalised(lockstep, scale):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 3, 8, 8))
    model = {"layers": PIXELS, "init_from": timm_folder(lockstep, mean=[0.45] * 3, std=[0.22] * 3)}
    run = lockstep.config({"data.train": lockstep.npy(scale(pixels), np.arange(16) % 3), "model": model} | STILL)
    assert "Save them as uint8" in lockstep.train(run, exit_code=2).stderr
    lockstep.train(run, "--set", 'data.normalize={"mean": 0, "std": 1}')


@pytest.mark.parametrize(
    ("before", "normalize", "now"),
    [
        ("bytes", {"mean": 0.5, "std": 0.5}, "within 1"),
        ("bytes", {"mean": 0.4, "std": 0.2}, "normalised"),
        ("floats", {"mean": 120, "std": 60}, "bytes"),
    ],
)
def test_an_export_gets_the_inputs_that_it_had_from_pixels_in_another_form(lockstep, before, normalize, now):
    pixels, labels = np.random.default_rng(0).integers(0, 256, (16, 3, 8, 8), dtype="u1"), np.arange(16) % 3
    forms = {"bytes": pixels, "floats": pixels * 1.0, "within 1": pixels / 127.5 - 1, "normalised": pixels / 51 - 2}
    changes = {"model.layers": PIXELS} | STILL
    first = trained(
        lockstep, changes | {"data": {"train": lockstep.npy(forms[before], labels), "normalize": normalize}}
    )
    changes |= {"data.train": lockstep.npy(forms[now], labels, name="new"), "model.init_from": export(lockstep, first)}
    assert trained(lockstep, changes, "second").losses() == pytest.approx(first.losses(), rel=1e-4)


def test_evaluation_images_are_prepared_as_the_training_ones(lockstep):
    data = {"train": images(lockstep, size=8, resize=12, interpolation="bicubic"), "eval": images(lockstep)}
    run = trained(lockstep, {"data": data, "model.layers": PIXELS} | STILL)
    assert run.events("eval")[0]["loss"] == pytest.approx(run.losses()[1], rel=1e-5)


def test_the_heads_rows_follow_the_classes_names(lockstep):
    changes = {"data.train": images(lockstep, size=8), "model.layers": PIXELS}
    first = trained(lockstep, changes)
    (lockstep.folder / "images/red").rename(lockstep.folder / "images/amber")
    (lockstep.folder / "images/green").rename(lockstep.folder / "images/Green")
    fresh = trained(lockstep, changes | STILL, "fresh").weights()
    run = lockstep.config(changes | STILL | {"model.init_from": export(lockstep, first)})
    assert 'These start fresh: "amber"' in output(lockstep.train(run))
    for name, (blue, green, _) in first.weights().items():
        np.testing.assert_equal(run.weights()[name], [green, fresh[name][1], blue])


def test_a_class_that_the_new_data_lacks_stays_if_the_head_has_room(lockstep):
    changes = {"data.train": images(lockstep, size=8), "model.layers": PIXELS}
    first = trained(lockstep, changes)
    shutil.rmtree(lockstep.folder / "images/blue")
    changes |= STILL | {"model.init_from": export(lockstep, first)}
    wide = trained(lockstep, changes, "wide")
    assert config_of(export(lockstep, wide))["class_names"] == ["blue", "green", "red"]
    np.testing.assert_equal(wide.weights(), first.weights())
    narrow = trained(lockstep, changes | {"model.layers": [PIXELS[0], PIXELS[1] | {"out_features": 2}]}, "narrow")
    np.testing.assert_equal(narrow.weights(), {name: rows[1:] for name, rows in first.weights().items()})


def test_a_last_layer_that_cannot_follow_other_classes_is_refused(lockstep):
    changes = {"data.train": images(lockstep, size=8), "model.layers": [*PIXELS, {"type": "batch_norm"}]}
    run = lockstep.config(changes | {"model.init_from": trained(lockstep, changes).checkpoint()})
    lockstep.run("plan", run.config)
    (lockstep.folder / "images/red").rename(lockstep.folder / "images/amber")
    assert "cannot follow their names" in lockstep.train(run, exit_code=2).stderr


def test_folders_named_by_numbers_get_the_rows_of_an_arrays_labels(lockstep):
    layers = [PIXELS[0], PIXELS[1] | {"out_features": 11}]
    pixels = np.random.default_rng(0).integers(0, 256, (11, 3, 8, 8), dtype="u1")
    first = trained(lockstep, {"data.train": lockstep.npy(pixels, np.arange(11)), "model.layers": layers})
    for label, image in enumerate(pixels):
        (lockstep.folder / f"images/{label}").mkdir(parents=True)
        (lockstep.folder / f"images/{label}/0.png").write_bytes(png_bytes(image.transpose(1, 2, 0)))
    model = {"layers": layers, "init_from": export(lockstep, first)}
    run = trained(lockstep, {"data.train": images(lockstep), "model": model} | STILL, "second")
    assert run.losses()[1] == pytest.approx(json.loads(lockstep.run("eval", first.dir).stdout)["loss"], rel=1e-5)


# Graphs


def test_embeddings_follow_the_nodes_names_also_after_a_rollback(lockstep):
    def graph(name, nodes):
        path = lockstep.folder / f"{name}.txt"
        path.write_text("".join(f"n{a} n{b}\n" for a in nodes for b in nodes if a < b))
        return {"data.train": {"format": "edges", "path": path}, "model": {"type": "node_embedding", "dim": 4}}

    def rows(run):
        names = (run.checkpoint() / "nodes.txt").read_text().split()
        return dict(zip(names, np.hstack(list(run.weights().values())), strict=True))

    first = trained(lockstep, graph("old", range(8)))
    folder = export(lockstep, first)
    (folder / "nodes.txt").write_text((folder / "nodes.txt").read_text() + " \n", newline="\r\n")  # As an editor may.
    changes = graph("new", [9, 7, 5, 3, 1, 4]) | STILL
    fresh = trained(lockstep, changes, "fresh")
    run = trained(lockstep, changes | {"model.init_from": folder}, "second")
    np.testing.assert_equal(rows(run), {name: rows(first).get(name, row) for name, row in rows(fresh).items()})

    strangers = lockstep.config(graph("strangers", range(10, 18)) | {"model.init_from": folder})
    assert "no row with a name" in lockstep.train(strangers, exit_code=2).stderr
    (folder / "nodes.txt").unlink()
    assert "nodes.txt" in lockstep.train(strangers, exit_code=2).stderr
    shutil.rmtree(folder)
    start = run.weights()
    shutil.rmtree(run.checkpoint())
    lockstep.train(run, "--set", "train.steps=6", "--drill", "bitflip@3:1", ranks=2)
    assert [event["to_step"] for event in run.events("guard") if event["action"] == "rollback"] == [0]
    np.testing.assert_equal(run.weights(), start)


# Tables


def table(lockstep, name, *, towns="abc", shift=0, columns=("size", "town", "zip", "y"), **keys):
    rows = [
        {"size": row % 7 + shift, "town": towns[row % len(towns)], "zip": 10 + row % 2, "extra": row % 5}
        | {"y": 100 * (row % 7 + shift) + row % 2, "kind": towns[row % len(towns)]}
        for row in range(42)
    ]
    path = lockstep.folder / f"{name}.csv"
    path.write_text("\n".join([",".join(columns), *(",".join(str(row[key]) for key in columns) for row in rows)]))
    return {"format": "csv", "path": path, "label": columns[-1]} | keys


REGRESSION = {
    "model.layers": [{"type": "linear", "out_features": 8}, {"type": "tanh"}, {"type": "linear", "out_features": 1}],
    "loss.type": "mse",
}


@pytest.mark.parametrize(
    "other",
    [{"shift": 3}, {"towns": "cb"}, {"towns": "dbA"}, {"columns": ("zip", "extra", "town", "size", "y")}],
    ids=["other scales", "fewer categories", "a new category", "a new column"],
)
def test_a_model_of_a_table_starts_with_the_predictions_that_it_had(lockstep, other):
    first = trained(lockstep, REGRESSION | {"data.train": table(lockstep, "old", categorical=["zip"])})
    folder, new = export(lockstep, first), table(lockstep, "new", **other)
    run = trained(lockstep, REGRESSION | STILL | {"data.train": new, "model.init_from": folder}, "second")
    shutil.rmtree(folder)
    lockstep.train(run, "--set", "train.steps=2")
    np.testing.assert_allclose(*(predictions(lockstep, each, new["path"]) for each in (run, first)), rtol=1e-5)
    own, theirs = lockstep.run("eval", run.dir), lockstep.run("eval", first.dir, "--data", new["path"])
    assert json.loads(own.stdout)["rmse"] == pytest.approx(json.loads(theirs.stdout)["rmse"], rel=1e-5)
    assert "has changed" not in own.stderr


def test_a_table_without_a_column_of_the_model_is_refused(lockstep):
    first = trained(lockstep, REGRESSION | {"data.train": table(lockstep, "old")})
    changes = REGRESSION | STILL | {"model.init_from": first.checkpoint()}
    run = lockstep.config(changes | {"data.train": table(lockstep, "new", columns=("extra", "town", "zip", "y"))})
    assert 'columns that the data lacks: "size"' in lockstep.train(run, exit_code=2).stderr
    lockstep.train(run, "--set", "model.layers[0].name=new")
    trained(lockstep, changes | {"data.train": table(lockstep, "all", ignore=["size"])}, "ignoring")
    arrays = lockstep.config(changes | {"data.train": lockstep.npy(np.ones((8, 5)), np.arange(8.0))}, name="arrays")
    assert "columns.json" in lockstep.train(arrays, exit_code=2).stderr


def test_a_yes_or_no_head_is_kept_only_for_the_same_two_classes(lockstep):
    def binary(towns, changes=()):
        source = table(lockstep, towns, towns=towns, columns=("size", "kind"))
        return trained(
            lockstep, REGRESSION | {"data.train": source, "loss.type": "bce_with_logits"} | dict(changes), towns
        )

    first = binary("ab")
    same, other = (binary(towns, STILL | {"model.init_from": first.checkpoint()}).weights() for towns in ("ba", "bc"))
    kept = [
        [np.array_equal(run[name], first.weights()[name]) for name in ("0.weight", "2.weight")] for run in (same, other)
    ]
    assert kept == [[True, True], [True, False]]


def test_a_run_of_the_first_edition_keeps_its_own_preparation(lockstep):
    """Its model.init_from has a normalize, other scales and other classes, all of which it began without."""
    folder = shutil.copytree(ROOT / "tests/checkpoint/fine-tuned-1", lockstep.folder / "old")
    run = Run(folder / "config.json", folder / "run")
    expected = json.loads((folder / "losses.json").read_text())
    lockstep.train(run, "--run-dir", run.dir)
    assert run.losses() == pytest.approx({step: expected[step - 1] for step in (4, 5, 6)}, rel=1e-5)
    assert "normalize" not in config_of(run.dir)["data"]
    lockstep.train(run, "--run-dir", run.dir, "--fresh")
    assert config_of(run.dir)["data"]["normalize"] == config_of(folder / "export")["normalize"]


# Architectures


RESNET = {"data.train.shape": [3, 8, 8], "model": {"type": "resnet", "depth": 18}} | STILL
GPT2 = {"data.train": {"format": "synthetic", "task": "tokens", "samples": 16, "shape": [8], "classes": 32}} | STILL


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"architecture": "resnetblur18"}, "resnetblur18"),
        ({"architecture": "resnet34"}, "model.depth"),
        ({"architecture": "resnet18", "model_args": {"act_layer": "silu"}}, "model_args.act_layer"),
        ({"architecture": "resnet18", "model_args": {"output_stride": 8}}, "model_args.output_stride"),
        ({"architecture": "resnet18", "global_pool": "max"}, "global_pool"),
        ({"architecture": ["resnet18"]}, "cannot be used"),
        ({"model_type": "resnet"}, "ResNet of transformers"),
        ({"model_type": "vit"}, '"vit"'),
        ({"architecture": "resnet18.a1_in1k", "model_args": {"in_chans": 3, "output_stride": 32}}, None),
    ],
)
def test_another_architecture_is_not_loaded_as_a_resnet(lockstep, config, named):
    weights = write_safetensors(lockstep.folder / "model.safetensors", {"bn1.weight": np.ones(64, "f4")})
    (lockstep.folder / "config.json").write_text(json.dumps(config))
    run = lockstep.config(RESNET | {"model.init_from": weights})
    assert (named or "Loaded 1 tensor") in lockstep.run("plan", run.config, exit_code=2 if named else 0).stderr


def test_a_folder_gives_the_type_and_the_depth_of_a_resnet(lockstep):
    weights = write_safetensors(lockstep.folder / "model.safetensors", {"layer3.5.bn1.weight": np.ones(256, "f4")})
    run = lockstep.config(RESNET | {"model": {"init_from": weights}})
    assert "has no config.json that gives the model's type" in lockstep.run("plan", run.config, exit_code=2).stderr
    for architecture, named in ("resnet34.a1_in1k", None), ("resnetblur18", "resnetblur18"), ("vit_tiny", "vit_tiny"):
        (lockstep.folder / "config.json").write_text(json.dumps({"architecture": architecture}))
        assert (named or "Loaded 1 tensor") in lockstep.run("plan", run.config, exit_code=2 if named else 0).stderr


def test_a_gpt2s_keys_are_followed_from_a_checkpoint_and_under_their_other_names(lockstep):
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 8, "activation_function": "relu", "layer_norm_epsilon": 0.1}
    first = trained(lockstep, GPT2 | {"model": {"type": "gpt2"} | sizes})
    folder = export(lockstep, first)
    edit_config(folder, n_head=None, num_attention_heads=2)
    for name, source in ("saved", first.checkpoint()), ("exported", folder):
        run = trained(lockstep, GPT2 | {"model": {"init_from": source}}, name)
        assert run.losses() == first.losses()
        assert "are for 2" in lockstep.train(run, "--fresh", "--set", "model.n_head=4", exit_code=2).stderr
    told = output(lockstep.train(run, "--fresh", "--set", "model.activation_function=gelu"))
    assert 'model.activation_function is used, "gelu", though the weights were trained with "relu"' in told

    for key, value in ("add_cross_attention", True), ("quantization_config", {"bits": 4}), ("n_layer", "1"):
        original = config_of(folder)
        edit_config(folder, **{key: value})
        assert key in lockstep.train(run, "--fresh", exit_code=2).stderr
        (folder / "config.json").write_text(json.dumps(original))


def test_a_layer_that_differs_from_the_original_is_named(lockstep):
    changes = {"data.train": lockstep.npy(*separable())}
    run = lockstep.config(changes | {"model.init_from": trained(lockstep, changes).checkpoint()})
    told = output(lockstep.train(run, "--set", "model.layers[1].type=tanh"))
    assert 'type of layer "1" is used, "tanh", though the weights were trained with "relu"' in told
