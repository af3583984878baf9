"""Small jobs that between them reach every kind of kernel, cuDNN's fused ones too."""

import json
from pathlib import Path
from typing import Any

from lockstep.gpu_check.small_files import write_files

STEPS = 12
ARCHIVE = Path(__file__).resolve().with_name("imported.pt2")  # See peer/imported.py.

Json = dict[str, Any]


def conv(channels: int, size: int, **more: object) -> Json:
    return {"type": "conv2d", "out_channels": channels, "kernel_size": size, "padding": size // 2, **more}


def gpt2(dropout: float) -> Json:
    return {
        "data": {"train": {"format": "synthetic", "task": "tokens", "samples": 25, "shape": [9], "classes": 21}},
        "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 16, "dropout": dropout},
        "optimizer": {"type": "sgd", "lr": 0.2, "weight_decay": 0.01, "decay_vectors": False},
        "train": {"global_batch": 8, "micro_batch": 4},
    }


# Each epoch ends on a batch of one sample, which leaves all ranks but the first empty.
IMAGES = {
    "data": {"train": {"format": "synthetic", "task": "classes", "samples": 97, "shape": [3, 8, 8], "classes": 5}},
    "optimizer": {"type": "sgd", "lr": 0.05, "momentum": 0.9},
    "train": {"global_batch": 32, "micro_batch": 8},
}

CNN = [
    conv(8, 3),
    {"type": "relu"},
    {"type": "max_pool2d", "kernel_size": 2},
    conv(16, 3, padding=0),
    {"type": "gelu"},
    {"type": "flatten"},
    {"type": "dropout", "p": 0.1},
    {"type": "linear", "out_features": 5},
]

# A stem, a block with a shortcut, and a branch whose 3 channels are too few for cuDNN's batch norm.
RESNET = [
    conv(8, 3, bias=False),
    {"type": "batch_norm"},
    {"type": "relu"},
    {"type": "max_pool2d", "kernel_size": 3, "stride": 2, "padding": 1, "name": "stem"},
    conv(8, 3, bias=False),
    {"type": "batch_norm", "name": "block"},
    {"type": "add", "inputs": ["block", "stem"]},
    {"type": "relu", "name": "trunk"},
    conv(3, 1, bias=False),
    {"type": "batch_norm"},
    {"type": "tanh", "name": "branch"},
    {"type": "concat", "inputs": ["trunk", "branch"]},
    {"type": "global_avg_pool"},
    {"type": "flatten"},
    {"type": "linear", "out_features": 5},
]

# The layers that are written in primitives.
GATED = [
    conv(8, 3, stride=2),
    {"type": "group_norm", "num_groups": 2},
    {"type": "leaky_relu", "name": "trunk"},
    {"type": "global_avg_pool", "keepdim": True},
    conv(8, 1),
    {"type": "sigmoid", "name": "gate"},
    {"type": "mul", "inputs": ["trunk", "gate"]},
    {"type": "upsample", "size": [3, 5], "mode": "bilinear"},
    {"type": "upsample", "scale_factor": [2, 1.5]},
    conv(2, 1),
    {"type": "silu"},
    {"type": "flatten"},
    {"type": "rms_norm"},
    {"type": "linear", "out_features": 5},
]

# Without dropout in its attention, which cuDNN then takes.
BERT = {
    "type": "bert",
    "num_hidden_layers": 1,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 2,
    "attention_probs_dropout_prob": 0,
    "initializer_range": 0.2,
}

MODELS: dict[str, Json] = {
    "cnn": IMAGES | {"model": {"layers": CNN}},
    "resnet": IMAGES | {"model": {"layers": RESNET}},
    "gated": IMAGES | {"model": {"layers": GATED}},
    "imported": IMAGES | {"model": {"type": "exported", "path": str(ARCHIVE)}},
    "gpt2": gpt2(dropout=0),
    "gpt2 with dropout": gpt2(dropout=0.1),
    "llama with LoRA": {
        "data": {"train": {"format": "chat", "path": "chats.jsonl", "context": 32}},
        "model": {"init_from": "llama", "lora": {"r": 8, "alpha": 16, "dropout": 0.1}},
        "optimizer": {"type": "sgd", "lr": 0.1},
        "train": {"global_batch": 4, "micro_batch": 4},  # Only a packed step of one pass is captured.
    },
    "bert": {
        "data": {"train": {"format": "csv", "path": "texts.csv", "text": "text", "label": "label", "context": 16}},
        "model": BERT,
        "optimizer": {"type": "sgd", "lr": 0.1},
        "train": {"global_batch": 8, "micro_batch": 4},
    },
    "node_embedding": {
        "data": {"train": {"format": "edges", "path": "edges.txt", "negatives": 3}},
        "model": {"type": "node_embedding", "dim": 12},
        "loss": {"type": "negative_sampling"},
        "optimizer": {"type": "sgd", "lr": 20},
        "train": {"global_batch": 32, "micro_batch": 16},
    },
}


def config_of(model: str) -> Json:
    train = MODELS[model]["train"] | {"steps": STEPS, "log_every": 1, "threads": 1}
    return MODELS[model] | {"train": train, "distributed": {"bucket_mb": 0.001, "timeout_s": 120}}


def write_job(folder: Path, model: str, device: str) -> Path:
    write_files(folder)
    path = folder / "config.json"
    path.write_text(json.dumps(config_of(model) | {"device": device, "run_dir": str(folder / "run")}))
    return path
