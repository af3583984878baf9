"""The benchmark's machinery works. No speed is asserted."""

import dataclasses
import json
import multiprocessing
import random
import statistics
from concurrent.futures import ProcessPoolExecutor

import pytest
from chats import write_chat_model, write_rows
from harness import ROOT

from bench import tables
from bench.__main__ import parse
from bench.audit import audit_in_steps
from bench.chats import compare_with_peft, conversation
from bench.job import JobError
from bench.peer import build_model
from bench.peft_peer import build_adapted_model, padded_batches
from bench.race import Entrant, Race, Result


@pytest.fixture
def race(monkeypatch):
    monkeypatch.chdir(ROOT)
    return Race(json.loads((ROOT / "configs/bench/cnn.json").read_text()), "cpu", ranks=2, turns=2, turn_steps=3)


def test_lockstep_and_pytorch_take_turns_and_a_peer_that_fails_is_left_out(race):
    entrants = [Entrant("ours"), Entrant("eager", "eager"), Entrant("broken", "no-such-mode", may_fail=True)]
    # A child's peak memory starts from its parent's, and this process has loaded PyTorch.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as small_process:
        results = small_process.submit(race.run, entrants).result()

    assert list(results) == ["ours", "eager"]
    assert [len(result.step_ms) for result in results.values()] == [2, 2]
    # Weights, gradients and two moments of 421,642 parameters.
    assert 4 * 4 * 421_642 < results["ours"].peak_bytes < results["eager"].peak_bytes


def test_the_gpt_peer_has_as_many_parameters_as_the_preset_and_trains(lockstep, race):
    config = json.loads((ROOT / "configs/bench/gpt.json").read_text())
    config["model"] |= {"n_layer": 2, "n_embd": 8}
    run = lockstep.config({"train.steps": 1}, base=config)
    lockstep.train(run)
    peer = build_model(config, config["data"]["train"]["shape"])
    assert sum(tensor.numel() for tensor in peer.parameters()) == run.events("start")[0]["parameters"]
    assert list(dataclasses.replace(race, config=config, ranks=1).run([Entrant("eager", "eager")])) == ["eager"]


@pytest.mark.parametrize("workload", ["cnn", "gpt"])
def test_both_sides_can_be_fed_from_files_as_on_gpus(race, workload):
    config = json.loads((ROOT / f"configs/bench/{workload}.json").read_text())
    if workload == "gpt":
        config["model"] |= {"n_layer": 1, "n_embd": 8}
    fed = dataclasses.replace(race, config=config, from_files=True)
    assert list(fed.run([Entrant("ours"), Entrant("eager", "eager")])) == ["ours", "eager"]


@pytest.mark.parametrize(
    ("flags", "parts", "ranks", "precision"),
    [
        ("--device cuda", ["large"], 1, "bf16"),
        ("--device cuda --workload resnet50", ["large"], 1, "bf16"),
        ("--device cuda --ranks 8", ["pytorch", "costs"], 8, "bf16"),
        ("--device cuda --precision fp32", ["pytorch", "costs"], 1, "fp32"),
        ("--only pytorch", ["pytorch"], 2, "fp32"),
        ("", ["pytorch", "costs", "audit", "imported", "lora", "scaling", "links", "images", "loading"], 2, "fp32"),
    ],
)
def test_the_flags_choose_the_parts(flags, parts, ranks, precision):
    args = parse(flags.split())
    assert (args.only, args.ranks, args.precision) == (parts, ranks, precision)


def test_an_audit_is_timed_against_the_steps_around_it_while_the_machine_drifts():
    step_ms = {step: (10 if step <= 22 else 20) * (1.5 if step % 5 == 1 else 1) for step in range(1, 51)}
    assert statistics.median(audit_in_steps(step_ms, every=5)) == pytest.approx(0.5)


def test_the_peft_peer_takes_the_same_batch_to_the_same_loss(lockstep):
    path = write_rows(lockstep.folder / "talks.jsonl", [conversation(random.Random(seed)) for seed in range(8)])
    config = {
        "precision": "fp32",
        "data": {"train": {"format": "chat", "path": str(path), "context": 4096}, "shuffle": False},
        "model": {
            "init_from": str(write_chat_model(lockstep.folder / "model")),
            "lora": {"r": 2, "alpha": 4, "target_modules": "all-linear"},
        },
        "optimizer": {"type": "adamw"},
        "train": {"global_batch": 4, "steps": 1},
    }
    run = lockstep.config(base=config)
    lockstep.train(run)
    loss = build_adapted_model(config)(**next(padded_batches(config, rank=0, ranks=1))).loss
    assert run.losses()[1] == pytest.approx(loss.item(), abs=1e-4)


def test_lora_is_timed_beside_peft(lockstep, race, capsys):
    compare_with_peft("cpu", 2, "fp32", turns=2, model=str(write_chat_model(lockstep.folder / "model")))
    assert "| workload | lockstep, ms | PEFT, ms | times as fast |" in capsys.readouterr().out


def test_a_neighbour_takes_the_same_turns_and_does_not_hold_up_the_end(race):
    results = dataclasses.replace(race, ranks=1, turns=20).run([Entrant("shared", has_neighbour=True)])
    assert results["shared"].neighbour_steps > 3 * race.turn_steps


def test_a_run_whose_steps_were_skipped_is_not_timed(race):
    with pytest.raises(JobError, match="a guard changed its steps"):
        race.run([Entrant("wild", changes={"optimizer": {"lr": 1e30}})])


def test_the_cost_keeps_work_done_at_one_step_and_drops_a_hiccup():
    def timings(hiccup_turn):
        guarded = [10.0, 10.0, 14.0, 10.0]
        guarded[hiccup_turn] += 20
        return {"guarded": Result(guarded, 0), "bare": Result([10.0] * 4, 0)}

    assert tables.cost([timings(0), timings(1), timings(3)], "guarded", "bare") == "+10.0% (+60.0% to +60.0%)"


def test_lockstep_is_compared_with_the_fastest_and_the_smallest_peer():
    results = {"ours": Result([2.0, 2.0], 2**20), "a": Result([8.0, 8.0], 4 * 2**20), "b": Result([6.0, 6.0], 2**30)}

    assert tables.speed_row(list(results), results)["times as fast"] == "3.00 (3.00 to 3.00)"
    assert tables.memory_row(results)["share"] == "25%"
