"""Frozen weights keep their file's type in memory, and a LoRA run stores them once."""

import json
import shutil
import struct
import sys

import numpy as np
import pytest
from harness import Run, read_safetensors
from standins import needs_standins, train_on_gpus
from test_plan import MEASURE

COPY = "init_from.copy.safetensors"
GPT2 = {
    "data.train": {"format": "synthetic", "task": "tokens", "samples": 64, "shape": [8], "classes": 32},
    "data.eval": {"format": "synthetic", "task": "tokens", "samples": 8, "shape": [8], "classes": 32},
    "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 16, "n_positions": 8, "vocab_size": 32},
    "train.global_batch": 8,
    "train.steps": 6,
    "checkpoint.every": 2,
}
FREEZE = {"optimizer.freeze": ["*", "!*ln_*"]}
LORA = {"model.lora": {"r": 2}}


def gpt2_weights(seed=0, width=16, vocabulary=32):
    """Values that both bf16 and fp16 hold exactly."""
    shapes = {"wte.weight": (vocabulary, width), "wpe.weight": (8, width)}
    for name in "h.0.ln_1", "h.0.ln_2", "ln_f":
        shapes |= {f"{name}.weight": (width,), f"{name}.bias": (width,)}
    for name, rows, columns in ("attn.c_attn", 1, 3), ("attn.c_proj", 1, 1), ("mlp.c_fc", 1, 4), ("mlp.c_proj", 4, 1):
        shapes |= {f"h.0.{name}.weight": (rows * width, columns * width), f"h.0.{name}.bias": (columns * width,)}
    random = np.random.default_rng(seed)
    return {name: random.integers(-100, 100, shape, np.int8) / np.float32(256) for name, shape in shapes.items()}


def write_model(folder, weights, dtype):
    """In two shards, with an index."""
    folder.mkdir(exist_ok=True)
    shard_of = {name: f"part-{index % 2}.safetensors" for index, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        header, data = {}, b""
        for name in (name for name in weights if shard_of[name] == shard):
            array = weights[name].astype("<f2" if dtype == "F16" else "<f4")
            stored = (array.view("<u4") >> 16).astype("<u2") if dtype == "BF16" else array
            offsets = [len(data), len(data) + stored.nbytes]
            header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
            data += stored.tobytes()
        text = json.dumps(header).encode()
        (folder / shard).write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    return folder


def fine_tune(lockstep, changes, dtype="BF16", name="run", weights=None):
    base = write_model(lockstep.folder / f"{name}-base", weights or gpt2_weights(), dtype)
    return lockstep.config(GPT2 | {"model.init_from": base} | changes, name=name)


def dtypes_in(path):
    with path.open("rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    return {name: entry["dtype"] for name, entry in header.items() if name != "__metadata__"}


def planned(lockstep, run, *args):
    return json.loads(lockstep.run("plan", run.config, "--json", *args).stdout)["memory_bytes_by_kind"]


def evaluate(lockstep, folder, **options):
    return json.loads(lockstep.run("eval", folder, **options).stdout)["loss"]


def assert_equal(weights, expected):
    assert weights.keys() == expected.keys()
    for name, values in expected.items():
        assert weights[name].tobytes() == values.tobytes(), name


@pytest.mark.parametrize(
    ("dtype", "changes", "ranks"),
    [
        ("BF16", {"train.micro_batch": 2, "optimizer.ema_decay": 0.5}, 2),
        ("F16", {}, None),
        ("F16", {"precision": "bf16"}, None),
        ("BF16", {"precision": "bf16", "train.micro_batch": 4}, None),
        ("F16", {"device": "reference"}, None),
    ],
)
def test_frozen_weights_in_16_bits_train_exactly_as_their_widened_values(lockstep, dtype, changes, ranks):
    narrow, wide = (fine_tune(lockstep, FREEZE | changes, stored, name=stored) for stored in (dtype, "F32"))
    lockstep.train(narrow, ranks=ranks)
    lockstep.train(wide, ranks=ranks)
    assert narrow.losses() == wide.losses()
    assert_equal(narrow.weights(), wide.weights())  # Without LoRA, a checkpoint is whole, and in F32.
    assert np.array_equal(narrow.weights()["transformer.h.0.mlp.c_fc.weight"], gpt2_weights()["h.0.mlp.c_fc.weight"])
    assert evaluate(lockstep, narrow.dir, ranks=ranks) == wide.events("eval")[-1]["loss"]


@needs_standins
@pytest.mark.parametrize(("dtype", "precision"), [("F16", "fp32"), ("BF16", "bf16")])
def test_frozen_weights_in_16_bits_change_no_result_on_gpus(lockstep, dtype, precision):
    changes = LORA | {"precision": precision, "train.steps": 3}
    narrow, wide = (fine_tune(lockstep, changes, stored, name=stored) for stored in (dtype, "F32"))
    for run in narrow, wide:
        train_on_gpus(lockstep, run, ranks=2, seed=1)
    assert narrow.losses() == wide.losses()
    assert_equal(narrow.weights(), wide.weights())


def test_a_resume_keeps_their_type_but_never_rounds_a_weight_that_has_trained(lockstep):
    narrow, wide = (fine_tune(lockstep, FREEZE, stored, name=stored) for stored in ("BF16", "F32"))
    at_start = planned(lockstep, narrow)["weights"]
    matrices = sum(values.size for values in gpt2_weights().values() if values.ndim == 2)
    assert planned(lockstep, wide)["weights"] - at_start == 2 * matrices
    lockstep.train(narrow)
    lockstep.train(wide)
    assert planned(lockstep, narrow, "--set", "train.steps=8")["weights"] == at_start
    for run in narrow, wide:
        lockstep.train(run, "--set", "train.steps=8", "--set", 'optimizer.freeze=["*wte*"]')
        lockstep.train(run, "--set", "train.steps=10")
    assert_equal(narrow.weights(), wide.weights())


def test_a_lora_run_stores_its_base_once_and_outlives_the_original(lockstep):
    changes = LORA | {"optimizer.ema_decay": 0.5, "checkpoint.keep": 1}
    whole, run = fine_tune(lockstep, changes, "F32", name="whole"), fine_tune(lockstep, changes)
    lockstep.train(whole, ranks=2)
    lockstep.train(run, "--drill", "preempt@3", ranks=2, exit_code=75)
    assert set(dtypes_in(run.dir / COPY).values()) == {"BF16"}
    assert not (run.dir / COPY).is_symlink() and (run.dir / COPY).stat().st_nlink == 1
    for name in "model.safetensors", "ema.safetensors":
        assert all(".lora_" in tensor for tensor in read_safetensors(run.checkpoint() / name))

    shutil.rmtree(lockstep.folder / "run-base")
    moved = Run(run.config, run.dir.rename(lockstep.folder / "moved"))
    lockstep.train(moved, "--run-dir", moved.dir, ranks=2)
    assert moved.losses() == whole.losses()
    assert evaluate(lockstep, moved.checkpoint(), ranks=2) == whole.events("eval")[-1]["loss"]


def test_a_lora_checkpoint_says_what_it_needs_and_takes_no_other_base(lockstep):
    run = fine_tune(lockstep, LORA)
    lockstep.train(run)
    loss = evaluate(lockstep, run.dir)
    alone = shutil.copytree(run.checkpoint(), lockstep.folder / "alone")
    error = lockstep.run("eval", alone, exit_code=5).stderr
    assert "holds only what LoRA trains" in error and COPY in error

    write_model(lockstep.folder / "run-base", gpt2_weights(seed=1), "BF16")
    lockstep.train(run, "--fresh")
    assert evaluate(lockstep, run.dir) != loss
    assert evaluate(lockstep, run.dir / "previous/run-1") == loss
    shutil.copy(run.dir / COPY, alone)
    assert "does not match its checksum" in lockstep.run("eval", alone, exit_code=5).stderr
    shutil.copy(run.dir / "previous/run-1" / COPY, alone)
    assert evaluate(lockstep, alone) == loss


def test_a_damaged_base_stops_a_resume_and_costs_no_checkpoint(lockstep):
    run = fine_tune(lockstep, LORA)
    lockstep.train(run)
    sound, steps = (run.dir / COPY).read_bytes(), run.saved_steps()
    (run.dir / COPY).write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    error = lockstep.train(run, "--set", "train.steps=8", ranks=2, exit_code=5).stderr
    assert f"{COPY} are damaged" in error and run.saved_steps() == steps
    (run.dir / COPY).write_bytes(sound)
    lockstep.train(run, "--set", "train.steps=8")


def test_a_lora_run_rolls_back_and_replays_its_incidents(lockstep):
    run = fine_tune(lockstep, LORA | {"guards.max_skips": 2})
    lockstep.train(run, "--drill", "nan_grad@3", "--drill", "nan_grad@4", ranks=2)
    assert "rollback" in [event["action"] for event in run.events("guard")]
    incident = run.dir / "incidents/step-00000003"
    assert all(".lora_" in tensor for tensor in read_safetensors(incident / "model.safetensors"))
    table = lockstep.run("replay", incident).stdout
    row = next(line for line in table.splitlines() if "wte.weight" in line).split()
    values = gpt2_weights()["wte.weight"]
    assert [float(row[-2]), float(row[-1])] == pytest.approx([values.min(), values.max()], abs=1e-3)


def test_the_replica_check_finds_a_flipped_bit_in_a_lora_run(lockstep):
    run = fine_tune(lockstep, LORA)
    lockstep.train(run, "--drill", "bitflip@2:1", ranks=2)
    assert [(event["guard"], event["action"]) for event in run.events("guard")] == [("replicas", "rollback")]


def test_no_command_holds_a_second_copy_of_the_base(lockstep):
    def peaks(name, rows):
        weights = gpt2_weights()
        weights["wpe.weight"] = np.resize(weights["wpe.weight"], (rows, 16))
        changes = LORA | {"model.n_positions": rows, "optimizer.ema_decay": 0.5, "train.steps": 2}
        run = fine_tune(lockstep, changes, name=name, weights=weights)
        commands = [
            ("plan", run.config),
            ("train", run.config),
            ("train", run.config, "--set", "train.steps=4"),
            ("eval", run.dir),
            ("export", run.dir, lockstep.folder / f"{name}-export"),
        ]
        measure = ("-S", "-c", MEASURE, lockstep.executable)
        return np.array([int(lockstep.run(*measure, *args, executable=sys.executable).stdout) for args in commands])

    table = 2**21 * 16 * 2
    plan, start, resume, scoring, export = (peaks("large", 2**21) - peaks("small", 8)) / table
    assert max(plan, export) < 0.2
    assert max(start, resume, scoring) < 1.2
