"""A model that is wired wrongly, or does not fit its data, is refused with the place and the cause."""

import pytest

HEAD = {"type": "linear", "out_features": 4}
EMBEDDING = {"type": "embedding", "embedding_dim": 6}
TOKENS = {"data.train.task": "tokens"}
IMAGES = {"data.train.shape": [4, 4, 4]}
GPT2 = {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 8}


def layers(*listed):
    return {"model.layers": listed}


MISTAKES = {
    "unknown input": (layers(HEAD | {"name": "first"}, HEAD | {"inputs": ["frist"]}), 'Did you mean "first"?'),
    "later input": (layers(HEAD | {"inputs": ["1"]}, HEAD), "does not come before it"),
    "unused layer": (layers(HEAD, HEAD | {"inputs": ["input"]}), "no layer reads its output"),
    "two inputs": (layers(HEAD, HEAD | {"inputs": ["input", "0"]}), "but linear reads one"),
    "add of one": (layers(HEAD, {"type": "add"}), "two or more layers"),
    "add of two shapes": (layers(HEAD, {"type": "add", "inputs": ["input", "0"]}), "[batch, 8] with [batch, 4]"),
    "mul of two shapes": (layers(HEAD, {"type": "mul", "inputs": ["input", "0"]}), "cannot broadcast [batch, 8] with"),
    "mul across the batch": (
        IMAGES | layers({"type": "global_avg_pool"}, {"type": "mul", "inputs": ["input", "0"]}),
        'give global_avg_pool "keepdim": true, and follow it with 1',
    ),
    "uneven groups": (layers({"type": "group_norm", "num_groups": 3}), "do not divide the channels of [batch, 8]"),
    "groups of one": (layers({"type": "group_norm", "num_groups": 8}), "Lower num_groups"),
    "upsample to no size": (IMAGES | layers({"type": "upsample"}), "Give exactly one"),
    "upsample of vectors": (layers({"type": "upsample", "size": 9}), "but gets [batch, 8]"),
    "upsample to nothing": (IMAGES | layers({"type": "upsample", "scale_factor": 0.1}), "an axis of 4 into one of 0"),
    "three sizes": (IMAGES | layers({"type": "upsample", "size": [2, 3, 4]}), "has 3 values for size"),
    "nearest corners": (layers({"type": "upsample", "size": 9, "align_corners": True}), "is for the mode bilinear"),
    "concat of samples": (layers(HEAD, {"type": "concat", "inputs": ["0", "0"], "dim": 0}), "after the batch"),
    "tied to no weights": (layers({"type": "relu"}, HEAD | {"tied_to": "0"}), "no weights that linear can share"),
    "tied to another shape": (layers(HEAD, HEAD | {"tied_to": "0"}), '[4, 4], but shares "0.weight", which is [4, 8]'),
    "embedding of numbers": (layers(HEAD, EMBEDDING), "model.layers[1] (embedding) needs ids"),
    "linear of ids": (TOKENS | layers(HEAD), "Put an embedding layer before it"),
    "too few rows": (TOKENS | layers(EMBEDDING | {"num_embeddings": 3}), "Raise num_embeddings to 4"),
    "uneven heads": (TOKENS | layers(EMBEDDING, {"type": "attention", "num_heads": 4}), "do not divide its width of 6"),
    "too few positions": (TOKENS | {"model": GPT2 | {"n_positions": 7}}, "n_positions 7, but a sample has 8 tokens"),
    "no folder": (TOKENS | {"model": {"type": "gpt2", "init_from": "absent"}}, "absent"),
    "depth": ({"model": {"type": "resnet", "depth": 20}}, "18, 34 or 50"),
    "resnet of vectors": ({"model": {"type": "resnet", "depth": 18}}, "conv1 (conv2d) needs an input of"),
    "edges without their model": ({"loss.type": "negative_sampling"}, "node_embedding"),
    "class weights": ({"loss.class_weights": [1, 2]}, "has 2 weights, but the model gives 4 scores"),
    "glob for nothing": ({"optimizer.no_decay": ["bias"]}, 'Did you mean "*bias"?'),
    "all frozen": ({"optimizer.freeze": ["*"]}, "leaves no tensor to train"),
}


@pytest.mark.parametrize(("changes", "words"), MISTAKES.values(), ids=MISTAKES.keys())
def test_a_mistake_in_the_model_is_explained(lockstep, changes, words):
    run = lockstep.config(changes)
    assert words in lockstep.train(run, exit_code=2).stderr
    assert not run.dir.exists()


@pytest.mark.parametrize("causal", [False, True])
def test_attention_that_sees_the_token_to_be_predicted_is_warned_of(lockstep, causal):
    run = lockstep.config(TOKENS | layers(EMBEDDING, {"type": "attention", "num_heads": 2, "is_causal": causal}, HEAD))
    job = lockstep.train(run)
    assert ("is_causal" in job.stdout + job.stderr) != causal
