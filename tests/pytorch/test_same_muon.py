"""Muon follows torch.optim.Muon."""

import pytest
import torch
import transformers
from test_same_optimizers import LAYERS, Together, assert_same_state, mlp, samples
from torch.optim import _muon
from twins import STEPS, assert_twins

OPTIONS = {
    "defaults": {},
    "others": {
        "momentum": 0.7,
        "nesterov": False,
        "weight_decay": 0.5,
        "ns_steps": 3,
        "ns_coefficients": (2, -1.5, 0.5),
        "eps": 0.1,
        "adjust_lr_fn": "match_rms_adamw",
    },
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def without_bf16(monkeypatch):
    """PyTorch's iteration then keeps the gradient's precision, as lockstep's does."""
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)


def assert_trains_as_muon(lockstep, model, data, changes, globs, is_matrix, options, **how):
    groups = [{"params": globs, "type": "muon", "lr": 0.02} | options]
    changes = changes | {"optimizer": {"type": "sgd", "lr": 0.1, "groups": groups}, "train.clip_grad_norm": 0.5}
    weights = dict(model.named_parameters())
    optimizer = Together(
        torch.optim.Muon([weights[name] for name in weights if is_matrix(name)], lr=0.02, **options),
        torch.optim.SGD([weights[name] for name in weights if not is_matrix(name)], lr=0.1),
        clip=0.5,
    )
    run = assert_twins(lockstep, changes, model, data, optimizer=optimizer, **how)
    assert_same_state(run, optimizer.state(model), how.get("tolerance", 1e-4))


def assert_mlp_trains_as_muon(lockstep, device, options, **how):
    changes = {"device": device, "model.layers": LAYERS}
    is_matrix = lambda name: name.endswith("weight")  # noqa: E731
    assert_trains_as_muon(lockstep, mlp(), samples(), changes, ["*.weight"], is_matrix, options, **how)


@pytest.mark.parametrize(
    ("device", "ranks", "options"), [("cpu", 2, "defaults"), ("cpu", None, "others"), ("reference", None, "defaults")]
)
def test_tall_and_wide_matrices_get_pytorchs_updates(lockstep, without_bf16, device, ranks, options):
    assert_mlp_trains_as_muon(lockstep, device, OPTIONS[options], ranks=ranks)


def test_pytorchs_own_rounding_to_bf16_changes_little(lockstep):
    assert_mlp_trains_as_muon(lockstep, "cpu", {}, tolerance=0.01)


def test_gpt2s_transposed_projections_get_the_rates_of_linear_layers(lockstep, without_bf16, monkeypatch):
    adjust_lr = _muon._adjust_lr
    monkeypatch.setattr(_muon, "_adjust_lr", lambda lr, rule, shape: adjust_lr(lr, rule, shape[::-1]))
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 8, "n_positions": 12, "vocab_size": 11}
    no_dropout = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes | no_dropout))
    tokens = torch.randint(11, (4 * STEPS, 13))
    assert_trains_as_muon(
        lockstep,
        model,
        (tokens[:, :-1], tokens[:, 1:]),
        {"model": {"type": "gpt2"} | sizes},
        ["*.c_*.weight"],
        lambda name: ".c_" in name and name.endswith("weight"),
        {},
        unexported=["lm_head.weight"],
        tolerance=1e-3,
    )
