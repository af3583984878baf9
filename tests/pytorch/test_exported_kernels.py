"""An imported ResNet or GPT-2 is as fast as the preset, since it runs the same kernels."""

import json
from collections import Counter

import pytest
import transformers
from lockstep.gpu_check.peer.gpt import Gpt2
from torch import nn

from bench.archives import example_of, export, library_model

IMAGES = {"format": "synthetic", "task": "classes", "samples": 8, "shape": [3, 40, 40], "classes": 10}
TOKENS = {"format": "synthetic", "task": "tokens", "samples": 8, "shape": [12], "classes": 30}
RESNET = {"type": "resnet", "depth": 18, "num_classes": 10}
SIZES = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 14, "vocab_size": 30}
GPT2 = {"type": "gpt2", **SIZES}


def resnet_of_transformers(_):
    sizes = {"embedding_size": 64, "hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "num_labels": 10}
    return transformers.ResNetForImageClassification(transformers.ResNetConfig(layer_type="basic", **sizes))


def nano_gpt(_):
    return nn.Sequential(Gpt2(**SIZES), nn.Unflatten(0, (-1, *TOKENS["shape"])))


def kernels(lockstep, name, data, model, precision):
    """How often one step launches each."""
    changes = {"data.train": data, "model": model, "precision": precision, "optimizer": {"type": "sgd", "lr": 0}}
    run = lockstep.config(changes | {"train.global_batch": 3, "train.steps": 1}, name=f"{name}-{precision}")
    lockstep.train(run, "--profile")
    events = json.loads((run.dir / "trace.json").read_text())["traceEvents"]
    ops = [event["name"].split(",")[0] for event in events if event.get("cat") in ("forward", "backward")]
    # With a weight of [in, out], as transformers has them, these two change places.
    return Counter(op.replace("linear_input_gradient", "linear") for op in ops)


@pytest.mark.parametrize(
    ("data", "preset", "build"),
    [
        (IMAGES, RESNET, library_model),
        (IMAGES, RESNET, resnet_of_transformers),
        (TOKENS, GPT2 | {"dropout": 0.1}, library_model),
        (TOKENS, GPT2, nano_gpt),
    ],
    ids=["torchvision's ResNet", "transformers' ResNet", "transformers' GPT-2", "nanoGPT"],
)
def test_an_imported_model_runs_the_kernels_of_its_preset(lockstep, data, preset, build):
    export(build(preset), example_of(data), lockstep.folder / "net.pt2")
    for precision in "fp32", "bf16":
        expected = kernels(lockstep, "preset", data, preset, precision)
        assert expected.total() > 40
        assert kernels(lockstep, "imported", data, {"type": "exported", "path": "net.pt2"}, precision) == expected
