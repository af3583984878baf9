"""Models and data that the guards' tests share."""

import gzip
import os

import numpy as np
from downloads import FASHION_MNIST, need_fashion_mnist


def seeds(default):
    """LOCKSTEP_GUARD_SEEDS sets how many."""
    return range(1, 1 + int(os.environ.get("LOCKSTEP_GUARD_SEEDS", default)))


def mlp(*widths, activation="relu"):
    """Layers fc1, act1, fc2, and so on."""
    layers = [{"type": "flatten"}]
    for number, width in enumerate(widths, start=1):
        layers += [{"type": "linear", "out_features": width, "name": f"fc{number}"}]
        layers += [{"type": activation, "name": f"act{number}"}]
    return layers[:-1]


def sgd(lr, momentum=0.9):
    return {"type": "sgd", "lr": lr, "momentum": momentum}


def blobs(samples=256, classes=4, noise=0.5, seed=0):
    """(inputs, labels): each class is a cloud around a point of its own, in 8 dimensions."""
    random = np.random.default_rng(seed)
    labels = np.arange(samples) % classes
    inputs = random.normal(size=(classes, 8))[labels] + noise * random.normal(size=(samples, 8))
    return inputs.astype(np.float32), labels


def fashion_data(folder):
    """A config's `data`: Fashion-MNIST, unpacked once into `folder` so that each run starts quickly."""
    need_fashion_mnist()
    data = {}
    for split, prefix in ("train", "train"), ("eval", "t10k"):
        data[split] = {"format": "idx"}
        for key, name in ("inputs", "images-idx3"), ("labels", "labels-idx1"):
            unpacked = folder / f"{prefix}-{name}-ubyte"
            unpacked.write_bytes(gzip.decompress((FASHION_MNIST / f"{unpacked.name}.gz").read_bytes()))
            data[split][key] = str(unpacked)
    return data


def actions(run):
    """Each guard event as (step, guard, action, cause)."""
    return [(event["step"], event["guard"], event["action"], event["cause"]) for event in run.events("guard")]


def events_with(run, action):
    return [event for event in run.events("guard") if event["action"] == action]


def ending(run):
    """(status, verdict)"""
    end = run.events("end")[-1]
    return end["status"], end["verdict"]


def same_weights(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)
