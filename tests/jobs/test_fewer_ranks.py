"""A run that is resumed on fewer ranks keeps its passes."""

import numpy as np
import pytest

NORMED = {
    "model.layers": [
        {"type": "linear", "out_features": 6},
        {"type": "batch_norm"},
        {"type": "linear", "out_features": 4},
    ],
    "optimizer": {"type": "sgd", "lr": 0.1},
    # Three ranks take 9, 8 and 8 of a full batch, and 5, 5 and 4 of the last.
    "train.global_batch": 25,
}


@pytest.mark.parametrize("micro_batch", [None, 6])
def test_a_batch_norm_sees_the_same_samples_together(lockstep, micro_batch):
    unbroken, run = (lockstep.config(NORMED | {"train.micro_batch": micro_batch}, name=name) for name in "ab")
    lockstep.train(unbroken, ranks=3)
    lockstep.train(run, "--set", "train.steps=2", ranks=3)
    lockstep.train(run, "--set", "train.steps=6", ranks=2)
    lockstep.train(run)
    assert run.losses() == pytest.approx(unbroken.losses(), rel=1e-5)
    for name, weight in unbroken.weights().items():
        np.testing.assert_allclose(run.weights()[name], weight, rtol=1e-4, atol=1e-6, err_msg=name)


def test_other_models_share_the_batch_evenly_until_the_user_chooses_a_micro_batch(lockstep):
    run = lockstep.config()
    lockstep.train(run, "--set", "train.steps=2", ranks=3)
    assert " 8, in micro-batches of 6;" in lockstep.train(run, "--set", "train.steps=4", ranks=2).stdout
    assert " 16; an epoch" in lockstep.train(run, "--set", "train.micro_batch=16").stdout
