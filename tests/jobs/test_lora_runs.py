"""LoRA with the rest of lockstep. tests/pytorch/test_lora.py compares its arithmetic with PEFT's."""

import json

import numpy as np
import pytest
from chats import chat_run, talk, write_rows
from harness import read_safetensors

TALKS = [talk(f"Count {n}", " ".join(map(str, range(n)))) for n in range(1, 9)]


def test_with_dropout_reproducible_mode_gives_the_same_adapter_on_any_ranks(lockstep):
    changes = {"model.lora.dropout": 0.2, "train.reproducible": True, "train.micro_batch": 1, "train.steps": 3}
    one, three = (chat_run(lockstep, TALKS, changes, name) for name in ("one", "three"))
    lockstep.train(one)
    lockstep.train(three, ranks=3)
    np.testing.assert_equal(three.weights(), one.weights())


@pytest.mark.parametrize("changes", [{"precision": "bf16"}, {"device": "reference"}, {"data.train.packing": False}])
def test_precision_back_end_and_padding_leave_the_losses_with_dropout_alone(lockstep, changes):
    usual = {"model.lora.dropout": 0.2, "train.steps": 6}
    plain, other = chat_run(lockstep, TALKS, usual, "plain"), chat_run(lockstep, TALKS, usual | changes, "other")
    lockstep.train(plain)
    lockstep.train(other)
    assert other.losses() == pytest.approx(plain.losses(), abs=0.05 if "precision" in changes else 1e-4)


def test_the_best_checkpoints_merged_export_is_its_base_plus_its_adapter(lockstep):
    changes = {"train.steps": 30, "train.eval_every": 2, "optimizer.lr": 0.05}
    other = write_rows(lockstep.folder / "other.jsonl", [talk("Say", "xyz" * 9)])
    changes["data.eval"] = {"format": "chat", "path": other, "context": 128}
    run = chat_run(lockstep, [talk("Say", "abc")] * 4, changes)
    lockstep.train(run)
    best = min(run.events("eval"), key=lambda event: event["loss"])["step"]
    assert best < 30
    lockstep.run("export", run.dir, "merged", "--best")
    assert json.loads((lockstep.folder / "merged/config.json").read_text())["lockstep"]["step"] == best

    expected, adapter = read_safetensors(lockstep.folder / "model/model.safetensors"), run.weights(best)
    for layer in (name.removesuffix("lora_A.weight") for name in adapter if "lora_A" in name):
        expected[layer + "weight"] += 32 / 2 * adapter[layer + "lora_B.weight"] @ adapter[layer + "lora_A.weight"]
    merged = read_safetensors(lockstep.folder / "merged/model.safetensors")
    assert merged.keys() == expected.keys()
    for name, weight in merged.items():
        np.testing.assert_allclose(weight, expected[name], atol=1e-5)


def test_plan_counts_no_gradient_work_for_what_is_frozen(lockstep):
    run = chat_run(lockstep, TALKS, {"model.lora.target_modules": ["down_proj"]})
    plan = json.loads(lockstep.run("plan", run.config, "--json").stdout)
    assert plan["trained_parameters"] == 2 * (16 + 16)
    names = [layer["name"] for layer in plan["layers"]]
    first = names.index("model.layers.0.mlp.down_proj")
    assert not any(layer["backward_flops"] for layer in plan["layers"][:first])
    head = plan["layers"][names.index("lm_head")]
    assert head["backward_flops"] == head["forward_flops"]


def test_init_from_an_adapter_goes_on_with_that_adapter(lockstep):
    run = chat_run(lockstep, TALKS)
    lockstep.train(run)
    lockstep.run("export", run.dir, "adapter", "--adapter")
    lockstep.run("init", "talks.jsonl", "--from", "adapter", "--out", "more.json")
    more = lockstep.run("train", "more.json", "--set", "train.steps=1", "--set", "device=cpu")
    assert "LoRA of rank 2" in more.stdout
    assert "checkpoints/" in lockstep.train(run, "--set", f"model.init_from={run.dir}", exit_code=2).stderr


def test_an_adapters_export_warns_of_keys_that_its_base_has_otherwise(lockstep):
    for name, changes in {"plain": {}, "stretched": {"model.rope_theta": 50}}.items():
        run = chat_run(lockstep, TALKS, changes, name)
        lockstep.train(run)
        said = lockstep.run("export", run.dir, f"{name}-adapter", "--adapter").stderr
        assert ("warning" in said, "rope_theta" in said) == (bool(changes), bool(changes))


def test_a_run_resumes_when_its_bases_folder_is_left_empty(lockstep):
    run = chat_run(lockstep, TALKS)
    lockstep.train(run)
    for file in (lockstep.folder / "model").iterdir():
        file.unlink()
    assert "Resuming" in lockstep.train(run, "--set", "train.steps=3").stdout


def test_a_head_that_is_tied_only_in_its_config_is_refused_with_the_way_out(lockstep):
    run = chat_run(lockstep, TALKS, {"model.tie_word_embeddings": True})
    assert '"model.tie_word_embeddings" to false' in lockstep.train(run, exit_code=2).stderr


@pytest.mark.parametrize(
    "scaling",
    [{"type": "linear", "factor": "2"}, {"type": "longrope", "short_factor": "1", "long_factor": [1] * 4}],
)
def test_an_unusable_key_of_the_base_is_not_called_missing_too(lockstep, scaling):
    run = chat_run(lockstep, TALKS)
    config = lockstep.folder / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"rope_scaling": scaling}))
    said = lockstep.train(run, exit_code=2).stderr
    assert 'factor set to "' in said
    assert "missing" not in said


def test_the_summary_says_why_a_fine_tune_began_at_another_loss_than_its_first_step(lockstep):
    run = chat_run(lockstep, TALKS, {"optimizer.lr": 0, "train.steps": 3})
    said = lockstep.train(run).stdout
    assert f"began at {np.median(list(run.losses().values())):.4g} (the median of 3 batches)" in said
