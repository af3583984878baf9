"""Mistakes that would otherwise pass in silence, or be met with no help."""

import numpy as np
import pytest

CONVOLUTION = [
    {"type": "conv2d", "out_channels": 2, "kernel_size": 3},
    {"type": "flatten"},
    {"type": "linear", "out_features": 4},
]


def labelled(lockstep, shape, *, name="train", classes=4, spoil=()):
    inputs = np.random.default_rng(0).normal(size=(300, *shape)).astype(np.float32)
    inputs[list(spoil)] = np.nan
    return lockstep.npy(inputs, np.arange(300) % classes, name=name)


def test_an_ordinary_run_has_no_warning(lockstep):
    run = lockstep.config({"data.train": labelled(lockstep, (3, 8, 8)), "model.layers": CONVOLUTION})
    assert lockstep.train(run).stderr == ""


def test_bad_evaluation_samples_are_named(lockstep):
    bad = labelled(lockstep, (8,), name="eval", spoil=(7, 299))
    run = lockstep.config({"data.train": labelled(lockstep, (8,)), "data.eval": bad})
    for job in lockstep.train(run, ranks=2), lockstep.run("eval", run.dir):
        assert job.stderr.count("a NaN or an infinity in samples 7 and 299 of") == 1
    assert run.events("eval")[0]["samples"] == 298


def test_images_with_their_channels_last_are_warned_of(lockstep):
    run = lockstep.config({"data.train": labelled(lockstep, (8, 8, 3)), "model.layers": CONVOLUTION})
    assert "transpose(0, 3, 1, 2)" in lockstep.train(run).stderr


def test_a_single_class_is_refused(lockstep):
    run = lockstep.config({"data.train": labelled(lockstep, (8,), classes=1)})
    assert "every training sample has the label 0" in lockstep.train(run, exit_code=2).stderr


def test_an_endless_warm_up_is_warned_of(lockstep):
    assert "never reaches optimizer.lr" in lockstep.train(lockstep.config({"schedule.warmup_steps": 11})).stderr


def test_a_rare_class_is_warned_of_if_no_evaluation_would_show_it_missed(lockstep):
    data = lockstep.npy(np.ones((300, 8), np.float32), (np.arange(300) < 3).astype(int))
    assert "a class is rare" in lockstep.train(lockstep.config({"data.train": data})).stderr
    evaluated = lockstep.config({"data.train": data, "data.eval": data}, name="evaluated")
    assert "a class is rare" not in lockstep.train(evaluated).stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--set", "device=gpu"], 'Did you mean "cuda"?'),
        (["--set", "train.batch_size=8"], 'is called "global_batch" here'),
        (["--set", "model.layers[2].out_features=1"], "two or more classes"),
        (
            [
                "--set",
                "data.train.samples=1e12",
                "--set",
                "train.global_batch=1e9",
                "--set",
                "data.train.shape=[10000]",
            ],
            "train.global_batch smaller",
        ),
        (["--set", "model.layers[0].out_features=1e9", "--set", "data.train.shape=[10000]"], "Make the model smaller"),
        (["--nproc-per-node", "2"], "lockstep-run --nproc-per-node N train"),
        (["--lr", "1"], 'does not take "--lr"\n  A value of the config is changed as in --set'),
    ],
)
def test_a_refusal_says_what_to_do(lockstep, arguments, advice):
    run = lockstep.config()
    assert advice in lockstep.train(run, *arguments, exit_code=2).stderr
    assert not run.dir.exists()


def test_an_unknown_command_lists_the_commands(lockstep):
    assert "Did you mean train? The commands are " in lockstep.run("trian", exit_code=2).stderr


def test_a_delta_in_the_units_of_a_tables_label_is_warned_of(lockstep):
    (lockstep.folder / "t.csv").write_text("x,y\n" + "1.5,1000\n2.5,5000\n" * 200)
    table = {"format": "csv", "path": "t.csv", "label": "y"}
    line = [{"type": "linear", "out_features": 1}]
    run = lockstep.config({"data": {"train": table, "holdout": 0}, "model.layers": line, "loss.type": "huber"})
    assert "loss.delta" not in lockstep.train(run).stderr
    assert "own units, set it to 0.25" in lockstep.train(run, "--fresh", "--set", "loss.delta=500").stderr
