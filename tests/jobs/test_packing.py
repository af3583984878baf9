"""Samples of uneven length train alike, however they are packed, dealt and cut into passes."""

import csv
import json

import numpy as np
import pytest
from chats import SPECIAL, talk, write_chat_model, write_rows
from harness import Lockstep
from standins import needs_standins, train_on_gpus
from test_allocations import HARDLY_ANY, allocations_per_step

CONTEXT = 96
DICE = np.random.default_rng(0)


def letters(most):
    return "".join(DICE.choice(list("abcd "), DICE.integers(1, most))) + "."


# An epoch is two full batches and one of 2, which leaves the last of 3 ranks empty.
PAIRS = [(letters(30), letters(40)) for _ in range(16)]
EVALUATED = 9
GPT = {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 8}
JOB = {
    "model": GPT,
    "optimizer": {"type": "sgd", "lr": 0.3, "momentum": 0.5},
    "train.global_batch": 7,
    "train.steps": 7,
    "train.eval_every": 4,
}


def chat_data(lockstep, packing=True):
    source = {"format": "chat", "context": CONTEXT, "packing": packing}
    source["tokenizer"] = write_chat_model(lockstep.folder / "model")
    return {
        f"data.{key}": source | {"path": write_rows(lockstep.folder / f"{key}.jsonl", [talk(*pair) for pair in pairs])}
        for key, pairs in (("train", PAIRS), ("eval", PAIRS[:EVALUATED]))
    }


def chats(lockstep, changes=None, name="run", packing=True):
    return lockstep.config(JOB | chat_data(lockstep, packing) | (changes or {}), name=name)


def as_arrays(pairs):
    """ChatML by hand, in rows of one length."""
    start, end = SPECIAL["<|im_start|>"], SPECIAL["<|im_end|>"]
    ids, labels = np.zeros((len(pairs), CONTEXT), "i4"), np.full((len(pairs), CONTEXT), -100, "i4")
    for row, (question, answer) in enumerate(pairs):
        prompt = [start, *b"user\n", *question.encode(), end, *b"\n", start, *b"assistant\n"]
        tokens = [*prompt, *answer.encode(), end]
        ids[row, : len(tokens)] = tokens
        labels[row, len(prompt) - 1 : len(tokens) - 1] = tokens[len(prompt) :]
    return ids, labels


@pytest.fixture(scope="module")
def in_rows(tmp_path_factory):
    """The same run with a row for each conversation, which nothing packs."""
    with Lockstep(tmp_path_factory.mktemp("rows")) as lockstep:
        data = {
            "data.train": lockstep.npy(*as_arrays(PAIRS)),
            "data.eval": lockstep.npy(*as_arrays(PAIRS[:EVALUATED]), name="eval"),
        }
        run = lockstep.config(JOB | data | {"model.vocab_size": 260})
        lockstep.train(run)
        yield run


def assert_same_training(run, expected):
    assert run.losses() == pytest.approx(expected.losses(), rel=1e-5)
    assert [step["targets"] for step in run.steps().values()] == [step["targets"] for step in expected.steps().values()]
    for key in "loss", "accuracy":
        assert run.events("eval")[-1].get(key) == pytest.approx(expected.events("eval")[-1].get(key), rel=1e-4)
    weights = run.weights()
    for name, values in expected.weights().items():
        np.testing.assert_allclose(weights[name], values, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("packing", "ranks", "micro_batch"),
    [(True, None, None), (True, None, 2), (True, 3, None), (True, 3, 1), (False, None, 3), (False, 3, None)],
)
def test_packing_changes_neither_the_loss_nor_the_weights(lockstep, in_rows, packing, ranks, micro_batch):
    run = chats(lockstep, {"train.micro_batch": micro_batch}, packing=packing)
    lockstep.train(run, ranks=ranks)
    assert_same_training(run, in_rows)
    assert sum(run.steps()[step]["targets"] for step in (1, 2, 3)) == sum(len(answer) + 1 for _, answer in PAIRS)


def test_a_resume_on_other_ranks_repeats_and_skips_nothing(lockstep, in_rows):
    run = chats(lockstep)
    lockstep.train(run, "--set", "train.steps=2", ranks=3)
    lockstep.train(run, "--set", "train.micro_batch=2", "--set", "data.train.packing=false", ranks=2)
    assert run.events("start")[-1]["step"] == 2
    assert_same_training(run, in_rows)


def test_dropout_follows_a_token_wherever_it_is_packed(lockstep, in_rows):
    packed = chats(lockstep, {"model.dropout": 0.3})
    padded = chats(lockstep, {"model.dropout": 0.3, "train.micro_batch": 2}, name="padded", packing=False)
    lockstep.train(packed)
    lockstep.train(padded, ranks=2)
    assert_same_training(packed, padded)
    assert packed.losses()[7] != pytest.approx(in_rows.losses()[7], rel=1e-4)


def test_reproducible_mode_gives_the_same_bits_on_any_number_of_ranks_and_after_a_resume(lockstep):
    changes = {"model.dropout": 0.1, "train.reproducible": True, "train.micro_batch": 2}
    alone, shared = chats(lockstep, changes), chats(lockstep, changes, name="shared")
    lockstep.train(alone)
    lockstep.train(shared, "--set", "train.steps=3", ranks=3)
    lockstep.train(shared, ranks=2)
    assert shared.losses() == alone.losses()
    assert {name: array.tobytes() for name, array in shared.weights().items()} == {
        name: array.tobytes() for name, array in alone.weights().items()
    }


def test_a_sparse_table_gets_the_rows_of_real_tokens_alone(lockstep):
    layers = [
        {"type": "embedding", "num_embeddings": 2000, "embedding_dim": 4, "name": "table"},
        {"type": "linear", "out_features": 260},
    ]
    changes = {"model": {"layers": layers}, "optimizer": {"type": "sgd", "lr": 0.3}, "train.micro_batch": 3}
    packed = chats(lockstep, changes)
    data = {"data.train": lockstep.npy(*as_arrays(PAIRS))}
    data["data.eval"] = lockstep.npy(*as_arrays(PAIRS[:EVALUATED]), name="eval")
    rows = lockstep.config(JOB | data | changes, name="rows")
    lockstep.train(packed, ranks=2)
    lockstep.train(rows)
    assert_same_training(packed, rows)


def test_plan_deals_the_ranks_equal_work_and_says_what_is_padding(lockstep):
    def plan(packing):
        run = chats(lockstep, {"train.global_batch": 8}, packing=packing)
        return json.loads(lockstep.run("plan", run.config, "--ranks", 2, "--json").stdout)

    packed, padded = plan(True), plan(False)
    assert packed["padding"]["fraction"] < 0.05 < 0.15 < padded["padding"]["fraction"]
    assert packed["padding"]["most_tokens"] < 4 * CONTEXT
    assert packed["flops_per_step"] == padded["flops_per_step"]
    for first, second in packed["sample_ids"]:
        tokens = [sum(20 + len("".join(PAIRS[id])) for id in ids) for ids in (first, second)]
        assert tokens[0] == pytest.approx(tokens[1], rel=0.1)


def test_tokens_that_no_target_follows_are_not_computed(lockstep):
    run = chats(lockstep, {"train.global_batch": 2, "data.eval": None})
    write_rows(lockstep.folder / "train.jsonl", [talk("Hi", "Hello, you"), talk("?" * CONTEXT, "It is cut off.")])
    plan = json.loads(lockstep.run("plan", run.config, "--json").stdout)
    assert plan["padding"]["most_tokens"] == 32  # A prompt of 21, an answer of 10, and one of the other conversation.


@pytest.mark.parametrize(
    "layer",
    [{"type": "batch_norm"}, {"type": "global_avg_pool"}, {"type": "flatten"}, {"type": "concat", "inputs": ["0"] * 2}],
    ids=lambda layer: layer["type"],
)
def test_a_layer_that_would_mix_packed_samples_is_refused(lockstep, layer):
    layers = [{"type": "embedding", "embedding_dim": 4}, layer, {"type": "linear", "out_features": 260}]
    message = lockstep.train(chats(lockstep, {"model": {"layers": layers}}), exit_code=2).stderr
    assert f"model.layers[1] ({layer['type']}) works across tokens" in message


def test_a_skipped_step_is_replayed_with_the_loss_that_it_had(lockstep, in_rows):
    run = chats(lockstep, {"train.micro_batch": 2})
    lockstep.train(run, "--drill", "nan_grad@2", ranks=2)
    replay = lockstep.run("replay", run.dir / "incidents/step-00000002").stdout
    assert f"Every tensor is finite. The loss is {in_rows.losses()[2]:.4g}" in replay


def test_a_step_allocates_nothing_whatever_its_sizes(lockstep):
    changes = {"data.train": chat_data(lockstep)["data.train"], "train.global_batch": 5, "train.micro_batch": 2}
    assert allocations_per_step(lockstep, changes | {"model": GPT}) < HARDLY_ANY


@needs_standins
@pytest.mark.parametrize("micro_batch", [None, 1])
def test_gpus_replay_whole_steps_or_else_the_micro_batches_before_the_last(lockstep, micro_batch):
    changes = {"train.steps": 18, "train.micro_batch": micro_batch, "optimizer.lr": 0.1, "train.eval_every": 18}
    on_cpu, run = chats(lockstep, changes, name="cpu"), chats(lockstep, changes)
    lockstep.train(on_cpu)
    reports = train_on_gpus(lockstep, run, ranks=3, seed=1)
    assert run.losses() == pytest.approx(on_cpu.losses(), rel=1e-4)
    launches = {report.get("graph_launches", 0) for report in reports}
    assert min(launches) > 1
    assert micro_batch or len(launches) == 1


def texts(lockstep, loss, changes=None, name="run", packing=True):
    path = lockstep.folder / "texts.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "y"), *((answer, int("aa" in answer)) for _, answer in PAIRS)])
    source = {"format": "csv", "path": path, "text": "text", "label": "y", "context": 48, "packing": packing}
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = {"type": "bert", "initializer_range": 0.3} | sizes
    config = {"data.train": source, "data.eval": source, "model": model, "loss.type": loss, "optimizer.lr": 0.03}
    return lockstep.config(JOB | config | (changes or {}), name=name)


@pytest.mark.parametrize("loss", ["cross_entropy", "bce_with_logits", "mse"])
def test_texts_train_and_are_predicted_as_if_one_at_a_time(lockstep, loss):
    packed = texts(lockstep, loss)
    single = texts(lockstep, loss, {"train.micro_batch": 1}, name="single", packing=False)
    predictions = []
    for run, ranks in (packed, 3), (single, None):
        lockstep.train(run, ranks=ranks)
        out = lockstep.folder / f"{run.dir.name}.npy"
        lockstep.run("predict", run.dir, lockstep.folder / "texts.csv", "--out", out, ranks=ranks)
        predictions.append(np.load(out))
    assert_same_training(packed, single)
    assert packed.steps()[1]["targets"] == 7
    np.testing.assert_allclose(*predictions, atol=1e-5)
    assert np.ptp(predictions[0][:, 0]) > 1e-2


def test_a_label_that_a_float_cannot_hold_is_refused_by_its_line(lockstep):
    run = texts(lockstep, "mse", {"train.steps": 1})
    lockstep.train(run)
    (lockstep.folder / "new.csv").write_text("text,y\nabc,1\ncab,1e60\n")
    message = lockstep.run("eval", run.dir, "--data", "new.csv", exit_code=2).stderr
    assert "line 3" in message and "the label is too far" in message
