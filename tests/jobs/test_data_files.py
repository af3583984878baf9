"""Trains on files that NumPy wrote, and holds the losses to what NumPy computes from the same arrays."""

import gzip
import struct
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from harness import write_safetensors

SAMPLES, SHAPE, OUTPUTS = 7, (2, 3, 4), 3
WEIGHT = np.random.default_rng(0).normal(scale=0.1, size=(OUTPUTS, np.prod(SHAPE))).astype("f4")
WIDE_TYPES = ["u2", "u4", "u8", "i2", "i4", "i8", "f2", "f4", "f8", "g"]
TYPES = ["b1", "u1", "i1"] + [order + code for order in "<>" for code in WIDE_TYPES]


def random_array(shape, dtype="f4"):
    low, high = {"b": (0, 2), "u": (0, 250)}.get(np.dtype(dtype).kind, (-100, 100))
    values = np.random.default_rng(1).uniform(low, high, shape)
    return (values if np.dtype(dtype).kind == "f" else np.floor(values)).astype(dtype)


INPUTS = random_array((SAMPLES, *SHAPE))
LABELS = np.array([2, 0, 1, 1, 0, 2, 1])


def configure(lockstep, source, changes=None):
    """One step of a linear layer with known weights, on all samples."""
    weights = write_safetensors(lockstep.folder / "start.safetensors", {"1.weight": WEIGHT})
    layers = [{"type": "flatten"}, {"type": "linear", "out_features": OUTPUTS, "bias": False}]
    model = {"layers": layers, "init_from": weights}
    return lockstep.config({"data.train": source, "model": model, "train.steps": 1} | (changes or {}))


def first_loss(lockstep, source, changes=None):
    run = configure(lockstep, source, changes)
    lockstep.train(run)
    return pytest.approx(run.losses()[1], rel=1e-5)


def refusal(lockstep, source, changes=None, ranks=None):
    run = configure(lockstep, source, changes)
    (error,) = lockstep.train(run, exit_code=2, ranks=ranks).errors
    assert not run.dir.exists()
    return error


def outputs(inputs):
    values = inputs.astype("f8") / (255 if inputs.dtype == np.uint8 else 1)
    return values.reshape(len(inputs), -1) @ WEIGHT.T


def cross_entropy(inputs, labels):
    logits = outputs(inputs)
    return np.mean(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels])


@pytest.mark.parametrize("dtype", TYPES)
def test_every_element_type_is_read_as_inputs_and_as_values(lockstep, dtype):
    inputs, targets = random_array((SAMPLES, *SHAPE), dtype), random_array((SAMPLES, OUTPUTS), dtype)
    expected = np.mean((outputs(inputs) - targets.astype("f8")) ** 2)
    assert first_loss(lockstep, lockstep.npy(inputs, targets), {"loss.type": "mse"}) == expected


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("order", "CF")
def test_every_version_is_read_in_either_order(lockstep, version, order):
    source = lockstep.npy(INPUTS, LABELS)
    with open(source["inputs"], "wb") as file:
        np.lib.format.write_array(file, np.asarray(INPUTS, order=order), version=(version, 0))
    assert first_loss(lockstep, source) == cross_entropy(INPUTS, LABELS)


@pytest.mark.parametrize("labels", [LABELS.astype("f8"), LABELS.astype("u1")[:, None], LABELS > 0], ids=str)
def test_class_labels_may_be_floats_a_column_or_booleans(lockstep, labels):
    assert first_loss(lockstep, lockstep.npy(INPUTS, labels)) == cross_entropy(INPUTS, labels.astype(int).ravel())


def test_gzipped_idx_images_are_scaled_and_normalised_by_channel(lockstep):
    images = random_array((SAMPLES, *SHAPE), "u1")
    source = {"format": "idx"}
    for key, array in ("inputs", images), ("labels", LABELS.astype("u1")):
        source[key] = lockstep.folder / f"{key}.gz"
        header = struct.pack(f">HBB{array.ndim}I", 0, 0x08, array.ndim, *array.shape)
        source[key].write_bytes(gzip.compress(header + array.tobytes()))
    mean, std = [0.4, 0.6], [0.2, 0.5]
    normalised = (images / 255 - np.reshape(mean, (2, 1, 1))) / np.reshape(std, (2, 1, 1))
    loss = first_loss(lockstep, source, {"data.normalize": {"mean": mean, "std": std}})
    assert loss == cross_entropy(normalised, LABELS)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (LABELS.astype(object), "pickled"),
        (LABELS.astype([("label", "i8")]), "structured"),
        (LABELS.astype(str), "text"),
        (LABELS.astype(complex), "c16"),
        (LABELS[:-1], "6 labels"),
        (LABELS[:0], "no data"),
        (LABELS + 1, "sample 0 has the label 3"),
        (LABELS - 1, "sample 1 has the label -1"),
        (LABELS * 0, "only one class"),
        (LABELS / 2, "sample 2 has the label 0.5"),
        (np.eye(OUTPUTS)[LABELS], "one number a sample"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_labels_are_refused_before_anything_is_written(lockstep, labels, cause):
    error = refusal(lockstep, lockstep.npy(INPUTS, labels))
    assert "train-labels.npy" in error
    assert cause in error


def test_evaluation_labels_are_checked_before_training_and_reported_once(lockstep):
    changes = {"data.eval": lockstep.npy(INPUTS, LABELS * 2, name="eval")}
    error = refusal(lockstep, lockstep.npy(INPUTS, LABELS), changes, ranks=2)
    assert "eval-labels.npy: sample 0 has the label 4" in error


def save_zip64(path, **arrays):
    with mock.patch("zipfile.ZIP64_LIMIT", 1):
        np.savez(path, **arrays)
    assert b"PK\x06\x06" in path.read_bytes()


def members(archive, inputs="x", labels="y"):
    return {"format": "npy", "inputs": f"{archive}:{inputs}", "labels": f"{archive}:{labels}"}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, save_zip64])
def test_npz_members_train_as_npy_files_do(lockstep, save):
    save(lockstep.folder / "both.npz", y=LABELS, other=np.zeros(3), x=INPUTS)
    layers = [{"type": "flatten"}, {"type": "linear", "out_features": OUTPUTS}]
    sources = {"plain": lockstep.npy(INPUTS, LABELS), "zipped": members("both.npz")}
    runs = [
        lockstep.config({"data.train": source, "model.layers": layers}, name=name) for name, source in sources.items()
    ]
    for run in runs:
        lockstep.train(run)
    assert runs[0].losses() == runs[1].losses()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_npz_member_that_was_appended_again_is_read_as_numpy_reads_it(lockstep):
    archive = lockstep.folder / "both.npz"
    np.savez(archive, x=INPUTS + 1, y=LABELS)
    with zipfile.ZipFile(archive, "a") as packed, packed.open("x.npy", "w") as member:
        np.save(member, INPUTS)
    layers = [{"type": "flatten"}, {"type": "linear", "out_features": OUTPUTS}]
    plain = lockstep.config({"data.train": lockstep.npy(np.load(archive)["x"], LABELS), "model.layers": layers})
    zipped = lockstep.config({"data.train": members(archive), "model.layers": layers}, name="zipped")
    lockstep.train(plain)
    lockstep.train(zipped)
    assert zipped.losses() == plain.losses()


def test_an_unusable_npz_member_is_refused_with_its_cause(lockstep):
    archive = lockstep.folder / "both.npz"
    np.savez(archive, x=INPUTS, y=LABELS, objects=LABELS.astype(object))
    assert '"x", "y" and "objects"' in refusal(lockstep, members(archive, inputs="z"))
    assert "more than one array" in refusal(lockstep, {"format": "npy", "inputs": archive, "labels": archive})
    assert "both.npz:objects holds pickled" in refusal(lockstep, members(archive, labels="objects"))
    whole = archive.read_bytes()
    archive.write_bytes(whole.replace(INPUTS.tobytes(), (INPUTS + 1).tobytes()))
    assert "checksum" in refusal(lockstep, members(archive))
    archive.write_bytes(whole[:-30])
    assert "cut short" in refusal(lockstep, members(archive))


def test_an_npz_member_that_is_encrypted_or_packed_by_bzip2_is_refused(lockstep):
    archive = lockstep.folder / "both.npz"
    np.savez(archive, x=INPUTS, y=LABELS)
    content = bytearray(archive.read_bytes())
    content[content.index(b"PK\x01\x02") + 8] |= 1
    archive.write_bytes(content)
    assert "both.npz:x is encrypted" in refusal(lockstep, members(archive))
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_BZIP2) as packed, packed.open("x.npy", "w") as member:
        np.save(member, INPUTS)
    assert "packed in a way" in refusal(lockstep, members(archive, labels="x"))


def test_an_npz_member_that_claims_too_much_is_refused_before_it_is_unpacked(lockstep):
    archive = lockstep.folder / "both.npz"
    np.savez_compressed(archive, x=INPUTS, y=LABELS)
    content = bytearray(archive.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 4_000_000_000)
    archive.write_bytes(content)
    assert "too large to unpack" in refusal(lockstep, members(archive))


def test_whole_numbers_reach_an_embedding_as_ids(lockstep):
    ids = np.arange(64, dtype=np.uint8).reshape(32, 2) % 8
    layers = [
        {"type": "embedding", "num_embeddings": 8, "embedding_dim": 4},
        {"type": "flatten"},
        {"type": "linear", "out_features": 4},
    ]
    changes = {"data.train": lockstep.npy(ids, ids[:, 0] // 2), "model.layers": layers, "train.steps": 60}
    run = lockstep.config(changes)
    lockstep.train(run)
    assert run.losses()[60] < 0.2
    lockstep.npy(ids / 2, ids[:, 0] // 2)
    assert "not an id" in lockstep.train(run, "--fresh", exit_code=2).stderr


@pytest.mark.parametrize(
    ("dtype", "largest", "message"),
    [
        ("<i8", 2**24 + 1, "has the id 16777217, but the model knows only 0 to 7"),
        (">u4", 2**31 - 1, "has the id 2147483647, but the model knows only 0 to 7"),
        ("<i8", 2**32 + 1, "has the value 4294967297, which is not an id"),
        ("<f4", 2**24 + 1, "has the value 16777216, which is not an id"),
    ],
)
def test_ids_have_32_bits_and_are_never_rounded(lockstep, dtype, largest, message):
    layers = [{"type": "embedding", "num_embeddings": 8, "embedding_dim": 2}, {"type": "flatten"}]
    small = lockstep.npy(np.arange(2), np.arange(2))
    large = lockstep.npy(np.array([0, largest]).astype(dtype), np.arange(2), name="eval")
    run = lockstep.config({"data.train": small, "data.eval": large, "model.layers": layers})
    assert message in lockstep.train(run, exit_code=2).stderr


def test_a_file_that_is_overwritten_during_a_run_ends_it_with_its_name(lockstep):
    source = lockstep.npy(INPUTS, LABELS)
    run = configure(lockstep, source, {"train.steps": 10**9, "train.log_every": 1000, "guards.stall.action": "off"})
    job = lockstep.start("train", run.config, ranks=2)
    job.wait_until(run.steps, "a step")
    with Path(source["inputs"]).open("r+b") as file:
        np.save(file, -INPUTS)
    (error,) = job.finish(2).errors
    assert "train-inputs.npy was written to" in error
