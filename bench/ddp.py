"""One rank of PyTorch's DistributedDataParallel, tuned for speed, on a config with generated data."""

import argparse
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.distributed as dist
from lockstep.gpu_check.peer.feed import Normalize, feed, read_samples
from torch import nn

from bench.peer import Section, build_loss, build_model, build_optimizer


def ready_batches(config: Section, rank: int, ranks: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """This rank's share of an epoch, made beforehand so that no loader slows the step."""
    data, batch = config["data"]["train"], config["train"]["global_batch"]
    if data["task"] == "tokens":
        samples = torch.randint(data["classes"], (data["samples"] // batch, batch, data["shape"][0] + 1))
        return [(ids[:, :-1].contiguous(), ids[:, 1:].flatten()) for ids in samples.tensor_split(ranks, dim=1)[rank]]
    centres = torch.randn(data["classes"], *data["shape"])
    steps = torch.randint(data["classes"], (data["samples"] // batch, batch))
    shares = steps.tensor_split(ranks, dim=1)[rank].contiguous()
    return [((2 * centres[labels] + torch.randn(len(labels), *data["shape"])) / 5**0.5, labels) for labels in shares]


def batches_of(
    config: Section, device: torch.device, layout: torch.memory_format
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    rank, ranks, data = dist.get_rank(), dist.get_world_size(), config["data"]
    if data["train"]["format"] == "synthetic":
        ready = ready_batches(config, rank, ranks)
        return itertools.cycle(
            [(inputs.to(device, memory_format=layout), labels.to(device)) for inputs, labels in ready]
        )
    inputs, labels = (part.tensor_split(ranks)[rank] for part in read_samples(data["train"]))
    share = len(range(rank, config["train"]["global_batch"], ranks))
    prepare = Normalize(**data["normalize"]).to(device) if "normalize" in data else nn.Identity()
    return ((prepare(inputs), labels) for inputs, labels in feed(inputs, labels, share, device))


def sample_shape(config: Section) -> list[int]:
    source = config["data"]["train"]
    return list(source["shape"] if "shape" in source else read_samples(source)[0].shape[1:])


def tuned_model(config: Section, device: torch.device, layout: torch.memory_format, mode: str) -> nn.Module:
    model = build_model(config, sample_shape(config)).to(device)
    for layer in model.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = True
        elif isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=layout)
    parallel = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if mode != "eager":
        parallel.compile(mode=mode)
    return parallel


def model_and_losses(config: Section, device: torch.device, mode: str) -> tuple[nn.Module, Iterator[torch.Tensor]]:
    """Taking a loss runs the forward pass on the next batch."""
    if "lora" in config["model"]:
        # Only here, since transformers would add to the other workloads' memory.
        from bench.peft_peer import build_adapted_model, padded_batches

        adapted = nn.parallel.DistributedDataParallel(
            build_adapted_model(config).to(device), gradient_as_bucket_view=True, broadcast_buffers=False
        )
        chats = padded_batches(config, dist.get_rank(), dist.get_world_size())
        return adapted, (adapted(**{key: value.to(device) for key, value in batch.items()}).loss for batch in chats)
    layout = torch.channels_last if len(sample_shape(config)) == 3 else torch.contiguous_format
    model, loss_of = tuned_model(config, device, layout, mode), build_loss(config)
    return model, (loss_of(model(inputs), labels) for inputs, labels in batches_of(config, device, layout))


def train(config: Section, device: torch.device, mode: str) -> None:
    rank = dist.get_rank()
    model, losses = model_and_losses(config, device, mode)
    optimizer = build_optimizer(config, [weight for weight in model.parameters() if weight.requires_grad], fused=True)

    for step in range(1, config["train"]["steps"] + 1):
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=config.get("precision") == "bf16"):
            loss = next(losses)
        torch.autograd.backward(loss)
        optimizer.step()
        if rank == 0 and step % config["train"]["log_every"] == 0:
            with Path(config["run_dir"], "metrics.jsonl").open("a") as metrics:
                print(json.dumps({"event": "step", "step": step, "loss": loss.item()}), file=metrics)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--rank", type=int, required=True)
    parser.add_argument("--ranks", type=int, required=True)
    parser.add_argument("--mode", required=True, help='"eager", or a mode of torch.compile')
    args = parser.parse_args()
    config = json.loads(args.config.read_text())

    torch.manual_seed(1)
    torch.set_num_threads(config["train"]["threads"])
    torch.set_flush_denormal(True)
    device = torch.device("cpu")
    if config["device"] == "cuda":
        device = torch.device("cuda", args.rank)
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # As in lockstep, fp32 means fp32.

    Path(config["run_dir"]).mkdir(exist_ok=True)
    backend = "nccl" if device.type == "cuda" else "gloo"
    meeting_place = f"file://{config['run_dir']}/store"
    dist.init_process_group(backend, init_method=meeting_place, rank=args.rank, world_size=args.ranks)
    train(config, device, args.mode)
    dist.barrier()
    # Gloo's threads race with the interpreter's shutdown, which then aborts.
    os._exit(0)


if __name__ == "__main__":
    main()
