"""The schema and the reference page agree with what lockstep takes."""

import json
import os
import re
import subprocess

import pytest
from downloads import not_downloaded
from harness import BUILD, ROOT

try:
    import jsonschema
except ImportError:
    not_downloaded("jsonschema")


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(subprocess.run([BUILD / "lockstep", "schema"], capture_output=True, check=True).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("path", sorted((ROOT / "configs").rglob("*.json")), ids=lambda path: path.stem)
def test_each_shipped_config_is_valid(validator, path):
    without_comments = re.sub(r'("(?:[^"\\]|\\.)*")|//.*', lambda found: found[1] or "", path.read_text())
    validator.validate(json.loads(without_comments))


def test_the_readmes_config_is_valid(validator):
    validator.validate(json.loads(re.search(r"```json\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]))


def test_a_tied_layer_needs_no_width(lockstep, validator):
    layers = [{"type": "linear", "out_features": 8}, {"type": "linear", "tied_to": "0"}]
    run = lockstep.config({"model.layers": layers})
    lockstep.train(run)
    validator.validate(json.loads(run.config.read_text()))


def test_a_config_may_name_its_schema_and_a_run_folders_config_is_valid(lockstep, validator):
    run = lockstep.config({"$schema": "schema.json"})
    lockstep.train(run)
    validator.validate(json.loads(run.config.read_text()))
    validator.validate(json.loads((run.dir / "config.json").read_text()))


def test_a_model_whose_folder_gives_its_type_or_its_depth_is_valid(lockstep, validator):
    for model in {"init_from": "llama", "rope_theta": 5}, {"type": "resnet", "init_from": "resnet18"}:
        validator.validate(json.loads(lockstep.config({"model": model}).config.read_text()))


def test_the_schema_fetches_no_model(tmp_path):
    fetcher = tmp_path / "fetch"
    fetcher.write_text(f"#!/bin/sh\ntouch {tmp_path}/called\n")
    fetcher.chmod(0o755)
    variables = os.environ | {"LOCKSTEP_FETCH": str(fetcher), "HF_HUB_CACHE": str(tmp_path)}
    subprocess.run([BUILD / "lockstep", "schema"], capture_output=True, check=True, env=variables)
    assert list(tmp_path.iterdir()) == [fetcher]


@pytest.mark.parametrize(
    "change",
    [
        {"optimizer.weight_dacay": 0.1},
        {"optimizer.momentum": 0.9},  # Only sgd has it.
        {"optimizer.betas": [0.9, 1.5]},
        {"optimizer.type": None},
        {"train.global_batch": None},
        {"train.global_batch": 0},
        {"train.steps": 2.5},
        {"train.threads": "all"},
        {"data.holdout": 1},
        {"data.train.task": "lines"},
        {"data.train.path": "table.csv"},
        {"guards.stall.action": "panic"},
        {"model.layers": [{"type": "linear"}]},
        {"model.layers": [{"type": "linear", "out_features": 4, "kernel_size": 3}]},
    ],
    ids=str,
)
def test_the_schema_refuses_what_lockstep_does(lockstep, validator, change):
    run = lockstep.config(change)
    assert not validator.is_valid(json.loads(run.config.read_text()))
    lockstep.train(run, exit_code=2)


def test_the_reference_page_is_up_to_date(lockstep):
    printed = lockstep.run("schema", "--markdown").stdout
    assert (ROOT / "docs/config.md").read_text() == printed, "run: build/lockstep schema --markdown > docs/config.md"
    assert not re.search(r"\|  \|$", printed, re.MULTILINE), "an option has no help"
