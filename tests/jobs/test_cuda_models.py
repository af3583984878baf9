"""Real kinds of model, on the stand-ins for NVIDIA's libraries, train as on the reference back end."""

import numpy as np
import pytest
from lockstep.gpu_check.small_files import write_files
from lockstep.gpu_check.small_models import MODELS, config_of
from standins import needs_standins, on_standins, train_on_gpus

pytestmark = needs_standins

SHORT = {"train.steps": 5, "data.holdout": 0.2}


def configure(lockstep, model, changes, name="gpu"):
    write_files(lockstep.folder)
    return lockstep.config(SHORT | changes, name=name, base=config_of(model))


def fused(report):
    """The norms and the attention that cuDNN ran."""
    operations = {name.split("_", 2)[2] for name in report if name.startswith("cudnn_")}
    return {operation for operation in operations if not operation.startswith("convolution")}


@pytest.mark.parametrize(
    ("model", "precision", "by_cudnn"),
    [
        ("resnet", "fp32", set()),
        ("resnet", "bf16", {"batch_norm", "batch_norm_gradient"}),
        ("gated", "fp32", set()),
        ("gated", "bf16", set()),
        ("imported", "fp32", set()),
        ("imported", "bf16", set()),
        ("gpt2", "fp32", {"layer_norm"}),
        ("gpt2", "bf16", {"layer_norm", "attention", "attention_gradient"}),
        ("gpt2 with dropout", "bf16", {"layer_norm", "attention"}),  # Evaluation drops nothing.
        ("llama with LoRA", "fp32", set()),
        ("llama with LoRA", "bf16", {"attention", "attention_gradient"}),
        ("bert", "fp32", {"layer_norm"}),
        ("bert", "bf16", {"layer_norm", "attention", "attention_gradient"}),
        ("node_embedding", "fp32", set()),
        ("node_embedding", "bf16", set()),
    ],
)
def test_a_model_trains_as_on_the_reference(lockstep, model, precision, by_cudnn):
    run = configure(lockstep, model, {"precision": precision})
    expected = configure(lockstep, model, {"device": "reference"}, name="reference")
    (report,) = train_on_gpus(lockstep, run, seed=1)
    lockstep.train(expected)

    tolerance = 1e-4 if precision == "fp32" else 1e-2
    assert fused(report) == by_cudnn
    assert run.events("start")[0]["precision"] == precision
    assert run.losses() == pytest.approx(expected.losses(), rel=tolerance)
    assert run.events("eval")[-1]["loss"] == pytest.approx(expected.events("eval")[-1]["loss"], rel=tolerance)
    weights = run.weights()
    for name, values in expected.weights().items():
        np.testing.assert_allclose(weights[name], values, atol=tolerance, rtol=tolerance, err_msg=name)


def test_packed_steps_of_several_sizes_are_replayed_on_two_ranks(lockstep):
    changes = {"precision": "bf16", "data.holdout": None, "train.steps": 12}
    replayed = configure(lockstep, "llama with LoRA", changes)
    eager = configure(lockstep, "llama with LoRA", changes | {"train.cuda_graph": False}, name="eager")
    assert all(report["graph_launches"] > 4 for report in train_on_gpus(lockstep, replayed, ranks=2, seed=1))
    train_on_gpus(lockstep, eager, ranks=2)
    assert replayed.losses() == eager.losses()
    assert replayed.events("start")[0]["slow_paths"] == []


def test_auto_takes_bf16_for_every_product(lockstep):
    run = configure(lockstep, "gpt2", {"precision": "auto", "train.steps": 1})
    (report,) = train_on_gpus(lockstep, run)
    assert run.events("start")[0]["precision"] == "bf16"
    assert report["bf16_matmuls"] > 0
    assert "f32_matmuls" not in report


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("model", sorted(set(MODELS) - {"cnn", "gpt2"}))
def test_a_run_resumed_on_other_ranks_has_the_same_bytes_in_reproducible_mode(lockstep, model, precision):
    changes = {"precision": precision, "train.reproducible": True, "train.steps": 6}
    unbroken, resumed = (configure(lockstep, model, changes, name) for name in ("unbroken", "resumed"))
    train_on_gpus(lockstep, unbroken)
    train_on_gpus(lockstep, resumed, "--drill", "preempt@2", exit_code=75, seed=1)
    train_on_gpus(lockstep, resumed, ranks=2, seed=2)

    assert 2 <= resumed.events("start")[1]["step"] < 6
    assert resumed.losses() == unbroken.losses()
    for name in "model.safetensors", "optimizer.safetensors":
        assert (resumed.checkpoint() / name).read_bytes() == (unbroken.checkpoint() / name).read_bytes()


def test_running_statistics_travel_in_fp32_beside_bf16_gradients(lockstep):
    narrow, wide = (
        configure(lockstep, "resnet", {"train.steps": 1, "distributed.grad_dtype": dtype}, name=dtype)
        for dtype in ("bf16", "fp32")
    )
    for run in narrow, wide:
        train_on_gpus(lockstep, run, ranks=2)
    np.testing.assert_array_equal(narrow.weights()["1.running_var"], wide.weights()["1.running_var"])
    assert not np.array_equal(narrow.weights()["0.weight"], wide.weights()["0.weight"])


def test_generating_with_a_cache_gives_the_text_of_the_cpu(lockstep):
    (lockstep.folder / "text.txt").write_text("to be or not " * 60)
    text = {"format": "text", "path": "text.txt", "context": 24, "tokenizer": "bytes"}
    changes = {"data.train": text, "device": "cpu", "optimizer": {"type": "adamw", "lr": 0.01}, "train.steps": 200}
    run = configure(lockstep, "gpt2", changes)
    lockstep.train(run)
    command = ["generate", run.checkpoint(), "--prompt", "to be", "--max-tokens", 12, "--temperature", 0]
    on_gpu = lockstep.run(*command, "--set", "device=cuda", **on_standins()).stdout
    assert on_gpu == lockstep.run(*command).stdout
    assert "or not" in on_gpu


def test_a_chat_is_answered_as_on_the_cpu_with_a_cache_of_grouped_heads(lockstep):
    changes = {"device": "cpu", "data.holdout": None, "optimizer": {"type": "adamw", "lr": 0.02}, "train.steps": 60}
    run = configure(lockstep, "llama with LoRA", changes)
    lockstep.train(run)
    command = ["generate", run.checkpoint(), "--chat", "be end", "--max-tokens", 6, "--temperature", 0]
    on_gpu = lockstep.run(*command, "--set", "device=cuda", **on_standins()).stdout
    assert on_gpu == lockstep.run(*command).stdout
    assert on_gpu.strip()


def test_a_large_table_is_trained_by_its_touched_rows_as_on_the_reference(lockstep):
    (lockstep.folder / "pairs.txt").write_text("".join(f"{2 * i} {2 * i + 1}\n" for i in range(10000)))
    changes = {"data.train.path": "pairs.txt", "data.holdout": None, "model.dim": 4}
    run = configure(lockstep, "node_embedding", changes)
    expected = configure(lockstep, "node_embedding", changes | {"device": "reference"}, name="reference")
    train_on_gpus(lockstep, run, ranks=2, seed=1)
    lockstep.train(expected)
    np.testing.assert_allclose(run.weights()["source.weight"], expected.weights()["source.weight"], atol=1e-6)
