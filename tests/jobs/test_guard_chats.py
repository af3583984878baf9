"""The guards name a bad conversation by its line."""

import json

import numpy as np
import pytest
from chats import SPECIAL, chat_run, talk

TALKS = [talk(f"What is {n} and one?", f"It is {n + 1}." + "!" * (n % 5)) for n in range(16)]
RARE = SPECIAL["<|rare|>"]
ONE_EPOCH = {"train.global_batch": 8, "train.steps": 2, "data.shuffle": False}
REPRODUCIBLE = {"train.reproducible": True, "train.micro_batch": 1}


def with_rare_token(*samples):
    return [talk("<|rare|>", "What?") if n in samples else row for n, row in enumerate(TALKS)]


def overflowing(lockstep, changes):
    def overflow_on_rare_token(weights):
        weights["model.embed_tokens.weight"][:, 0] = 0
        weights["model.embed_tokens.weight"][RARE, 0] = 1
        weights["model.layers.0.input_layernorm.weight"][0] = 1e38

    changes = ONE_EPOCH | {"model.lora.target_modules": ["o_proj"]} | changes
    return chat_run(lockstep, with_rare_token(10, 13), changes, change=overflow_on_rare_token)


def spiking(lockstep, changes, name="run"):
    def rule_out_rare_token(weights):
        weights["model.embed_tokens.weight"][:, 0] = 30
        weights["lm_head.weight"][RARE] = -1e7 * np.eye(16)[0]

    rows = [*TALKS[:12], talk("Say it.", "<|rare|>"), *TALKS[13:]]
    changes = ONE_EPOCH | {"train.global_batch": 2, "train.steps": 8} | changes
    return chat_run(lockstep, rows, changes, name, change=rule_out_rare_token)


@pytest.mark.parametrize(("ranks", "changes"), [(None, {}), (3, {}), (2, REPRODUCIBLE)])
def test_conversations_that_overflow_are_named_by_their_lines(lockstep, ranks, changes):
    run = overflowing(lockstep, changes)
    lockstep.train(run, ranks=ranks)
    [event] = run.events("guard")
    assert (event["step"], event["action"], event["cause"]) == (2, "skip", "bad_input")
    assert sorted(event["sample_ids"]) == [10, 13]
    assert "10 (line 11)" in event["message"] and "13 (line 14)" in event["message"]
    assert "(line 11)" in json.loads((run.dir / "incidents/step-00000002/incident.json").read_text())["message"]


@pytest.mark.parametrize("changes", [{}, REPRODUCIBLE])
def test_a_conversation_that_makes_a_spike_is_named_by_its_line(lockstep, changes):
    run = spiking(lockstep, changes)
    lockstep.train(run)
    [event] = run.events("guard")
    assert (event["step"], event["guard"], event["sample_ids"]) == (7, "spike", [12])
    assert "sample 12 (line 13)" in event["message"]


def test_a_guard_that_only_warns_names_the_conversation_and_changes_no_step(lockstep):
    warned, unguarded = (spiking(lockstep, {"guards.spike.action": action}, action) for action in ("warn", "off"))
    lockstep.train(warned, ranks=2)
    lockstep.train(unguarded, ranks=2)
    [event] = warned.events("guard")
    assert (event["step"], event["action"], event["sample_ids"]) == (7, "warn", [12])
    assert [step["step"] for step in warned.events("step")] == [*range(1, 9)]
    assert warned.losses() == unguarded.losses()


def test_conversations_that_overflow_are_named_before_they_spoil_the_weights(lockstep):
    run = overflowing(lockstep, {"guards.nonfinite.action": "warn", "train.steps": 4})
    lockstep.train(run)
    event = run.events("guard")[0]
    assert (event["step"], event["action"], sorted(event["sample_ids"])) == (2, "warn", [10, 13])
    assert "Then the weights became NaN" in run.events("end")[-1]["summary"]


def test_a_step_that_no_conversation_spoils_lists_its_lines(lockstep):
    run = chat_run(lockstep, TALKS, ONE_EPOCH | {"train.global_batch": 3})
    lockstep.train(run, "--drill", "nan_grad@2")
    [event] = run.events("guard")
    assert event["cause"] == "overflow" and "The batch is from line 4, line 5 and line 6." in event["message"]
