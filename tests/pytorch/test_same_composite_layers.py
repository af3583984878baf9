"""The layers that are written in primitives compute and train as PyTorch's do."""

import subprocess

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from twins import SGD, assert_twins, sgd


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def labelled(*shape, scale=1):
    return scale * torch.randn(60, *shape), torch.randint(3, (60,))


def between(layer, module, shape):
    """The layer after a convolution, whose weights show its gradient, and before a head. As a config and a module."""
    features = module(torch.zeros(2, 4, *shape)).numel() // 2
    model = nn.Sequential(nn.Conv2d(2, 4, 1), module, nn.Flatten(), nn.Linear(features, 3))
    first = {"type": "conv2d", "out_channels": 4, "kernel_size": 1}
    return {"model.layers": [first, layer, {"type": "flatten"}, {"type": "linear", "out_features": 3}]}, model


def upsample(**options):
    return {"type": "upsample"} | options, lambda: nn.Upsample(**options)


LAYERS = {
    "silu": ({"type": "silu"}, nn.SiLU),
    "leaky_relu": ({"type": "leaky_relu"}, nn.LeakyReLU),
    "rms_norm": ({"type": "rms_norm", "normalized_shape": [3, 5]}, lambda: nn.RMSNorm([3, 5])),
    "bare rms_norm": (
        {"type": "rms_norm", "normalized_shape": 5, "eps": 0.1, "elementwise_affine": False},
        lambda: nn.RMSNorm(5, 0.1, elementwise_affine=False),
    ),
    "group_norm": ({"type": "group_norm", "num_groups": 2}, lambda: nn.GroupNorm(2, 4)),
    "bare group_norm": (
        {"type": "group_norm", "num_groups": 4, "eps": 0.1, "affine": False},
        lambda: nn.GroupNorm(4, 4, 0.1, affine=False),
    ),
    "nearest by 2": upsample(scale_factor=2),
    "nearest by fractions": upsample(scale_factor=(2.5, 1.7)),
    "nearest to a size": upsample(size=(7, 3)),
    "bilinear by fractions": upsample(scale_factor=(2.5, 0.7), mode="bilinear"),
    "bilinear to a size": upsample(size=8, mode="bilinear"),
    "bilinear by its corners": upsample(size=(1, 9), mode="bilinear", align_corners=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_trains_as_in_pytorch(lockstep, name):
    layer, make = LAYERS[name]
    changes, model = between(layer, make(), (3, 5))
    for weight in model[1].parameters():
        nn.init.normal_(weight)
    assert_twins(lockstep, changes, model, labelled(2, 3, 5))


@pytest.mark.parametrize("name", [name for name in LAYERS if " " not in name])
def test_huge_inputs_give_no_nan_in_values_or_gradients(lockstep, name):
    layer, make = LAYERS[name]
    changes, _ = between(layer, make(), (3, 5))
    inputs, labels = labelled(2, 3, 5, scale=1e15)
    inputs[::2] = 1e15  # With no variance at all.
    data = {"data": {"train": lockstep.npy(inputs, labels)}, "train.steps": 1, "optimizer": SGD | {"lr": 1e-30}}
    run = lockstep.config(changes | data)
    lockstep.train(run)
    (step,) = run.steps().values()
    assert 0 < step["grad_norm"] < float("inf")
    assert 0 < step["loss"] < float("inf")


def test_the_norms_start_with_pytorchs_values(lockstep):
    norms = [{"type": "group_norm", "num_groups": 2}, {"type": "rms_norm"}]
    run = lockstep.config({"model.layers": norms, "optimizer": {"type": "sgd", "lr": 1e-30}, "train.steps": 1})
    lockstep.train(run)
    expected = nn.Sequential(nn.GroupNorm(2, 8), nn.RMSNorm(8)).state_dict()
    torch.testing.assert_close(load_file(run.checkpoint() / "model.safetensors"), dict(expected))


class Excited(nn.Module):
    """A block with squeeze-and-excite, a gate that is broadcast the other way, and a sum of all three shapes."""

    LAYERS = (
        {"type": "conv2d", "name": "down", "out_channels": 4, "kernel_size": 3, "stride": 2, "padding": 1},
        {"type": "group_norm", "name": "groups", "num_groups": 2},
        {"type": "leaky_relu", "name": "trunk", "negative_slope": 0.2},
        {"type": "global_avg_pool", "keepdim": True},
        {"type": "conv2d", "name": "excite", "out_channels": 4, "kernel_size": 1},
        {"type": "sigmoid", "name": "channels"},
        {"type": "conv2d", "name": "places", "inputs": ["trunk"], "out_channels": 1, "kernel_size": 1},
        {"type": "mul", "name": "gated", "inputs": ["channels", "places", "trunk"]},
        {"type": "add", "inputs": ["places", "excite", "gated"]},
        {"type": "upsample", "scale_factor": 2, "mode": "bilinear"},
        {"type": "flatten"},
        {"type": "rms_norm", "name": "rms"},
        {"type": "linear", "name": "head", "out_features": 3},
    )

    def __init__(self):
        super().__init__()
        self.down, self.groups = nn.Conv2d(2, 4, 3, 2, 1), nn.GroupNorm(2, 4)
        self.excite, self.places = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 1, 1)
        self.rms, self.head = nn.RMSNorm(96), nn.Linear(96, 3)

    def forward(self, x):
        trunk = functional.leaky_relu(self.groups(self.down(x)), 0.2)
        excited, places = self.excite(trunk.mean((2, 3), keepdim=True)), self.places(trunk)
        gated = places + excited + excited.sigmoid() * places * trunk
        return self.head(self.rms(functional.interpolate(gated, scale_factor=2, mode="bilinear").flatten(1)))


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"device": "reference"}, {}),
        ({"train.micro_batch": 2}, {"ranks": 2}),
        ({"train.micro_batch": 2, "train.reproducible": True}, {"ranks": 2}),
        ({"device": "reference", "precision": "bf16"}, {"tolerance": 0.03}),
    ],
    ids=["reference", "micro-batches", "reproducible", "bf16"],
)
def test_a_gated_block_trains_as_in_pytorch_and_its_norms_do_not_decay(lockstep, changes, options):
    model = Excited()
    matrices, vectors = ([weight for weight in model.parameters() if (weight.dim() > 1) == big] for big in (1, 0))
    optimizer = sgd([{"params": matrices}, {"params": vectors, "weight_decay": 0}], weight_decay=0.5)
    changes |= {"model.layers": Excited.LAYERS, "optimizer": SGD | {"weight_decay": 0.5, "decay_vectors": False}}
    assert_twins(lockstep, changes, model, labelled(2, 4, 6), optimizer=optimizer, **options)


def test_cached_decoding_through_rms_norm_and_a_gate_gives_pytorchs_text(lockstep):
    layers = [
        {"type": "embedding", "name": "tokens", "embedding_dim": 8},
        {"type": "attention", "name": "mix", "num_heads": 2, "is_causal": True},
        {"type": "rms_norm", "name": "norm"},
        {"type": "leaky_relu", "name": "gate"},
        {"type": "mul", "inputs": ["gate", "tokens"]},
        {"type": "linear", "name": "head", "out_features": 128},
    ]
    tokens = {"format": "synthetic", "task": "tokens", "samples": 32, "shape": [16], "classes": 128}
    run = lockstep.config({"data.train": tokens, "model.layers": layers, "train.steps": 2})
    lockstep.train(run)
    mix = nn.MultiheadAttention(8, 2, batch_first=True)
    model = nn.ModuleDict(
        {"tokens": nn.Embedding(128, 8), "mix": mix, "norm": nn.RMSNorm(8), "head": nn.Linear(8, 128)}
    )
    model.load_state_dict(load_file(run.checkpoint() / "model.safetensors"))

    ids = list(b"abc")
    for _ in range(10):
        x = model["tokens"](torch.tensor([ids]))
        mixed = mix(x[:, -1:], x, x)[0]
        ids.append(model["head"](functional.leaky_relu(model["norm"](mixed)) * x[:, -1:]).argmax().item())
    command = [lockstep.executable, "generate", run.dir, "--prompt", "abc", "--max-tokens", "10", "--temperature", "0"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == bytes(ids) + b"\n"
