"""What one of eight GPUs does in configs/gpt2_124m.json and configs/resnet50_imagenet.json, on generated data."""

from dataclasses import dataclass, field, replace

from lockstep.gpu_check.process import Json


@dataclass(frozen=True)
class Workload:
    config: Json  # Without data.train. A step is logged, and so timed, every train.log_every.
    data: Json  # In the keys of the format "synthetic".
    compile_mode: str
    # How far bf16 may move the first step's figures, as shares of them. On a CPU, it moves each by under 0.5%.
    bf16_tolerances: dict[str, float] = field(default_factory=lambda: {"loss": 0.02, "grad_norm": 0.1})

    @property
    def unit(self) -> str:
        return "tokens" if self.data["task"] == "tokens" else "images"

    @property
    def units_in_a_step(self) -> int:
        return int(self.config["train"]["global_batch"] * (self.data["shape"][0] if self.unit == "tokens" else 1))

    def changed(self, data: Json, **sections: Json) -> "Workload":
        config = self.config | {name: self.config[name] | options for name, options in sections.items()}
        return replace(self, config=config, data=self.data | data)


# The rates are a tenth of the recipes', since these runs are too short for a warm-up.
GPT2 = Workload(
    config={
        "model": {"type": "gpt2", "n_layer": 12, "n_head": 12, "n_embd": 768, "n_positions": 1024, "vocab_size": 50304},
        "optimizer": {"type": "adamw", "lr": 6e-5, "betas": [0.9, 0.95], "weight_decay": 0.1, "decay_vectors": False},
        "train": {"global_batch": 64, "micro_batch": 16, "clip_grad_norm": 1.0, "log_every": 2},
    },
    data={"task": "tokens", "samples": 1024, "shape": [1024], "classes": 50257},
    # Its kernels are long, so CUDA graphs would gain little, and they do not suit gradients that accumulate.
    compile_mode="default",
)

RESNET50 = Workload(
    config={
        "data": {"normalize": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}},
        "model": {"type": "resnet", "depth": 50, "num_classes": 1000},
        "optimizer": {"type": "sgd", "lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4},
        "train": {"global_batch": 32, "micro_batch": 32, "log_every": 25},
    },
    data={"task": "classes", "samples": 1024, "shape": [3, 224, 224], "classes": 1000},
    # At 32 images, PyTorch launches kernels more slowly than a fast GPU runs them, unless it replays CUDA graphs.
    compile_mode="reduce-overhead",
)

WORKLOADS = {"gpt2_124m": GPT2, "resnet50": RESNET50}

TINY_WORKLOADS = {
    "gpt2_124m": GPT2.changed(
        {"samples": 16, "shape": [8], "classes": 60},
        model={"n_layer": 1, "n_head": 2, "n_embd": 16, "n_positions": 8, "vocab_size": 64},
        train={"global_batch": 4, "micro_batch": 2, "threads": 1},
    ),
    # Its batch norms see four values, which magnifies rounding: on a CPU, bf16 moves the loss by 4%.
    "resnet50": replace(RESNET50, bf16_tolerances={"loss": 0.1, "grad_norm": 0.5}).changed(
        {"samples": 16, "shape": [3, 8, 8], "classes": 8},
        model={"depth": 18, "num_classes": 8},
        optimizer={"lr": 1e-4},
        train={"global_batch": 4, "micro_batch": 4, "log_every": 1, "threads": 1},
    ),
}
