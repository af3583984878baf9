"""lockstep generate, on models whose every step is known: each byte's successor is written into their weights."""

import os
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from harness import read_safetensors, write_safetensors

END_OF_TEXT = 255
TOKENS = {"format": "synthetic", "task": "tokens", "samples": 8, "shape": [8], "classes": 256}
UNTRAINED = {"train.global_batch": 4, "train.steps": 1, "optimizer": {"type": "sgd", "lr": 1e-20}}


def bigram_run(lockstep, odds):
    """A run whose model follows byte a with byte b by the odds {(a, b): weight}, and otherwise ends the text."""
    scores = np.full((256, 256), -60, np.float32)
    scores[:, END_OF_TEXT] = -30
    for (before, after), weight in odds.items():
        scores[before, after] = np.log(weight)
    write_safetensors(lockstep.folder / "bigram.safetensors", {"0.weight": scores})
    layers = [{"type": "embedding", "num_embeddings": 256, "embedding_dim": 256}]
    model = {"layers": layers, "init_from": str(lockstep.folder / "bigram.safetensors")}
    run = lockstep.config(UNTRAINED | {"data.train": TOKENS, "model": model})
    lockstep.train(run)
    return lockstep.folder / "run"


def chain(text):
    return dict.fromkeys(pairwise(text), 1)


def generate(lockstep, run, prompt, *flags, **options):
    return lockstep.run("generate", run, "--prompt", prompt, *flags, **options)


def test_it_goes_on_from_the_prompt_until_the_end_of_text_or_the_limit(lockstep):
    run = bigram_run(lockstep, chain("\nabé€😀z".encode()))
    assert generate(lockstep, run, "-- a").stdout == "-- abé€😀z\n"
    assert generate(lockstep, run, "").stdout == "abé€😀z\n"
    assert generate(lockstep, run, "a", "--max-tokens", 3).stdout == "abé\n"
    assert generate(lockstep, run, "a", "--max-tokens", 0).stdout == "a\n"
    assert generate(lockstep, run, "a", ranks=2).stdout == "abé€😀z\n"


def test_broken_characters_are_replaced_as_python_does_and_a_terminal_gets_no_control_codes(lockstep):
    written = b"a\xe2\x82b\x80\xed\xa0\xc0\xf4\x90\x1b[2J\t\xc2\x9bc\xf0\x9f"
    run = bigram_run(lockstep, chain(written))
    command = [lockstep.executable, "generate", run, "--prompt", "a"]
    text = written.decode(errors="replace")
    assert subprocess.run(command, capture_output=True, check=True).stdout == f"{text}\n".encode()

    record = lockstep.folder / "terminal"
    subprocess.run([sys.executable, Path(__file__).with_name("on_terminal.py"), "80", record, *command], check=True)
    shown = record.read_bytes().decode()
    assert shown.rstrip() == text.replace("\x1b", r"\x1b").replace("\x9b", r"\u009b")


def test_draws_follow_the_temperature_the_top_k_and_the_seed(lockstep):
    run = bigram_run(lockstep, {(a, b): weight for a in b"abc" for b, weight in zip(b"abc", (4, 2, 1), strict=True)})

    def text(*flags):
        return generate(lockstep, run, "a", "--max-tokens", 4000, *flags).stdout.strip()

    def shares(*flags):
        counts = Counter(text(*flags))
        return [counts[letter] / 4001 for letter in "abc"]

    assert shares() == pytest.approx([4 / 7, 2 / 7, 1 / 7], abs=0.03)
    assert shares("--temperature", 0.5) == pytest.approx([16 / 21, 4 / 21, 1 / 21], abs=0.03)
    assert shares("--top-k", 2) == pytest.approx([4 / 6, 2 / 6, 0], abs=0.03)
    assert shares("--temperature", 0) == shares("--top-k", 1) == [1, 0, 0]
    assert text("--seed", 5) == text("--seed", 5) != text("--seed", 6)


def next_byte(weights, ids):
    """The likeliest successor of `ids` in the model of the test below, without any cache."""
    x = weights["0.weight"][ids].astype(np.float64) + weights["1.weight"][: len(ids)]
    q, k, v = np.split(x @ weights["2.in_proj_weight"].T + weights["2.in_proj_bias"], 3, axis=1)
    odds = np.exp(k @ q[-1] / np.sqrt(x.shape[1]))
    y = (odds @ v / odds.sum()) @ weights["2.out_proj.weight"].T + weights["2.out_proj.bias"]
    return int(np.argmax(y @ weights["3.weight"].T))


@pytest.mark.parametrize("prompt", ["Hi!", "This prompt is longer than the context."])
def test_past_its_context_the_model_sees_the_last_tokens(lockstep, prompt):
    layers = [
        {"type": "embedding", "num_embeddings": 128, "embedding_dim": 16},
        {"type": "position_embedding"},
        {"type": "attention", "num_heads": 1, "is_causal": True},
        {"type": "linear", "out_features": 128, "bias": False},
    ]
    lockstep.train(lockstep.config(UNTRAINED | {"data.train": TOKENS | {"classes": 128}, "model.layers": layers}))
    run = lockstep.folder / "run"
    weights = read_safetensors(run / "checkpoints/step-00000001/model.safetensors")
    ids = list(prompt.encode())
    for _ in range(20):
        ids.append(next_byte(weights, ids[-8:]))

    command = [lockstep.executable, "generate", run, "--prompt", prompt, "--temperature", "0", "--max-tokens", "20"]
    result = subprocess.run(command, capture_output=True, check=True)
    assert result.stdout == bytes(ids) + b"\n"
    assert (b"sees the last 8" in result.stderr) == (len(prompt) > 8)
    assert "knows only 128 ids" in generate(lockstep, run, "é", exit_code=2).stderr


def test_what_cannot_work_is_refused(lockstep):
    lockstep.train(lockstep.config(UNTRAINED))
    run = lockstep.folder / "run"
    assert "no language model" in generate(lockstep, run, "a", exit_code=2).stderr
    for flag, value in ("--temperature", -1), ("--temperature", "nan"), ("--top-k", 0), ("--max-tokens", -1):
        assert flag in generate(lockstep, run, "a", f"{flag}={value}", exit_code=2).errors[0]
    assert "UTF-8" in generate(lockstep, run, os.fsdecode(b"\xe9"), exit_code=2).stderr

    model = {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 4}
    lockstep.train(lockstep.config(UNTRAINED | {"data.train": TOKENS | {"classes": 300}, "model": model}, name="ids"))
    assert "--tokenizer" in generate(lockstep, lockstep.folder / "ids", "a", exit_code=2).stderr


def test_a_model_whose_gate_averages_over_later_tokens_is_warned_of_and_cannot_write(lockstep):
    layers = [
        {"type": "embedding", "embedding_dim": 256},
        {"type": "global_avg_pool", "keepdim": True},
        {"type": "mul", "inputs": ["0", "1"]},
    ]
    run = lockstep.config(UNTRAINED | {"data.train": TOKENS, "model.layers": layers})
    assert "layer 1 (global_avg_pool) lets a token see the later ones" in lockstep.train(run).stderr
    assert "(global_avg_pool) looks at later tokens" in generate(lockstep, run.dir, "a", exit_code=2).stderr
