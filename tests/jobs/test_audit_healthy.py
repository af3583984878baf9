"""Audits change nothing, and unlike processors raise no alarm. LOCKSTEP_GUARD_SEEDS sets how often that is tried."""

import numpy as np
import pytest
from chats import chat_run
from guard_cases import actions, blobs, mlp, seeds
from standins import needs_standins, on_standins, train_on_gpus
from test_audit import the_finding
from test_lora_runs import TALKS
from test_packing import chats
from test_sharded_optimizer import with_vectors_on_rank_1

EACH_STEP = {"distributed.audit_every": 1}


def images(lockstep, changes, name):
    """Its biases before batch norms have no gradient but noise. An epoch's last batch is short."""
    block = [
        {"type": "conv2d", "out_channels": 32, "kernel_size": 3, "padding": 1},
        {"type": "batch_norm"},
        {"type": "relu"},
        {"type": "max_pool2d", "kernel_size": 2},
    ]
    layers = [*block, *block, {"type": "flatten"}, {"type": "dropout"}, {"type": "linear", "out_features": 4}]
    job = {"data.train.shape": [3, 16, 16], "data.augment": [{"type": "horizontal_flip"}], "model.layers": layers}
    return lockstep.config(job | {"train.global_batch": 19} | changes, name=name)


def sparse_table(lockstep, changes, name):
    tokens = lockstep.folder / "tokens.bin"
    np.random.default_rng(0).integers(30, size=127).astype(np.uint16).tofile(tokens)
    layers = [{"type": "embedding", "num_embeddings": 1000, "embedding_dim": 5}, {"type": "linear", "out_features": 30}]
    job = {"data.train": {"format": "tokens", "path": tokens, "context": 3}, "model.layers": layers}
    return lockstep.config(job | {"train.global_batch": 8} | changes, name=name)


def lora(lockstep, changes, name):
    return chat_run(lockstep, TALKS, {"model.lora.dropout": 0.2, "train.steps": 6} | changes, name)


def saved_tensors(run):
    return {path.name: path.read_bytes() for path in run.checkpoint().glob("*.safetensors")}


CASES = {
    "images": (images, {"optimizer.ema_decay": 0.9}, 2),
    "images, reproducible": (images, {"train.reproducible": True, "train.micro_batch": 4}, 2),
    "images, bf16": (images, {"precision": "bf16", "train.micro_batch": 4}, 2),
    "a sparse table": (sparse_table, {"train.micro_batch": 2}, 3),
    "packed chats": (chats, {"train.micro_batch": 2}, 3),
    "a rank without samples": (lora, {"train.global_batch": 2}, 3),
}


@pytest.mark.parametrize(("make", "changes", "ranks"), CASES.values(), ids=CASES.keys())
def test_audits_change_no_byte_and_still_see_the_drill(lockstep, make, changes, ranks):
    plain = make(lockstep, changes | {"distributed.audit_every": 0}, "plain")
    audited = make(lockstep, changes | EACH_STEP, "audited")
    lockstep.train(plain, ranks=ranks)
    lockstep.train(audited, "--set", "checkpoint.every=1", "--drill", "bad_grad@3", ranks=ranks, exit_code=4)
    lockstep.train(audited, ranks=ranks)
    finding = the_finding(audited)
    assert (finding["step"], finding["rank"], finding["to_step"]) == (3, ranks - 1, 2)
    assert audited.losses() == plain.losses()
    assert saved_tensors(audited) == saved_tensors(plain)


@needs_standins
@pytest.mark.parametrize("make", [sparse_table, chats])
def test_on_gpus_too(lockstep, make):
    plain, audited = make(lockstep, {"distributed.audit_every": 0}, "plain"), make(lockstep, EACH_STEP, "audited")
    train_on_gpus(lockstep, plain, ranks=2)
    flags = ("--set", "device=cuda", "--set", "checkpoint.every=1", "--drill", "bad_grad@4:0")
    lockstep.train(audited, *flags, ranks=2, exit_code=4, **on_standins())
    train_on_gpus(lockstep, audited, ranks=2)
    assert (the_finding(audited)["step"], the_finding(audited)["rank"]) == (4, 0)
    assert saved_tensors(audited) == saved_tensors(plain)


def attention(lockstep, changes, name):
    """The keys' biases have no gradient but noise."""
    return chats(lockstep, {"model": {"type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 64}} | changes, name)


def loss_near_0(lockstep, changes, name):
    job = {"data.train": lockstep.npy(*blobs(noise=0.05, classes=20)), "model.layers": mlp(64, 20)}
    return lockstep.config(job | {"optimizer.lr": 0.2} | changes | {"train.steps": 200}, name=name)


def chaotic(lockstep, changes, name):
    """So deep that in bf16, rounding alone changes its first gradients by far more than the audit's tolerance."""
    block = [{"type": "conv2d", "out_channels": 8, "kernel_size": 3, "padding": 1}, {"type": "batch_norm"}]
    layers = [*[*block, {"type": "relu"}] * 16, {"type": "flatten"}, {"type": "linear", "out_features": 4}]
    job = {"data.train.shape": [3, 16, 16], "model.layers": layers, "train.steps": 4}
    return lockstep.config(job | changes, name=name)


def train_unlike(lockstep, run, *args, exit_code=0):
    """Rank 1 has no vectors, and no fused multiply-add. AVX2 would not do: it mostly gives the bits of AVX-512."""
    shell = with_vectors_on_rank_1(lockstep, "HWY_SCALAR | HWY_EMU128")
    return lockstep.run(*shell, "train", run.config, *args, executable="/bin/sh", ranks=2, exit_code=exit_code)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("make", [images, chaotic, attention, loss_near_0])
def test_unlike_processors_raise_no_alarm_and_change_no_byte(lockstep, make, precision, seed):
    job = {"precision": precision, "seed": seed, "train.eval_every": 0, "distributed.audit_every": 0}
    alike, plain = (make(lockstep, job, name) for name in ("alike", "plain"))
    audited = make(lockstep, job | EACH_STEP, "audited")
    lockstep.train(alike, ranks=2)
    train_unlike(lockstep, plain)
    train_unlike(lockstep, audited)
    assert actions(audited) == actions(plain)
    assert saved_tensors(audited) == saved_tensors(plain) != saved_tensors(alike)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_unlike_processors_do_not_hide_a_fault(lockstep, precision):
    run = chaotic(lockstep, EACH_STEP | {"precision": precision}, "run")
    train_unlike(lockstep, run, "--drill", "bad_grad@2:0", exit_code=4)
    assert (the_finding(run)["step"], the_finding(run)["rank"]) == (2, 0)
