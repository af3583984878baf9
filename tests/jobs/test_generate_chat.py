"""lockstep generate --chat, on a model whose weights hold each token's successor."""

import json

import lockstep as package
import numpy as np
import pytest
from harness import BUILD, write_safetensors

TOKENS = [
    "<s>",
    "</s>",
    "<end>",
    "<stop>",
    "<answer>",
    "<brief>",
    "<empty>",
    "▁",
    "a",
    "▁a",
    "<0xC3>",
    "<0xA9>",
    "b",
    "▁b",
]
SUCCESSORS = ["<answer> ▁a <0xC3> <0xA9> ▁b <end>", "<brief> b <stop>", "<empty> a </s>"]
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}<end>{% endfor %}{% if add_generation_prompt %}"
    "{{ '<answer>' if messages[0].role == 'user' else '<brief>' if messages[0].content else '<empty>' }}{% endif %}"
)


@pytest.fixture
def run(lockstep):
    folder = lockstep.folder / "model"
    folder.mkdir()
    ids = {token: number for number, token in enumerate(TOKENS)}
    added = [{"id": ids[token], "content": token, "special": True} for token in TOKENS[:7]]
    files = {
        "tokenizer": {"added_tokens": added, "model": {"type": "BPE", "vocab": ids, "merges": ["▁ a", "▁ b"]}},
        "tokenizer_config": {"tokenizer_class": "LlamaTokenizer", "unk_token": None, "chat_template": TEMPLATE},
        "generation_config": {"eos_token_id": [ids["<stop>"]]},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    scores = np.zeros((len(TOKENS), len(TOKENS)), "<f4")
    for chain in map(str.split, SUCCESSORS):
        # So narrow a lead that only greedy decoding follows it.
        scores[[ids[token] for token in chain[:-1]], [ids[token] for token in chain[1:]]] = 0.1
    write_safetensors(folder / "model.safetensors", {"0.weight": scores})
    (lockstep.folder / "a.txt").write_text("a b " * 40)
    changes = {
        "data.train": {"format": "text", "path": "a.txt", "context": 16},
        "model": {"layers": [{"type": "embedding", "embedding_dim": len(TOKENS)}], "init_from": folder},
        "optimizer": {"type": "sgd", "lr": 1e-20},
    }
    run = lockstep.config(changes | {"train.steps": 1, "train.global_batch": 2})
    lockstep.train(run)
    return run.dir


def test_the_answer_comes_alone_and_ends_at_each_token_that_ends_a_turn(lockstep, run, monkeypatch):
    for flags, answer in ([], "aé b\n"), (["--system", "a"], "b\n"), (["--system", ""], "a\n"):
        job = lockstep.run("generate", run, "--chat", "b", *flags)
        assert (job.stdout, job.stderr) == (answer, "")
    cut = lockstep.run("generate", run, "--chat", "b", "--max-tokens", 3)
    assert cut.stdout == "aé\n"
    assert "cut at 3 tokens" in cut.stderr
    assert lockstep.run("generate", run, "--chat", "b", "--seed", 1).stdout != "aé b\n"
    assert (
        lockstep.run("generate", run, "--prompt", "<answer>", "--temperature=0", "--max-tokens=1").stdout
        == "<answer> a\n"
    )

    monkeypatch.setenv("LOCKSTEP_BIN", str(BUILD / "lockstep"))
    assert [package.Run(run).generate(chat="b", system=system) for system in (None, "")] == ["aé b", "a"]


def test_flags_that_do_not_go_together_are_refused(lockstep):
    for flags in [], ["--prompt=a", "--chat=b"], ["--prompt=a", "--system=b"]:
        assert "--chat" in lockstep.run("generate", "run", *flags, exit_code=2).errors[0]


def test_other_arguments_for_the_template_are_refused_and_not_ignored(lockstep):
    setting = "data.train.chat_template_kwargs.enable_thinking=false"
    job = lockstep.run("generate", "run", "--chat=a", "--set", setting, exit_code=2)
    assert "cannot change the chat template" in job.errors[0]
