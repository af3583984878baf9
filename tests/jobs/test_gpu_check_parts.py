"""The arithmetic of lockstep-gpu-check and its benchmark, which needs no GPU of any kind."""

import json
import re

import numpy as np
import pytest
from harness import BUILD, ROOT
from lockstep.gpu_check.benchmark.figures import Row, markdown
from lockstep.gpu_check.benchmark.files import write_samples
from lockstep.gpu_check.benchmark.measure import Benchmark
from lockstep.gpu_check.benchmark.workloads import WORKLOADS
from lockstep.gpu_check.cli import chosen_stages, parse
from lockstep.gpu_check.gpu import read_gpus
from lockstep.gpu_check.schedule import DEFAULT_BUDGET_S, seconds_for


@pytest.mark.parametrize("gpus", [1, 8])
def test_if_every_stage_hangs_each_still_gets_its_reserve_within_eight_minutes(gpus):
    chosen, spent = chosen_stages(parse([]), gpus, Benchmark(BUILD, WORKLOADS, gpu=None)), 0
    for index, stage in enumerate(chosen):
        seconds = seconds_for(chosen[index:], DEFAULT_BUDGET_S, spent)
        assert seconds >= stage.reserve_s
        spent += seconds
    assert spent < 8 * 60


@pytest.mark.parametrize(("name", "recipe"), [("gpt2_124m", "gpt2_124m"), ("resnet50", "resnet50_imagenet")])
def test_a_workload_is_an_eighth_of_its_recipe(name, recipe):
    ours, theirs = WORKLOADS[name].config, json.loads(re.sub("//.*", "", (ROOT / f"configs/{recipe}.json").read_text()))
    assert ours["model"] == theirs["model"]
    assert ours["optimizer"] == theirs["optimizer"] | {"lr": pytest.approx(theirs["optimizer"]["lr"] / 10)}
    assert ours.get("data", {}).get("normalize") == theirs["data"].get("normalize")
    assert 8 * ours["train"]["global_batch"] == theirs["train"]["global_batch"]
    for key in "micro_batch", "clip_grad_norm":
        assert ours["train"].get(key) == theirs["train"].get(key)
    # A short last batch would be planned anew, and run uncaptured.
    assert WORKLOADS[name].data["samples"] % ours["train"]["global_batch"] == 0


def test_numpy_reads_the_generated_images(tmp_path):
    source = write_samples(tmp_path, {"task": "classes", "samples": 40, "shape": [3, 5, 7], "classes": 4})
    images, labels = np.load(source["inputs"]), np.load(source["labels"])
    assert (images.dtype, images.shape, set(labels)) == (np.uint8, (40, 3, 5, 7), {0, 1, 2, 3})


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA H200", 989),
        ("NVIDIA A100-SXM4-80GB", 312),
        ("NVIDIA A100 80GB PCIe", 312),
        ("NVIDIA A10", 125),
        ("NVIDIA A10G", None),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
    ],
)
def test_a_card_is_known_by_its_whole_name(name, peak):
    (gpu,) = read_gpus(f"a warning\nGPU 0: {name}, 79.2 GiB, PCI 0000:3b:00")
    assert (gpu.name, gpu.pci, gpu.peak_tflops()) == (name, "0000:3b:00", peak)


def test_a_row_has_the_rate_and_the_share_of_the_median_step():
    def row(*step_ms):
        return Row(WORKLOADS["gpt2_124m"], step_ms, 50e12, peak_tflops=1000, memory_mib=12345, step=12, loss=9)

    table = markdown({("gpt", "lockstep"): row(100, 125, 900), ("gpt", "peer"): row(250, 250, 250)}).splitlines()
    assert table[2].startswith(
        "| gpt | lockstep | 524,288 tokens | 125.00 (112.50 to 512.50) | 400 | 40.0% | 12,345 MiB"
    )
    assert table[3].endswith("| 2.00 |")
