"""A hub name is looked up in Hugging Face's cache, and a run keeps the commit that it began with."""

import json
import shutil

import numpy as np
import pytest
from chats import CHATML, talk, write_chat_model, write_rows
from harness import write_safetensors
from test_tokenizers import SHORT, SIZES, TEXT, TOKENS, write_tokenizer

FIRST, SECOND = "a" * 40, "b" * 40


def put_snapshot(cache, commit, name="us/net", tokens=TOKENS, scale=1):
    """As huggingface_hub lays it out, with links to nameless blobs."""
    repository = cache / f"models--{name.replace('/', '--')}"
    folder = repository / "snapshots" / commit
    for part in folder, repository / "blobs", repository / "refs":
        part.mkdir(parents=True, exist_ok=True)
    write_tokenizer(folder, tokens)
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"} | SIZES))
    write_safetensors(folder / "model.safetensors", {"wte.weight": scale * np.eye(600, 4, dtype="<f4")})
    for number, file in enumerate(list(folder.iterdir())):
        file.rename(repository / f"blobs/{commit}{number}")
        file.symlink_to(f"../../blobs/{commit}{number}")
    (repository / "refs/main").write_text(commit)
    return folder


@pytest.fixture
def cache(lockstep, monkeypatch):
    for name in "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "LOCKSTEP_FETCH":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(lockstep.folder / "home"))
    (lockstep.folder / "a.txt").write_text(TEXT)
    return lockstep.folder / "home/hub"


def configure(lockstep, model="us/net", name="run", **source):
    source = {"format": "text", "path": "a.txt", "context": 8} | source
    return lockstep.config(SHORT | {"data.train": source, "model": {"init_from": model}}, name=name)


def model_of(run):
    model = json.loads((run.dir / "config.json").read_text())["model"]
    return model["init_from"], model.get("revision")


def test_a_run_keeps_its_commit_when_the_cache_moves_on_or_is_gone(lockstep, cache):
    whole = configure(lockstep, put_snapshot(cache, FIRST), "whole")
    lockstep.train(whole, "--set", "train.steps=4")
    run = configure(lockstep, tokenizer="us/net")
    lockstep.train(run)
    assert model_of(run) == ("us/net", FIRST)

    put_snapshot(cache, SECOND, tokens=["b", "a", *TOKENS[2:]], scale=2)
    lockstep.train(run, "--set", "train.steps=3")
    cache.rename(cache.with_name("away"))
    lockstep.train(run, "--set", "train.steps=4")
    assert run.losses() == whole.losses()
    shutil.copytree(run.dir, lockstep.folder / "moved")
    shutil.rmtree(run.dir / "checkpoints")
    (run.dir / "config.json").rename(run.dir / "kept.json")
    lockstep.run("export", "moved", "export")
    (run.dir / "kept.json").rename(run.dir / "config.json")

    cache.with_name("away").rename(cache)
    lockstep.train(run, "--fresh")
    assert model_of(run) == ("us/net", SECOND)
    lockstep.train(run, "--fresh", "--set", f"model.revision={FIRST}", "--set", "data.train.tokenizer=null")
    assert run.losses()[1] == whole.losses()[1]


def test_a_folder_of_that_name_wins(lockstep, cache):
    put_snapshot(cache, FIRST, "gpt2")
    shutil.copytree(put_snapshot(cache, SECOND), lockstep.folder / "gpt2")
    run = configure(lockstep, "gpt2")
    lockstep.train(run)
    shutil.rmtree(lockstep.folder / "gpt2")
    lockstep.train(run, "--set", "train.steps=3")
    assert model_of(run) == (str(lockstep.folder / "gpt2"), None)


@pytest.mark.parametrize(
    ("variable", "below"), [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_the_cache_is_where_huggingface_hub_has_it(lockstep, cache, variable, below):
    put_snapshot(lockstep.folder / "other" / below, FIRST)
    env = {"HF_HOME": "", "HOME": lockstep.folder, variable: "~/other"}
    assert "600 ids" in lockstep.run("tokenize", "a.txt", "--tokenizer=us/net", "--out=a.bin", env=env).stdout


def test_what_is_missing_is_named_with_the_command_that_fetches_it(lockstep, cache):
    run = configure(lockstep)
    for flags in [], ["--set", "model.type=gpt2"]:
        assert "hf download us/net --include" in lockstep.train(run, *flags, exit_code=2).stderr
    assert "hf download us/net" in lockstep.run("init", "a.txt", "--from=us/net", "--out=a.json", exit_code=2).stderr

    folder = put_snapshot(cache, FIRST)
    (folder / "model.safetensors").resolve().unlink()
    assert "lacks model.safetensors." in lockstep.train(run, exit_code=2).stderr
    lockstep.run("tokenize", "a.txt", "--tokenizer=us/net", "--out=a.bin")
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "model-1.safetensors"}}')
    (folder.parents[1] / "trees").mkdir()
    (folder.parents[1] / f"trees/{FIRST}.json").write_text('{"files": {"chat_template.jinja": {}}}')
    assert "lacks chat_template.jinja and model-1.safetensors." in lockstep.train(run, exit_code=2).stderr


def test_one_rank_fetches_for_all(lockstep, cache):
    put_snapshot(lockstep.folder / "hub", FIRST)
    fetcher = lockstep.folder / "fetch"
    fetcher.write_text(f'echo "$1 $2" >> {lockstep.folder}/calls; sleep 0.3; cp -a {lockstep.folder}/hub/* {cache}')
    lockstep.train(configure(lockstep), ranks=2, env={"LOCKSTEP_FETCH": f"sh {fetcher}"})
    assert (lockstep.folder / "calls").read_text() == "us/net main\n"


def test_a_base_model_takes_the_chat_template_of_a_hub_name(lockstep, cache):
    write_rows(lockstep.folder / "talks.jsonl", [talk("Hi", "Hello")] * 4)
    write_chat_model(lockstep.folder / "base", template=None)
    (lockstep.folder / "configs").mkdir()
    init = ["init", "talks.jsonl", "--from=base", "--chat-template=us/net", "--out=configs/a.json"]
    assert "hf download us/net" in lockstep.run(*init, exit_code=2).stderr
    (put_snapshot(cache, FIRST) / "chat_template.jinja").write_text("Now: " + CHATML)
    lockstep.run(*init)
    assert "Now: <|im_start|>user" in lockstep.run("plan", "configs/a.json", "--show-sample", 0).stdout
    lockstep.run("train", "configs/a.json", "--set", "train.epochs=1")
    shutil.rmtree(cache)
    lockstep.run("train", "configs/a.json", "--set", "train.epochs=2")


def test_a_run_that_is_not_there_is_not_sought_on_the_hub(lockstep, cache):
    assert "hf download" not in lockstep.run("generate", "runs/talks", "--chat=Hi", exit_code=2).stderr
