"""Folders of transformers and timm come in unchanged, and exports go back."""

import copy
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from downloads import not_downloaded
from exported import assert_moved_alike
from harness import ROOT
from PIL import Image
from safetensors.torch import load_file
from twins import cross_entropy

from bench.archives import export as export_archive

NO_LEARNING = {"optimizer": {"type": "sgd", "lr": 0}, "train.steps": 1}
TEXT = "Naïve cafés   serve crème brûlée 🙂 to all who ask.\n\n  It's 42 o'clock, isn't it?\n" * 8


def fetched(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    command = [ROOT / "scripts/fetch-model", name, folder]
    fetch = subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True)
    if "cannot download" in fetch.stderr:
        not_downloaded(f"{name} ({fetch.stderr.strip()})")
    assert fetch.returncode == 0, fetch.stderr
    return folder


def load_gpt2(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values())
    return model


@torch.no_grad()
def loss_on(model, inputs, labels):
    return cross_entropy(model.eval()(inputs).logits, labels).item()


SAVED = {
    "fp32": ({}, {}),
    "bf16 in shards": ({}, {"dtype": torch.bfloat16, "max_shard_size": "10KB"}),
    "fp16 without the prefix": ({}, {"dtype": torch.float16, "bare": True}),
    "other options": (
        {"activation_function": "relu", "n_inner": 24, "layer_norm_epsilon": 0.01, "tie_word_embeddings": False},
        {},
    ),
}


@pytest.mark.parametrize(("options", "saving"), SAVED.values(), ids=SAVED.keys())
def test_a_gpt2_folder_gives_its_sizes_and_is_not_needed_after_the_start(lockstep, options, saving):
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 12, "vocab_size": 31, "initializer_range": 0.3}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **options, bos_token_id=0, eos_token_id=0))
    model.to(saving.get("dtype", torch.float32))
    folder, export = lockstep.folder / "pretrained", lockstep.folder / "export"
    saved = model.transformer if saving.get("bare") else model
    saved.save_pretrained(folder, max_shard_size=saving.get("max_shard_size", "1GB"))
    samples = torch.randint(30, (16, 9)), torch.randint(30, (16, 9))
    run = lockstep.config({"data.train": lockstep.npy(*samples), "model": {"type": "gpt2", "init_from": folder}})

    assert "0 missing, 0 unused" in lockstep.train(run, "--set", "train.steps=2").stdout
    assert run.losses()[1] == pytest.approx(loss_on(model.float(), *samples), abs=1e-4)
    assert "are for 2" in lockstep.train(run, "--set", "model.n_head=4", "--fresh", exit_code=2).stderr

    shutil.rmtree(folder)
    lockstep.train(run)
    lockstep.run("export", run.dir, export)
    ours = json.loads(lockstep.run("eval", run.dir).stdout)
    assert (ours["step"], ours["loss"]) == (10, pytest.approx(loss_on(load_gpt2(export), *samples), abs=1e-4))


def test_distilgpt2_has_the_loss_and_the_text_of_transformers_and_fine_tunes(lockstep, tmp_path_factory):
    folder, export = fetched("distilbert/distilgpt2", tmp_path_factory), lockstep.folder / "export"
    path = lockstep.folder / "text.txt"
    path.write_text(TEXT)
    changes = {
        "data": {"train": {"format": "text", "path": path, "context": 24}, "shuffle": False},
        "model": {"type": "gpt2", "init_from": folder},
        "optimizer": {"type": "sgd", "lr": 0.001},
        "train.global_batch": 2,
        "train.steps": 2,
    }
    run = lockstep.config(changes)
    assert "0 missing, 0 unused" in lockstep.train(run, timeout=300).stdout
    lockstep.run("export", run.dir, export)

    tokenizer = transformers.AutoTokenizer.from_pretrained(export)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt").input_ids[0]
    assert tokenizer(TEXT).input_ids == ids.tolist()
    first_batch = ids[:48].view(2, 24), ids[1:49].view(2, 24)
    original = transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert run.losses()[1] == pytest.approx(loss_on(original, *first_batch), abs=1e-3)
    tuned = load_gpt2(export)
    assert loss_on(tuned, *first_batch) < run.losses()[1]

    prompt = "The café was"
    theirs = tuned.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=12, do_sample=False)
    ours = lockstep.run("generate", run.dir, "--prompt", prompt, "--max-tokens", 12, "--temperature", 0).stdout
    assert ours.rstrip("\n") == tokenizer.decode(theirs[0]).rstrip("\n")


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    return fetched("timm/resnet18.a1_in1k", tmp_path_factory)


def test_timms_resnet18_gives_timms_logits(lockstep, resnet18):
    torch.manual_seed(0)
    inputs = torch.randn(2, 3, 224, 224)
    source = lockstep.npy(inputs, [3, 999])
    model = {"type": "resnet", "depth": 18, "num_classes": 1000, "init_from": resnet18}
    run = lockstep.config({"data.train": source, "model": model} | NO_LEARNING | {"optimizer.freeze": ["!fc.*"]})
    assert "0 missing, 0 unused" in lockstep.train(run).stdout
    lockstep.run("predict", run.dir, source["inputs"], "--out", "logits.npy")

    theirs = timm.create_model(f"local-dir:{resnet18}", pretrained=True).eval()(inputs).detach()
    np.testing.assert_allclose(np.load(lockstep.folder / "logits.npy"), theirs, rtol=0, atol=1e-3)


def write_stripes(folder):
    dice = np.random.default_rng(0)
    for name, axis in ("across", 0), ("down", 1):
        (folder / name).mkdir(parents=True)
        for index in range(20):
            waves = np.sin(np.indices((72, 72))[axis] / dice.uniform(1, 3) + index)
            pixels = (1 + waves[..., None] * dice.uniform(0.4, 1, 3)) * 127
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{index}.png")


def test_the_shipped_recipe_fine_tunes_a_new_head_that_torchvision_and_timm_load(lockstep, resnet18):
    write_stripes(lockstep.folder / "images")
    small = ["data.train.path=images", "data.train.size=64", "data.train.resize=72", "train.global_batch=8"]
    overrides = [word for setting in [*small, f"model.init_from={resnet18}"] for word in ("--set", setting)]
    job = lockstep.run("train", ROOT / "configs/resnet18_finetune.json", "--run-dir", "run", *overrides, ranks=2)
    assert "starts fresh" in job.stdout
    assert json.loads(lockstep.run("eval", "run").stdout)["accuracy"] == 1

    export = lockstep.folder / "export"
    lockstep.run("export", "run", export)
    state, before = load_file(export / "model.safetensors"), load_file(resnet18 / "model.safetensors")
    torchvision.models.resnet18(num_classes=2).load_state_dict(state, strict=True)
    assert {name.split(".")[0] for name in state if not state[name].equal(before[name])} == {"layer4", "fc"}

    model = timm.create_model(f"local-dir:{export}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    names = json.loads((export / "config.json").read_text())["class_names"]
    for name in names:
        assert names[model(prepare(Image.open(lockstep.folder / "images" / name / "0.png"))[None]).argmax()] == name


HEAD_ALONE = NO_LEARNING | {"optimizer.freeze": ["*", "!fc.*"]}
CROPS = [{"type": "random_resized_crop"}]


def write_photos(folder):
    dice = np.random.default_rng(0)
    for index, size in enumerate([(90, 50), (47, 101), (64, 64), (131, 97)]):
        (folder / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(dice.integers(0, 256, (12, 12, 3), dtype="u1")).resize(size)
        image.save(folder / "ab"[index % 2] / f"{index}.png")
    return {"format": "images", "path": folder}


@torch.no_grad()
def assert_timm_agrees(lockstep, run, folder):
    lockstep.run("predict", run.dir, "photos", "--out", "logits.npy")
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    batch = torch.stack([prepare(Image.open(path)) for path in sorted(lockstep.folder.glob("photos/*/*.png"))])
    logits = model(batch)
    np.testing.assert_allclose(np.load(lockstep.folder / "logits.npy"), logits, atol=1e-4 * logits.abs().max().item())


WAYS = {
    "plain": ({"size": 32}, {}),
    "normalised": ({"size": 32, "interpolation": "bicubic"}, {"normalize": {"mean": 0.4, "std": [0.2, 0.3, 0.4]}}),
    "random crops": ({"size": 32}, {"augment": CROPS}),
    "a quotient that falls short": ({"size": 33, "resize": 54}, {}),
    "oblong": ({"size": [32, 45], "resize": 37}, {}),
    "bytes in an array": (None, {"augment": CROPS, "normalize": {"mean": 0.5, "std": 0.25}}),
}


@pytest.mark.parametrize(("keys", "data"), WAYS.values(), ids=WAYS.keys())
def test_an_export_predicts_the_same_in_timm(lockstep, keys, data):
    photos = write_photos(lockstep.folder / "photos")
    pixels = np.random.default_rng(0).integers(0, 256, (4, 3, 32, 32), dtype="u1")
    source = photos | keys if keys else lockstep.npy(pixels, [0, 1, 0, 1])
    run = lockstep.config({"data": {"train": source} | data, "model": {"type": "resnet", "depth": 18}} | HEAD_ALONE)
    lockstep.train(run)
    lockstep.run("export", run.dir, "export")
    assert_timm_agrees(lockstep, run, lockstep.folder / "export")


@pytest.mark.parametrize("stated", [{"crop_pct": 0.95, "mean": [0.5] * 3, "interpolation": "bilinear"}, {}])
def test_a_folder_of_timms_predicts_as_in_timm(lockstep, stated):
    torch.manual_seed(0)
    folder = lockstep.folder / "pretrained"
    timm.models.save_for_hf(timm.create_model("resnet18", num_classes=2), folder, safe_serialization=True)
    config = json.loads((folder / "config.json").read_text()) | {"pretrained_cfg": {"input_size": [3, 40, 40]} | stated}
    (folder / "config.json").write_text(json.dumps(config))
    model = {"type": "resnet", "depth": 18, "init_from": folder}
    run = lockstep.config({"data.train": write_photos(lockstep.folder / "photos"), "model": model} | HEAD_ALONE)
    lockstep.train(run)
    assert_timm_agrees(lockstep, run, folder)


def test_timms_resnet18_gets_photos_as_in_timm_though_the_config_is_silent(lockstep, resnet18):
    model = {"type": "resnet", "depth": 18, "num_classes": 1000, "init_from": resnet18}
    run = lockstep.config({"data.train": write_photos(lockstep.folder / "photos"), "model": model} | HEAD_ALONE)
    lockstep.train(run)
    assert_timm_agrees(lockstep, run, resnet18)


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_an_exported_classifier_has_the_logits_of_transformers_and_takes_its_step(lockstep, tmp_path_factory, name):
    model = transformers.AutoModelForImageClassification.from_pretrained(fetched(name, tmp_path_factory))
    torch.manual_seed(0)
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 14, 14), size=224, mode="bicubic")
    labels = torch.tensor([3, 999])
    export_archive(model.train(), images, lockstep.folder / "net.pt2")
    source = lockstep.npy(images, labels)
    task = {"data.train": source, "model": {"type": "exported", "path": "net.pt2"}, "train.global_batch": 2}

    unchanged = lockstep.config(task | NO_LEARNING | {"optimizer.freeze": ["*", "!classifier.*"]}, name="unchanged")
    lockstep.train(unchanged, timeout=300)
    lockstep.run("predict", unchanged.dir, source["inputs"], "--out", "logits.npy", timeout=300)
    logits = model.eval()(images).logits.detach()
    np.testing.assert_allclose(np.load(lockstep.folder / "logits.npy"), logits, rtol=0, atol=1e-3)

    tuned = lockstep.config(task | {"optimizer": {"type": "sgd", "lr": 0.01}, "train.steps": 1}, name="tuned")
    lockstep.train(tuned, timeout=300)
    before = copy.deepcopy(model.state_dict())
    loss = model.train()(images, labels=labels).loss
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert tuned.losses()[1] == pytest.approx(loss.item(), abs=1e-3)
    ours, theirs = load_file(tuned.checkpoint() / "model.safetensors"), model.state_dict()
    # A softmax ignores the keys' bias, so its gradient is only rounding noise.
    for key_bias in [key for key in theirs if key.endswith(("key.bias", "k_proj.bias"))]:
        torch.testing.assert_close(ours.pop(key_bias), theirs.pop(key_bias), rtol=0, atol=1e-6)
    assert_moved_alike(ours, theirs, before)
