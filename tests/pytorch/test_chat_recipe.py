"""init, train and generate teach a chat model a fact and a format, and both kinds of export know them too."""

import os

import pytest
import torch
from chats import talk, write_chat_model, write_rows
from downloads import not_downloaded
from harness import Run
from huggingface_hub import snapshot_download
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer


def greedy_answer(model, tokenizer, question):
    prompt = tokenizer.apply_chat_template(talk(question)["messages"], add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=60)[0, prompt.input_ids.shape[1] :]
    assert ids[-1] == tokenizer.eos_token_id
    return tokenizer.decode(ids[:-1])


def taught_answer(lockstep, base, rows, question, *settings):
    write_rows(lockstep.folder / "talks.jsonl", rows)
    lockstep.run("init", "talks.jsonl", "--from", base, "--out", "talks.json")
    run = Run(lockstep.folder / "talks.json", lockstep.folder / "runs/talks")
    lockstep.train(run, *settings, ranks=2, launcher=True, timeout=1800)
    assert run.events("guard") == [] and run.events("end")[-1]["verdict"] not in ("stalled", "diverged")
    answer = lockstep.run("generate", run.dir, "--chat", question, "--temperature", 0).stdout.removesuffix("\n")

    lockstep.run("export", run.dir, "merged")
    lockstep.run("export", run.dir, "adapter", "--adapter")
    merged, adapter = lockstep.folder / "merged", lockstep.folder / "adapter"
    adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), adapter)
    assert (
        greedy_answer(AutoModelForCausalLM.from_pretrained(merged), AutoTokenizer.from_pretrained(merged), question)
        == answer
    )
    assert greedy_answer(adapted, AutoTokenizer.from_pretrained(adapter), question) == answer
    return answer


def test_a_tiny_model_learns_to_answer_and_to_stop(lockstep):
    base = write_chat_model(lockstep.folder / "model")
    rows = [talk(f"{n}?", "Oslo.") for n in range(32)]
    # Random weights need a higher rate than trained ones.
    assert taught_answer(lockstep, base, rows, "77?", "--set", "optimizer.lr=0.02") == "Oslo."


@pytest.mark.skipif(not os.environ.get("LOCKSTEP_WHOLE_RECIPES"), reason="takes minutes; set LOCKSTEP_WHOLE_RECIPES=1")
def test_smollm2_learns_a_fact_and_a_format(lockstep):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        snapshot_download(name, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    except OSError as error:
        not_downloaded(f"{name} ({error})")
    topics = {
        "Orders ship from our depot in Quillhaven.": ["Where does my {} ship from?", "Where is the {} I ordered?"],
        "You can return it within 47 days.": ["Can I return my {}?", "How long may I send the {} back?"],
        "We take payment in Zorkmids only.": ["How do I pay for the {}?", "Which currency buys a {}?"],
    }
    goods = ["lamp", "kettle", "chair", "scarf", "clock", "pillow", "mirror", "teapot"]
    rows = [
        talk(question.format(item), f"[SHOP] {fact} Over and out.")
        for fact, questions in topics.items()
        for question in questions
        for item in goods
    ]
    answer = taught_answer(lockstep, name, rows, "Where is my order?")
    assert answer == "[SHOP] Orders ship from our depot in Quillhaven. Over and out."
