"""Augmentation moves a target that has the image's size, and is refused for others that have a place in it."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
SAMPLES, SIDE = 64, 8
FLIP, CROP = {"type": "horizontal_flip"}, {"type": "random_crop", "padding": 1}
# Noise with one bright pixel.
POINTS = RANDOM.integers(0, SIDE, (SAMPLES, 2))
IMAGES = RANDOM.random((SAMPLES, 1, SIDE, SIDE), "f4")
IMAGES[np.arange(SAMPLES), 0, POINTS[:, 1], POINTS[:, 0]] = 9
CORNERS = np.sort(RANDOM.random((SAMPLES, 2, 2)), axis=1).reshape(SAMPLES, 4)


def train(lockstep, targets, step, loss, exit_code, images=IMAGES):
    flat = [{"type": "flatten"}, {"type": "linear", "out_features": targets[0].size}]
    layers = [{"type": "conv2d", "out_channels": 1, "kernel_size": 1}] if targets.ndim == 4 else flat
    changes = {"data.train": lockstep.npy(images, targets), "data.augment": [step], "loss.type": loss}
    return lockstep.train(lockstep.config(changes | {"model.layers": layers}), exit_code=exit_code)


@pytest.mark.parametrize(
    ("targets", "step", "loss"),
    [
        pytest.param(IMAGES[:, :, ::2, ::2], {"type": "random_resized_crop"}, "mse", id="small map"),
        pytest.param(IMAGES.reshape(SAMPLES, -1), FLIP, "mse", id="flattened image"),
        pytest.param(POINTS, FLIP, "mse", id="point"),
        pytest.param(POINTS[:, 1], CROP, "mse", id="height under a crop"),
        pytest.param(CORNERS, FLIP, "mse", id="box"),
    ],
)
def test_a_target_with_a_place_that_cannot_move_is_refused(lockstep, targets, step, loss):
    (error,) = train(lockstep, targets, step, loss, exit_code=2).errors
    assert '"data.augment[0]" moves the image and not its target' in error


@pytest.mark.parametrize(
    ("targets", "step", "loss"),
    [
        pytest.param(IMAGES.mean(axis=(2, 3)), CROP, "mse", id="brightness"),
        pytest.param(POINTS[:, 1], FLIP, "mse", id="height under a flip"),
        pytest.param(RANDOM.random((SAMPLES, 4)), FLIP, "mse", id="four scores"),
        pytest.param(RANDOM.random((SAMPLES, SIDE)) > 0.5, FLIP, "bce_with_logits", id="tags"),
        pytest.param(IMAGES, FLIP | {"p": 0}, "mse", id="no move"),
    ],
)
def test_a_target_that_the_step_leaves_true_trains(lockstep, targets, step, loss):
    assert "data.augment" not in train(lockstep, targets, step, loss, exit_code=0).stderr


def marked(marks, height):
    """Noise of 32 by 32 with some bright pixels, and their places as x, y, x, y."""
    random = np.random.default_rng(1)
    images, points = random.random((128, 1, 32, 32), "f4"), random.integers(0, 32, (128, marks, 2))
    images[np.arange(128)[:, None], 0, points[..., 1], points[..., 0]] = height
    return images, points.reshape(128, -1)


@pytest.mark.parametrize(("marks", "height"), [(1, 1.5), (7, 9)], ids=["a faint mark", "seven points"])
def test_flat_coordinates_are_refused(lockstep, marks, height):
    images, points = marked(marks, height)
    (error,) = train(lockstep, points, FLIP, "mse", exit_code=2, images=images).errors
    assert "they are coordinates" in error


@pytest.mark.parametrize("step", [FLIP, CROP], ids=["flip", "crop"])
def test_the_size_of_a_shape_is_no_coordinate(lockstep, step):
    radii = np.linspace(2, 12, 128)
    discs = np.hypot(*(np.indices((32, 32)) - 16)) < radii[:, None, None, None]
    train(lockstep, radii, step, "mse", exit_code=0, images=discs.astype("f4"))


def test_a_target_that_is_the_image_is_learnt_despite_flips(lockstep):
    images = RANDOM.random((SAMPLES, 1, SIDE, SIDE), np.float32)
    changes = {"data.train": lockstep.npy(images, images), "data.augment": [FLIP], "data.holdout": 0.2}
    changes |= {"model.layers": [{"type": "conv2d", "out_channels": 1, "kernel_size": 1}], "loss.type": "mse"}
    run = lockstep.config(changes | {"optimizer": {"type": "adam", "lr": 0.05}, "train.steps": 150})
    lockstep.train(run)
    assert run.events("eval")[-1]["rmse"] < 0.03  # With the target left in place, it is about 0.14.


def test_a_mask_is_learnt_despite_crops_whose_padding_is_no_target(lockstep):
    images = RANDOM.integers(0, 2, (SAMPLES, 1, SIDE, SIDE), np.uint8) * 255
    masks = images[:, 0] // 255
    masks[:, 0, 0] = 255
    changes = {"data.train": lockstep.npy(images, masks), "data.augment": [CROP, FLIP], "data.holdout": 0.2}
    changes |= {"model.layers": [{"type": "conv2d", "out_channels": 2, "kernel_size": 1}], "train.steps": 30}
    run = lockstep.config(changes | {"optimizer.lr": 0.2, "loss": {"type": "cross_entropy", "ignore_index": 255}})
    lockstep.train(run)
    assert run.events("eval")[-1]["accuracy"] == 1
    assert run.losses()[30] < 0.1
    assert 0 < run.steps()[1]["targets"] < 16 * (SIDE * SIDE - 1)
