"""Trains a benchmark's config on one device, tuned for speed, and logs its steps as lockstep does."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lockstep.gpu_check.peer.feed import Normalize, feed, read_samples
from lockstep.gpu_check.peer.gpt import Gpt2
from lockstep.gpu_check.peer.resnet import resnet

Config = Mapping[str, Any]

PRESETS: dict[str, Callable[..., nn.Module]] = {"resnet": resnet, "gpt2": Gpt2}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}


class WithLoss(nn.Module):
    """From a batch as it arrives to its loss, so that torch.compile can fuse both ends with the model."""

    def __init__(self, config: Config, model: nn.Module) -> None:
        super().__init__()
        normalize = config["data"].get("normalize")
        self.prepare = Normalize(**normalize) if normalize else nn.Identity()
        self.model = model

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.model(self.prepare(inputs)), labels)


def build_preset(config: Config) -> nn.Module:
    options = dict(config["model"])
    return PRESETS[options.pop("type")](**options)


def fused_optimizer(config: Config, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    options = dict(config["optimizer"])
    groups: list[dict[str, object]] = [{"params": parameters}]
    if not options.pop("decay_vectors", True):
        matrices, vectors = ([tensor for tensor in parameters if (tensor.dim() > 1) == wide] for wide in (True, False))
        groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0}]
    return OPTIMIZERS[options.pop("type")](groups, **options, fused=True)


def steps(config: Config, model: nn.Module, mode: str) -> Iterator[Tensor]:
    """Takes a step for each loss that is asked for. The loss stays on the device, so that nothing waits for it."""
    device, train = torch.device(config["device"]), config["train"]
    scored = WithLoss(config, model).to(device)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    parameters = list(model.parameters())
    optimizer = fused_optimizer(config, parameters)
    loss_of = scored if mode == "eager" else torch.compile(scored, mode=mode, dynamic=False)
    batches = feed(*read_samples(config["data"]["train"]), train["micro_batch"], device)
    passes = train["global_batch"] // train["micro_batch"]

    while True:
        optimizer.zero_grad()
        if mode == "reduce-overhead":
            torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        total = torch.zeros((), device=device)
        for _ in range(passes):
            inputs, labels = next(batches)
            with torch.autocast(device.type, torch.bfloat16, enabled=config["precision"] == "bf16"):
                loss = loss_of(inputs, labels) / passes
            loss.backward()
            total += loss.detach()
        if "clip_grad_norm" in train:
            nn.utils.clip_grad_norm_(parameters, train["clip_grad_norm"])
        optimizer.step()
        yield total


def main() -> None:
    """The arguments are "eager" or a mode of torch.compile, and the config's path."""
    mode, config = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
    if config["device"] == "cuda" and not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} in {sys.executable} cannot use the GPU")
    torch.manual_seed(1)
    torch.set_num_threads(config["train"].get("threads", torch.get_num_threads()))
    torch.backends.cudnn.benchmark = True
    lap = config["train"]["log_every"]

    Path(config["run_dir"]).mkdir()
    with Path(config["run_dir"], "metrics.jsonl").open("w", buffering=1) as metrics:
        about = torch.__version__ if mode in ("eager", "default") else f"{torch.__version__}, {mode}"
        print(json.dumps({"event": "start", "about": about}), file=metrics)
        last = time.perf_counter()
        for step, loss in zip(
            range(1, config["train"]["steps"] + 1), steps(config, build_preset(config), mode), strict=False
        ):
            if step % lap == 0:
                value = loss.item()  # It waits for the step, and so comes before the clock is read.
                start, last = last, time.perf_counter()
                line = {"event": "step", "step": step, "loss": value, "step_ms": 1000 * (last - start) / lap}
                print(json.dumps(line), file=metrics)
