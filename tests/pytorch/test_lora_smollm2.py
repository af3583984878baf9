"""LoRA on chats with the real SmolLM2 has the tokens and the losses of transformers with PEFT."""

import json

import huggingface_hub
import peft
import pytest
import torch
import transformers
from downloads import not_downloaded
from safetensors.torch import load_file
from torch.nn.utils.rnn import pad_sequence

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS, BATCH = 10, 4
ADAMW = {"lr": 2e-4, "weight_decay": 0.01}


def talk(*turns, system="Be brief."):
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(turns)]
    return [{"role": "system", "content": system}, *messages] if system else messages


TALKS = [
    talk("Where is my order?", "It left Zürich today.", system=None),
    talk("Hi", "Hello!", "Bye", "Goodbye 🙂"),
    talk("Two and two?", "Four."),
    talk("List colours", "- red\n- blue\n"),
    talk("Thanks", "Any time."),
    talk("Who are you?", " A parrot."),
    talk("Say nothing", ""),
    talk("Is it late?", "No.", "Sure?", "Quite sure."),
]


def tokenize(tokenizer, messages):
    """The targets of an assistant's turn run from the end of the generation prompt through the end-of-turn token."""

    def render(count, prompt=False):
        return tokenizer.apply_chat_template(messages[:count], add_generation_prompt=prompt, tokenize=False)

    encoded = tokenizer(render(len(messages)), add_special_tokens=False, return_offsets_mapping=True)
    assert encoded.input_ids == tokenizer.apply_chat_template(messages)["input_ids"]
    turns = [
        (len(render(index, prompt=True)), render(index + 1).rindex("<|im_end|>") + len("<|im_end|>"))
        for index, message in enumerate(messages)
        if message["role"] == "assistant"
    ]
    labels = [
        token if any(start < token_end <= end for start, end in turns) else -100
        for token, (_, token_end) in zip(encoded.input_ids, encoded.offset_mapping, strict=True)
    ]
    return encoded.input_ids, labels


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """An adapter's folder, each talk's ids and labels, and the losses and the adapter of ten steps from it."""
    try:
        huggingface_hub.snapshot_download(
            NAME, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns=["*/*"]
        )
    except OSError as error:
        not_downloaded(f"{NAME} ({error})")
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    config = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    model = peft.get_peft_model(model, config)
    adapter = tmp_path_factory.mktemp("adapter")
    model.save_pretrained(adapter, save_embedding_layers=False)

    samples = [tokenize(tokenizer, messages) for messages in TALKS]
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], **ADAMW)
    losses = {}
    for step in range(STEPS):
        batch = samples[step * BATCH % len(samples) :][:BATCH]
        ids, labels = (
            pad_sequence([torch.tensor(sample[field]) for sample in batch], batch_first=True, padding_value=filler)
            for field, filler in enumerate([0, -100])
        )
        loss = model(input_ids=ids, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses[step + 1] = loss.item()
    return adapter, samples, losses, peft.get_peft_model_state_dict(model, save_embedding_layers=False)


def configure(lockstep, model, steps, packing=True):
    path = lockstep.folder / "talks.jsonl"
    path.write_text("".join(json.dumps({"messages": messages}) + "\n" for messages in TALKS))
    data = {"train": {"format": "chat", "path": path, "context": 128, "packing": packing}, "shuffle": False}
    changes = {"data": data, "model": model, "optimizer": {"type": "adamw"} | ADAMW}
    return lockstep.config(changes | {"train": {"global_batch": BATCH, "steps": steps, "log_every": 1}})


def test_the_ids_and_the_targets_are_those_of_transformers(lockstep, theirs):
    run = configure(lockstep, {"init_from": NAME, "lora": {}}, 1)
    for index, (ids, labels) in enumerate(theirs[1]):
        shown = json.loads(lockstep.run("plan", run.config, "--show-sample", index, "--json").stdout)
        assert (shown["input_ids"], shown["labels"]) == (ids, labels)


@pytest.mark.parametrize(("packing", "ranks"), [(False, None), (True, 3), (False, 3)])
def test_the_first_loss_is_that_of_transformers(lockstep, theirs, packing, ranks):
    _, samples, losses, _ = theirs
    run = configure(lockstep, {"init_from": NAME, "lora": {}}, 1, packing)
    lockstep.train(run, ranks=ranks, timeout=600)
    assert run.losses()[1] == pytest.approx(losses[1], abs=1e-3)
    assert run.steps()[1]["targets"] == sum(label >= 0 for _, labels in samples[:BATCH] for label in labels)


def test_from_the_same_adapter_ten_steps_follow_peft(lockstep, theirs):
    adapter, _, losses, trained = theirs
    run = configure(lockstep, {"init_from": adapter}, STEPS)
    lockstep.train(run, timeout=600)
    assert run.losses() == pytest.approx(losses, abs=1e-3)

    export = lockstep.folder / "export"
    lockstep.run("export", run.dir, export, "--adapter")
    assert json.loads((export / "adapter_config.json").read_text())["base_model_name_or_path"] == NAME
    first, ours = (load_file(folder / "adapter_model.safetensors") for folder in (adapter, export))
    assert ours.keys() == trained.keys()
    error, change = (
        torch.cat([(one[name] - trained[name]).flatten() for name in ours]).norm() for one in (ours, first)
    )
    assert error < 0.01 * change
    tokenizer = transformers.AutoTokenizer.from_pretrained(export)
    assert [tokenize(tokenizer, messages) for messages in TALKS] == theirs[1]
