"""The GPU benchmark's PyTorch side does lockstep's work, and its tiny form runs. No speed is asserted."""

import itertools
import re
import sys
import time

import pytest
import torch
from harness import BUILD, ROOT
from lockstep.gpu_check.benchmark.measure import Benchmark
from lockstep.gpu_check.benchmark.workloads import TINY_WORKLOADS, WORKLOADS
from lockstep.gpu_check.peer.train import build_preset, steps
from lockstep.gpu_check.task import Task
from safetensors.torch import save_file

STEPS = 6  # Past the end of the first epoch.

TWINS = {
    # The clipping bites, and the keys' bias, whose gradient is only rounding errors, does not take whole steps.
    "gpt2_124m": TINY_WORKLOADS["gpt2_124m"].changed(
        {}, model={"n_layer": 2}, optimizer={"lr": 0.01, "eps": 1e-3, "weight_decay": 2}, train={"log_every": 1}
    ),
    "resnet50": TINY_WORKLOADS["resnet50"].changed({"shape": [3, 33, 33]}, model={"depth": 50}),
}


@pytest.fixture(autouse=True)
def one_thread():
    """Threads that spin for each other take minutes on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def config_of(lockstep, name):
    task = Task(lockstep.folder, time.monotonic() + 600, print)
    return Benchmark(BUILD, TWINS, gpu=None).config(name, task)


def as_lockstep_stores_it(state):
    """GPT-2's names and transposed matrices are Hugging Face's."""
    if "wte.weight" not in state:
        return state
    return {
        f"transformer.{name}": (t.T.contiguous() if re.search(r"c_\w+\.weight", name) else t)
        for name, t in state.items()
    }


@pytest.mark.parametrize("name", TWINS)
def test_from_the_same_weights_and_files_both_sides_have_the_same_losses(lockstep, name):
    torch.manual_seed(0)
    config = config_of(lockstep, name)
    model = build_preset(config)
    # With full branches and so few values to normalise, a deep net is chaotic.
    for key, weight in model.named_parameters():
        if key.endswith("bn3.weight"):
            torch.nn.init.constant_(weight, 0.1)
    save_file(as_lockstep_stores_it(model.state_dict()), lockstep.folder / "start.safetensors")
    run = lockstep.config({"train.steps": STEPS, "model.init_from": "start.safetensors"}, base=config)
    lockstep.train(run)

    losses = [loss.item() for loss in itertools.islice(steps(config, model, "eager"), STEPS)]
    assert list(run.losses().values()) == pytest.approx(losses, abs=1e-3)
    assert sum(weight.numel() for weight in model.parameters()) == run.events("start")[0]["parameters"]


@pytest.mark.parametrize(("name", "count"), [("gpt2_124m", 124_439_808 + 47 * 768), ("resnet50", 25_557_032)])
def test_the_peers_have_the_published_counts_of_parameters(name, count):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in build_preset(WORKLOADS[name].config).parameters()) == count


def test_in_bf16_the_peers_products_are_in_bf16(lockstep):
    config = config_of(lockstep, "gpt2_124m") | {"precision": "bf16"}
    model, seen = build_preset(config), []
    model.register_forward_hook(lambda module, inputs, scores: seen.append(scores.dtype))
    assert next(steps(config, model, "eager")).isfinite()
    assert seen == [torch.bfloat16] * 2


def test_the_tiny_form_gives_a_row_for_each_side(lockstep):
    env = {
        "PYTHONPATH": f"{ROOT}:{ROOT / 'python'}",
        "LOCKSTEP_BIN": BUILD / "lockstep",
        "LOCKSTEP_PYTHON": sys.executable,
    }
    flags = ["--workload", "gpt2_124m", "--smoke"]
    report = lockstep.run("-m", "bench", *flags, executable=sys.executable, env=env, timeout=900).stdout
    sides = re.findall(r"^\| gpt2_124m \| (lockstep|PyTorch eager|torch.compile).* tokens .* at step 12 ", report, re.M)
    assert sides == ["lockstep", "PyTorch eager", "torch.compile"]
