"""What bench.ddp trains for a config with LoRA on chats."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from bench.peer import Section

NO_TARGET = -100


def build_adapted_model(config: Section) -> nn.Module:
    section, lora = config["model"], config["model"]["lora"]
    dtype = torch.bfloat16 if config["precision"] == "bf16" else torch.float32
    base = transformers.AutoModelForCausalLM.from_pretrained(section["init_from"], dtype=dtype, use_cache=False)
    options = peft.LoraConfig(r=lora["r"], lora_alpha=lora["alpha"], target_modules=lora["target_modules"])
    model: nn.Module = peft.get_peft_model(base, options).train()
    return model


def ids_and_labels(tokenizer: Any, messages: list[dict[str, str]]) -> tuple[torch.Tensor, torch.Tensor]:
    def ids_of(turns: list[dict[str, str]], prompts: bool = False) -> list[int]:
        return list(tokenizer.apply_chat_template(turns, add_generation_prompt=prompts)["input_ids"])

    ids = ids_of(messages)
    labels = [NO_TARGET] * len(ids)
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            start = len(ids_of(messages[:index], prompts=True))
            end = ids.index(tokenizer.eos_token_id, start) + 1
            labels[start:end] = ids[start:end]
    return torch.tensor(ids), torch.tensor(labels)


def padded_batches(config: Section, rank: int, ranks: int) -> Iterator[dict[str, torch.Tensor]]:
    """lockstep's batches, dealt as by DistributedSampler. Each rank pads to its own longest, beforehand."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(config["model"]["init_from"])
    lines = Path(config["data"]["train"]["path"]).read_text().splitlines()
    size = config["train"]["global_batch"]
    batches = []
    for first in range(0, len(lines), size):
        own = lines[first : first + size][rank::ranks]
        ids, labels = zip(*(ids_and_labels(tokenizer, json.loads(line)["messages"]) for line in own), strict=True)
        batches.append(
            {
                "input_ids": pad_sequence(list(ids), batch_first=True),
                "attention_mask": pad_sequence([torch.ones_like(one) for one in ids], batch_first=True),
                "labels": pad_sequence(list(labels), batch_first=True, padding_value=NO_TARGET),
            }
        )
    return itertools.cycle(batches)
