"""With 150,000 tokens, the scores are computed in pieces. That changes the memory, and no result."""

import json

import pytest
import torch
import transformers
from twins import SGD, assert_same_results, cross_entropy, save_state, sgd, train_in_pytorch

SIZES = {"n_layer": 1, "n_head": 2, "n_embd": 8, "n_positions": 512, "vocab_size": 150_000}


def config(lockstep, tokens, batch, changes):
    data = {"train": lockstep.npy(tokens[:, :-1], tokens[:, 1:]), "shuffle": False}
    setting = {"data": data, "model": {"type": "gpt2"} | SIZES, "optimizer": SGD, "train.global_batch": batch}
    return lockstep.config(setting | {"train.steps": len(tokens) // batch} | changes)


@pytest.mark.parametrize("tied", [True, False])
def test_the_pieces_add_up_to_pytorchs_steps(lockstep, tied):
    torch.manual_seed(0)
    no_dropout = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0, "tie_word_embeddings": tied}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES | no_dropout, initializer_range=0.3))
    # A pass has 150 rows, and a piece 80, so the last is shorter and the first ends within a sample.
    tokens = torch.randint(150_000, (12, 51))
    changes = {"model.init_from": save_state(lockstep, model), "model.tie_word_embeddings": tied}
    run = config(lockstep, tokens, 6, changes | {"train.micro_batch": 3, "optimizer.lr": 1})
    lockstep.train(run)

    batches = [(part[:, :-1], part[:, 1:]) for part in tokens.split(6)]
    losses = train_in_pytorch(model, sgd(model.parameters(), lr=1), batches, cross_entropy)
    assert_same_results(lockstep, run, model, losses, unexported=["lm_head.weight"] if tied else [])


def test_the_scores_of_a_whole_batch_are_never_in_memory(lockstep):
    run = config(lockstep, torch.randint(150_000, (64, 513)), 32, {"train.steps": 1000, "data.holdout": 0.5})
    planned = json.loads(lockstep.run("plan", run.config, "--json").stdout)["memory_bytes_per_rank"]
    assert planned < 32 * 512 * 150_000 * 4 / 20
