"""A tiny chat model whose tokens are bytes, and conversations for it."""

import json

import numpy as np
from harness import write_safetensors

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL = {"<|endoftext|>": 256, "<|im_start|>": 257, "<|im_end|>": 258, "<|rare|>": 259}
WIDTH = 16


def write_chat_model(folder, template=CHATML, end="<|im_end|>", change=lambda weights: None):
    """As in SmolLM2, the token that ends a text also pads."""
    folder.mkdir(exist_ok=True)
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    vocabulary = {chr(byte): byte for byte in plain} | {chr(256 + n): byte for n, byte in enumerate(others)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes["max_position_embeddings"] = 512
    as_written = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    files = {
        "tokenizer.json": {
            "added_tokens": [
                {"id": id, "content": token, "special": True} | as_written for token, id in SPECIAL.items()
            ],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        },
        "tokenizer_config.json": {"eos_token": end, "pad_token": end, "chat_template": template},
        "config.json": {"model_type": "llama", "vocab_size": 260, "eos_token_id": SPECIAL[end]} | sizes,
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))

    dice = np.random.default_rng(0)
    projections = [*(f"self_attn.{name}" for name in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    weights = {f"model.layers.0.{name}_proj.weight": dice.normal(0, 0.2, (WIDTH, WIDTH)) for name in projections}
    weights |= {f"model.{name}.weight": np.ones(WIDTH) for name in norms}
    weights |= {name: dice.normal(0, 0.5, (260, WIDTH)) for name in ("model.embed_tokens.weight", "lm_head.weight")}
    change(weights)
    write_safetensors(folder / "model.safetensors", {name: array.astype("<f4") for name, array in weights.items()})
    return folder


def talk(*contents):
    """The user and the assistant take turns."""
    return {"messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(contents)]}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def chat_run(lockstep, rows, changes=None, name="run", **model):
    """A config that trains LoRA on talks.jsonl. With None for `rows`, the file is left as it is."""
    if rows is not None:
        write_rows(lockstep.folder / "talks.jsonl", rows)
    config = {
        "data.train": {"format": "chat", "path": "talks.jsonl", "context": 128},
        "model": {"init_from": write_chat_model(lockstep.folder / "model", **model), "lora": {"r": 2}},
        "train.global_batch": 4,
        "train.steps": 2,
    }
    return lockstep.config(config | (changes or {}), name=name)
