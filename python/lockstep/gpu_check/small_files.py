"""The files that the small jobs read. Every call writes the same bytes."""

import json
import random
import struct
from pathlib import Path

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 264,
    "max_position_embeddings": 131072,
    "tie_word_embeddings": True,
}
CHAT_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
WORDS = ("a", "be", "cat", "do", "end", "far", "go", "hi")


def write_files(folder: Path) -> None:
    write_edges(folder / "edges.txt")
    write_chats(folder / "chats.jsonl")
    write_texts(folder / "texts.csv")
    write_llama(folder / "llama")


def write_edges(path: Path) -> None:
    """Each of 40 nodes in a ring is linked to the next two."""
    path.write_text("".join(f"{i} {(i + gap) % 40}\n" for i in range(40) for gap in (1, 2)))


def phrase(number: int) -> list[str]:
    """One to four words, which differ for each number below 32."""
    return [WORDS[(number // 4 + 3 * place) % len(WORDS)] for place in range(1 + number % 4)]


def write_chats(path: Path) -> None:
    """Conversations of uneven length, whose answer repeats the last word."""
    chats = (
        [{"role": "user", "content": " ".join(words)}, {"role": "assistant", "content": words[-1]}]
        for words in map(phrase, range(25))
    )
    path.write_text("".join(json.dumps({"messages": messages}) + "\n" for messages in chats))


def write_texts(path: Path) -> None:
    rows = (f"{' '.join(words)},{'long' if len(words) > 2 else 'short'}\n" for words in map(phrase, range(25)))
    path.write_text("text,label\n" + "".join(rows))


def write_llama(folder: Path) -> None:
    """A Hugging Face folder, with random weights in bf16 and a tokenizer of bytes."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(LLAMA))
    (folder / "tokenizer.json").write_text(json.dumps(byte_tokenizer(["<|end|>", "<|user|>", "<|assistant|>"])))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|end|>", "chat_template": CHAT_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    shapes = {
        "model.embed_tokens": [264, 32],
        "model.layers.0.input_layernorm": [32],
        "model.layers.0.self_attn.q_proj": [64, 32],
        "model.layers.0.self_attn.k_proj": [32, 32],
        "model.layers.0.self_attn.v_proj": [32, 32],
        "model.layers.0.self_attn.o_proj": [32, 64],
        "model.layers.0.post_attention_layernorm": [32],
        "model.layers.0.mlp.gate_proj": [40, 32],
        "model.layers.0.mlp.up_proj": [40, 32],
        "model.layers.0.mlp.down_proj": [32, 40],
        "model.norm": [32],
    }
    (folder / "model.safetensors").write_bytes(random_weights(shapes))


def byte_tokenizer(special: list[str]) -> dict[str, object]:
    # A byte that is not printable is spelled with the next character from U+0100 on.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    characters = [*map(chr, printable), *map(chr, range(256, 512 - len(printable)))]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    return {
        "added_tokens": [{"id": 256 + i, "content": token, "special": True} for i, token in enumerate(special)],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": {character: i for i, character in enumerate(characters)}, "merges": []},
    }


def random_weights(shapes: dict[str, list[int]]) -> bytes:
    """As a safetensors file. A vector is a norm's weight, and lies near 1."""
    draw = random.Random(0).random
    header: dict[str, object] = {}
    data = b""
    for name, shape in shapes.items():
        count, middle = (shape[0], 1) if len(shape) == 1 else (shape[0] * shape[1], 0)
        values = b"".join(struct.pack("<f", middle + (draw() - 0.5) / 2)[2:] for _ in range(count))
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [len(data), len(data + values)]}
        data += values
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data
