"""An op that misses its back end's fast kernel is named, with the reason, at the start of a run."""

import json

import pytest
from standins import needs_standins, on_standins

IMAGES = {"format": "synthetic", "task": "classes", "samples": 8, "shape": [8, 4, 4], "classes": 4}
SHORT = {"train.steps": 1, "train.global_batch": 4}
PRODUCTS = {"linear", "linear_input_gradient", "linear_weight_gradient"}
CONVOLUTIONS = {"conv2d", "conv2d_input_gradient", "conv2d_weight_gradient"}
ATTENTION = {"attention", "attention_gradient"}


def cnn(channels=8, **convolution):
    conv = {"type": "conv2d", "out_channels": channels, "kernel_size": 1}
    layers = [conv, {"type": "batch_norm"}, conv | convolution | {"name": "second"}, {"type": "flatten"}]
    return SHORT | {"data.train": IMAGES, "model.layers": [*layers, {"type": "linear", "out_features": 4}]}


def pooled():
    job = cnn()
    job["model.layers"][1] = {"type": "max_pool2d", "kernel_size": 2}
    return job


def gpt2(**sizes):
    tokens = {"format": "synthetic", "task": "tokens", "samples": 8, "shape": [4], "classes": 16}
    model = {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 16, "dropout": 0}
    return SHORT | {"data.train": tokens, "model": model | sizes}


def reasons(run):
    return {path["op"]: path["reason"] for path in run.events("start")[0]["slow_paths"]}


def test_a_run_on_its_fast_kernels_lists_none(lockstep):
    run = lockstep.config(cnn())
    assert "Slow path" not in lockstep.train(run).stdout
    assert run.events("start")[0]["slow_paths"] == []


def test_a_grouped_convolution_is_named_by_train_and_by_plan(lockstep):
    run = lockstep.config(cnn(groups=2))
    job = lockstep.train(run, ranks=2)
    paths = run.events("start")[0]["slow_paths"]
    assert sorted(path["op"] for path in paths) == sorted(CONVOLUTIONS)
    assert all(path["layers"] == ["second"] and "in groups" in path["reason"] for path in paths)
    for text in job.stdout, lockstep.run("plan", run.config).stdout:
        assert " in second: a convolution in groups runs unfused, on oneDNN's " in text
    assert json.loads(lockstep.run("plan", run.config, "--ranks", 2, "--json").stdout)["slow_paths"] == paths


def test_emulated_bf16_is_a_slow_path(lockstep):
    run = lockstep.config(SHORT | {"precision": "bf16"})
    lockstep.train(run, env={"DNNL_MAX_CPU_ISA": "AVX2"})
    assert reasons(run) == dict.fromkeys(PRODUCTS, "this CPU emulates bf16")


@needs_standins
@pytest.mark.parametrize(
    ("job", "precision", "ops", "reason"),
    [
        (gpt2(), "bf16", set(), ""),
        (cnn(), "bf16", set(), ""),
        (gpt2(), "fp32", ATTENTION, "bf16"),
        (gpt2(dropout=0.1), "bf16", ATTENTION, "dropout"),
        (gpt2(n_embd=12), "bf16", ATTENTION | {"layer_norm", "layer_norm_gradient"}, "no multiple of 8"),
        (cnn(channels=6), "bf16", {"batch_norm", "batch_norm_gradient"}, "no multiple of 8"),
        (pooled(), "bf16", set(), ""),
        (pooled(), "fp32", {"max_pool2d", "max_pool2d_gradient"}, "tf32 or bf16"),
        (cnn(), "fp32", {"batch_norm", "batch_norm_gradient"}, "tf32 or bf16"),
    ],
)
def test_a_gpu_names_what_misses_its_fast_kernel(lockstep, job, precision, ops, reason):
    run = lockstep.config(job | {"device": "cuda", "precision": precision})
    lockstep.train(run, **on_standins())
    assert set(reasons(run)) == ops
    assert all(reason in text for text in reasons(run).values())


@needs_standins
def test_what_the_libraries_refuse_on_any_rank_is_named(lockstep):
    run = lockstep.config(cnn() | {"device": "cuda", "precision": "bf16"})
    options = on_standins()
    second_rank_lacks_engines = 'STANDIN_PLAIN_ONLY=$OMPI_COMM_WORLD_RANK exec "$0" "$@"'
    command = ["-c", second_rank_lacks_engines, options["executable"], "train", run.config]
    lockstep.run(*command, ranks=2, executable="sh", env=options["env"])
    assert set(reasons(run)) == PRODUCTS | CONVOLUTIONS | {"batch_norm", "batch_norm_gradient"}
    assert "runs in tf32" in reasons(run)["linear"]
    assert "no engine" in reasons(run)["batch_norm"]
