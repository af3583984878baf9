"""From the same weights and data, 20 steps give PyTorch's losses, gradient norms, weights and evaluation."""

import pytest
from comparison import assert_matches_pytorch


def each(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases.keys())


def layer(kind, **options):
    return {"type": kind, **options}


each_device = pytest.mark.parametrize("device", ["cpu", "reference"])

# Unlike Adam, SGD shows a gradient that is wrong by a constant factor.
SGD = {"type": "sgd", "lr": 0.05, "momentum": 0.9}
OPTIMIZERS = {"sgd": SGD, "adam": {"type": "adam", "lr": 0.01}, "adamw": {"type": "adamw", "lr": 0.01}}
OPTIMIZER_OPTIONS = {
    "sgd-defaults": {"type": "sgd"},
    "sgd-decay": {"type": "sgd", "lr": 0.2, "weight_decay": 0.1},
    "sgd-nesterov": SGD | {"nesterov": True, "weight_decay": 0.1},
    "adam-defaults": {"type": "adam"},
    "adam-options": {"type": "adam", "lr": 0.02, "betas": [0.7, 0.9], "eps": 1e-2, "weight_decay": 0.1},
    "adamw-defaults": {"type": "adamw"},
    "adamw-options": {"type": "adamw", "lr": 0.02, "betas": [0.7, 0.9], "eps": 1e-2, "weight_decay": 0.3},
}
# The samples in all, and the micro-batch. The global batch is 16.
BATCHING = {
    "whole-batches": (48, None),
    "micro-batches": (48, 3),
    "short-last-batch": (43, None),
    "one-sample-left": (33, None),
    "micro-batches-and-two-samples-left": (34, 5),
}
ACTIVATIONS = {
    "relu": layer("relu"),
    "gelu": layer("gelu"),
    "gelu-tanh": layer("gelu", approximate="tanh"),
    "tanh": layer("tanh"),
    "sigmoid": layer("sigmoid"),
}
IMAGE_LAYERS = {
    "two-blocks": [
        *[layer("conv2d", out_channels=16, kernel_size=3, padding=1), layer("relu"), layer("max_pool2d", kernel_size=2)]
        * 2
    ],
    "strided-and-dilated": [
        layer("conv2d", out_channels=5, kernel_size=[2, 3], stride=[1, 2], padding=[0, 2]),
        layer("tanh"),
        layer("conv2d", out_channels=7, kernel_size=3, stride=2, dilation=[2, 1], bias=False),
    ],
    "grouped": [
        layer("conv2d", out_channels=6, kernel_size=5, padding="same", groups=3),
        layer("gelu"),
        layer("conv2d", out_channels=4, kernel_size=1, groups=2),
    ],
    "overlapping-pool": [
        layer("conv2d", out_channels=3, kernel_size=2),
        layer("max_pool2d", kernel_size=3, stride=2, padding=1),
        layer("sigmoid"),
    ],
}
SCHEDULES = {
    "constant": {"type": "constant", "warmup_steps": 5},
    "cosine": {"type": "cosine"},
    "cosine-with-warm-up": {"type": "cosine", "warmup_steps": 4, "min_lr": 0.002},
    "linear": {"type": "linear", "warmup_steps": 3, "min_lr": 0.001},
    "step": {"type": "step", "warmup_steps": 2, "step_size": 6, "gamma": 0.5},
    "noam": {"type": "noam", "warmup_steps": 4},
}


@each("batching", BATCHING)
@pytest.mark.parametrize("ranks", [1, 2, 3])
@each("optimizer", OPTIMIZERS)
def test_any_split_of_the_batch_matches(lockstep, optimizer, ranks, batching):
    samples, micro_batch = batching
    changes = {"optimizer": optimizer, "train.micro_batch": micro_batch}
    assert_matches_pytorch(lockstep, changes, ranks=ranks, samples=samples)


@each_device
def test_a_rank_that_never_has_a_sample_matches(lockstep, device):
    assert_matches_pytorch(lockstep, {"device": device, "optimizer": SGD, "train.global_batch": 2}, ranks=3)


@each_device
@each("optimizer", OPTIMIZER_OPTIONS)
def test_the_optimizers_options_match(lockstep, optimizer, device):
    assert_matches_pytorch(lockstep, {"device": device, "optimizer": optimizer}, ranks=2)


@each_device
@each("activation", ACTIVATIONS)
def test_each_activation_matches(lockstep, activation, device):
    hidden = [layer("linear", out_features=19), activation, layer("linear", out_features=7, bias=False), activation]
    changes = {"device": device, "optimizer": SGD, "model.layers": [*hidden, layer("linear", out_features=4)]}
    assert_matches_pytorch(lockstep, changes, ranks=2)


@each_device
@each("layers", IMAGE_LAYERS)
def test_convolutions_and_pools_match(lockstep, layers, device):
    changes = {
        "device": device,
        "optimizer": SGD | {"lr": 0.02},
        "model.layers": [*layers, layer("flatten"), layer("linear", out_features=4)],
        "data.normalize": {"mean": [0.1, -0.2, 0.3], "std": [1.5, 0.8, 1.0]},
        "train.micro_batch": 5,
    }
    assert_matches_pytorch(lockstep, changes, ranks=2, shape=(3, 11, 9))


@each_device
def test_label_smoothing_matches(lockstep, device):
    changes = {"device": device, "optimizer": SGD, "loss": {"type": "cross_entropy", "label_smoothing": 0.2}}
    assert_matches_pytorch(lockstep, changes, ranks=2)


@each_device
def test_squared_error_is_a_mean_over_elements(lockstep, device):
    changes = {"device": device, "optimizer": SGD, "loss": {"type": "mse"}, "train.micro_batch": 4}
    assert_matches_pytorch(lockstep, changes, ranks=3, targets=(4,))


@each_device
@each("optimizer", OPTIMIZERS)
def test_clipping_matches(lockstep, optimizer, device):
    limit = 0.5
    changes = {"device": device, "optimizer": optimizer | {"weight_decay": 0.05}, "train.clip_grad_norm": limit}
    run = assert_matches_pytorch(lockstep, changes, ranks=2)
    assert {line["grad_norm"] > limit for line in run.steps().values()} == {True, False}


@each("schedule", SCHEDULES)
def test_each_schedule_matches(lockstep, schedule):
    optimizer = OPTIMIZERS["adamw"] | {"weight_decay": 0.3}
    assert_matches_pytorch(lockstep, {"optimizer": optimizer, "schedule": schedule}, ranks=1)


@each_device
def test_a_bucket_for_each_tensor_matches(lockstep, device):
    assert_matches_pytorch(lockstep, {"device": device, "optimizer": SGD, "distributed.bucket_mb": 1e-5}, ranks=3)


@each_device
@each("optimizer", OPTIMIZERS)
def test_reproducible_mode_matches(lockstep, optimizer, device):
    changes = {"device": device, "optimizer": optimizer, "train.reproducible": True, "train.micro_batch": 3}
    assert_matches_pytorch(lockstep, changes, ranks=3)
