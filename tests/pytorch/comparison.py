"""Trains one config in lockstep and in single-process PyTorch, and compares all that they report."""

import json
import math

import pytest
import torch
from safetensors.torch import load_file, save_file

from bench.peer import build_loss, build_model, build_optimizer

STEPS = 20
EVAL_SAMPLES = 37


def close_to(expected):
    return pytest.approx(expected, abs=1e-4)


def rate(config, step):
    lr, schedule = config["optimizer"].get("lr", 1e-3), config.get("schedule", {})
    warmup, min_lr = schedule.get("warmup_steps", 0), schedule.get("min_lr", 0)
    if step <= warmup:
        return lr * step / warmup
    progress = (step - warmup) / (STEPS - warmup)
    return {
        "constant": lambda: lr,
        "cosine": lambda: min_lr + (lr - min_lr) * (1 + math.cos(math.pi * progress)) / 2,
        "linear": lambda: lr + (min_lr - lr) * progress,
        "step": lambda: lr * schedule.get("gamma", 0.1) ** ((step - 1) // schedule["step_size"]),
        "noam": lambda: lr * math.sqrt(warmup / step),
    }[schedule.get("type", "constant")]()


def make_samples(count, shape, targets):
    """`targets` is a number of classes, or the shape of a real-valued target."""
    inputs = torch.randn(count, *shape)
    if isinstance(targets, int):
        return inputs, inputs.flatten(1)[:, :targets].argmax(1)
    return inputs, torch.randn(count, *targets)


def for_pytorch(config, inputs, labels):
    """In double precision, so that a difference is lockstep's error and not the sum of two."""
    inputs = inputs.double()
    if normalize := config["data"].get("normalize"):
        mean, std = (torch.tensor(normalize[key]).view(-1, *[1] * (inputs.dim() - 2)) for key in ("mean", "std"))
        inputs = (inputs - mean) / std
    return inputs, labels.double() if labels.is_floating_point() else labels


def train_in_pytorch(config, model, optimizer, inputs, labels):
    """Yields the `step` line that each step should have, with the outputs and labels of its batch."""
    loss_of = build_loss(config)
    batches = torch.arange(len(inputs)).split(config["train"]["global_batch"])
    for step in range(1, STEPS + 1):
        epoch, position = divmod(step - 1, len(batches))
        batch = batches[position]
        optimizer.zero_grad()
        outputs = model(inputs[batch])
        loss = loss_of(outputs, labels[batch])
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), config["train"].get("clip_grad_norm", math.inf))
        lr = optimizer.param_groups[0]["lr"] = rate(config, step)
        optimizer.step()
        line = {
            "step": step,
            "epoch": epoch + 1,
            "samples": len(batch),
            "loss": close_to(loss.item()),
            "grad_norm": pytest.approx(norm.item(), rel=1e-3),
            "lr": pytest.approx(lr, rel=1e-6),
        }
        yield line, outputs.detach(), labels[batch]


def rank_losses(config, ranks, outputs, labels):
    shares = zip(outputs.tensor_split(ranks), labels.tensor_split(ranks), strict=True)
    return [close_to(build_loss(config)(*share).item()) if len(share[0]) else None for share in shares]


@torch.no_grad()
def evaluate_in_pytorch(config, model, inputs, labels):
    outputs = model.eval()(inputs)
    loss = build_loss(config)(outputs, labels).item()
    line = {"samples": len(inputs), "loss": close_to(loss)}
    if labels.is_floating_point():
        return line | {"rmse": close_to(math.sqrt(loss))}
    return line | {"accuracy": close_to((outputs.argmax(1) == labels).double().mean().item())}


def assert_has(line, expected):
    assert {key: line[key] for key in expected} == expected


def assert_checkpoint_holds(folder, model, optimizer):
    def assert_close(ours, theirs):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4, check_dtype=False)

    assert_close(load_file(folder / "model.safetensors"), model.state_dict())
    saved = load_file(folder / "optimizer.safetensors")
    assert saved.pop("step").item() == STEPS
    saved.pop("fixed_point_exponents", None)  # Reproducible mode's scales have no counterpart.
    states = {name: optimizer.state[weight] for name, weight in model.named_parameters()}
    assert_close(
        saved, {f"{name}.{key}": states[name][key] for name in states for key in states[name] if key != "step"}
    )


def assert_matches_pytorch(lockstep, changes, *, ranks, samples=43, shape=(8,), targets=4):
    """Both start from PyTorch's initial weights. Returns lockstep's run."""
    torch.manual_seed(0)
    training, held_out = make_samples(samples, shape, targets), make_samples(EVAL_SAMPLES, shape, targets)
    initial_weights = lockstep.folder / "initial.safetensors"
    setting = {
        "data.train": lockstep.npy(*training),
        "data.eval": lockstep.npy(*held_out, name="eval"),
        "data.shuffle": False,
        "model.init_from": initial_weights,
        "train.steps": STEPS,
    }
    run = lockstep.config(changes | setting)
    config = json.loads(run.config.read_text())
    model = build_model(config, shape)
    save_file(model.state_dict(), initial_weights)
    lockstep.train(run, ranks=ranks)

    lines = run.steps()
    assert list(lines) == list(range(1, STEPS + 1))
    optimizer = build_optimizer(config, model.double().parameters())
    for expected, outputs, labels in train_in_pytorch(config, model, optimizer, *for_pytorch(config, *training)):
        # Reproducible mode deals out whole micro-batches, so there the shares differ.
        if not config["train"].get("reproducible"):
            expected["rank_loss"] = rank_losses(config, ranks, outputs, labels)
        assert_has(lines[expected["step"]], expected)

    assert_checkpoint_holds(run.checkpoint(STEPS), model, optimizer)
    assert_has(run.events("eval")[-1], evaluate_in_pytorch(config, model, *for_pytorch(config, *held_out)))
    return run
