"""Batches, ranks and evaluations whose labels are all `ignore_index`."""

import numpy as np
import pytest

IGNORED = -100


def samples(count, seed=0):
    inputs = np.random.default_rng(seed).standard_normal((count, 8), dtype=np.float32)
    return inputs, inputs[:, :4].argmax(1)


@pytest.mark.parametrize(
    ("changes", "ranks"),
    [({}, None), ({"train.micro_batch": 2}, 2), ({"train.micro_batch": 2, "train.reproducible": True}, 2)],
)
def test_a_step_without_targets_leaves_no_trace(lockstep, changes, ranks):
    inputs, labels = samples(48)
    labels[:8] = labels[24:32] = IGNORED  # Steps 1 and 4.
    labels[12:16] = IGNORED  # The second rank's part of step 2.
    kept = np.r_[8:24, 32:48]
    changes = changes | {"data.shuffle": False, "train.global_batch": 8, "optimizer.weight_decay": 0.1}
    run = lockstep.config(changes | {"data.train": lockstep.npy(inputs, labels), "train.steps": 6})
    without = lockstep.config(
        changes | {"data.train": lockstep.npy(inputs[kept], labels[kept], name="kept"), "train.steps": 4}, name="kept"
    )
    job = lockstep.train(run, ranks=ranks)
    lockstep.train(without, ranks=ranks)

    lines = run.steps()
    assert [line["targets"] for line in lines.values()] == [0, 4, 8, 0, 8, 8]
    assert [line["loss"] for line in lines.values() if line["targets"]] == list(without.losses().values())
    assert (lines[1]["loss"], lines[1]["grad_norm"]) == (None, 0)
    assert not run.events("guard")
    assert "no targets" in job.stdout
    assert "nan" not in job.stdout + job.stderr
    for name in "model.safetensors", "optimizer.safetensors":
        assert (run.checkpoint() / name).read_bytes() == (without.checkpoint() / name).read_bytes()


def test_a_few_labels_among_many_samples_raise_no_alarm(lockstep):
    inputs, labels = samples(4096)
    labels[np.random.default_rng(1).random(len(labels)) > 0.02] = IGNORED
    run = lockstep.config({"data.train": lockstep.npy(inputs, labels), "train.global_batch": 64, "train.steps": 400})
    lockstep.train(run)
    assert {0, 1} < {line["targets"] for line in run.steps().values()}
    assert not run.events("guard")
    assert run.events("end")[-1]["verdict"] in ("improving", "converged")


def test_training_data_without_a_target_is_refused(lockstep):
    inputs, labels = samples(16)
    run = lockstep.config({"data.train": lockstep.npy(inputs, np.full_like(labels, 7)), "loss.ignore_index": 7})
    assert "has no targets: every label is 7" in lockstep.train(run, exit_code=2).stderr


def test_evaluation_data_without_a_target_is_left_out_with_a_warning(lockstep):
    inputs, labels = samples(16)
    unlabelled = lockstep.npy(inputs, np.full_like(labels, IGNORED), name="eval")
    run = lockstep.config({"data.train": lockstep.npy(inputs, labels), "data.eval": unlabelled})
    assert "The run goes on without evaluating" in lockstep.train(run).stderr
    assert not run.events("eval")
    assert "has no targets" in lockstep.run("eval", run.dir, exit_code=2).stderr
    assert "has no targets" in lockstep.train(run, "--fresh", "--set", "train.patience=2", exit_code=2).stderr


def test_a_tables_ignored_label_is_no_class(lockstep):
    (lockstep.folder / "t.csv").write_text(
        "x,y\n" + "".join(f"{row},{(IGNORED, 0, 1)[row % 3]}\n" for row in range(48))
    )
    data = {"train": {"format": "csv", "path": "t.csv", "label": "y"}, "holdout": 0}
    run = lockstep.config({"data": data, "train.global_batch": 48, "train.steps": 1})
    assert "with 2 classes" in lockstep.train(run).stdout
    assert run.steps()[1]["targets"] == 32
    assert "one of 2 classes" in lockstep.run("init", "t.csv", "--label", "y", "--out", "t.json").stdout
