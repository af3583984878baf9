"""Exports the model of torchvision or transformers that a config's preset stands for.

python -m bench.archives CONFIG ARCHIVE
"""

import json
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.workloads import Config


def library_model(model: Config) -> nn.Module:
    keys = {key: value for key, value in model.items() if key != "type"}
    if model["type"] == "gpt2":
        from transformers import GPT2Config, GPT2LMHeadModel

        dropout = dict.fromkeys(["embd_pdrop", "attn_pdrop", "resid_pdrop"], keys.pop("dropout", 0))
        config = GPT2Config(**keys, **dropout, use_cache=False, bos_token_id=None, eos_token_id=None)
        gpt2: nn.Module = GPT2LMHeadModel(config)  # type: ignore[no-untyped-call]
        return gpt2

    from torchvision.models import get_model  # type: ignore[import-untyped]

    resnet: nn.Module = get_model(f"resnet{keys['depth']}", num_classes=keys["num_classes"])
    if keys.get("stem") == "small":
        resnet.conv1, resnet.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return resnet


def example_of(data: Config) -> Tensor:
    """Takes the keys of the format "synthetic"."""
    return torch.zeros(2, *data["shape"], dtype=torch.long if data["task"] == "tokens" else torch.float)


def export(module: nn.Module, example: Tensor, path: Path) -> None:
    torch.export.save(torch.export.export(module, (example,), dynamic_shapes=({0: torch.export.Dim("batch")},)), path)


if __name__ == "__main__":
    config = json.loads(Path(sys.argv[1]).read_text())
    export(library_model(config["model"]), example_of(config["data"]["train"]), Path(sys.argv[2]))
