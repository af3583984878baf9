"""Each loss, with its metrics and predictions, against torch.nn.functional."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from twins import STEPS, assert_twins

BATCH = 4


def conv(channels):
    return {"type": "conv2d", "out_channels": channels, "kernel_size": 3, "padding": 1}


def segmenter(classes):
    layers = [conv(5), {"type": "tanh"}, conv(classes)]
    return layers, nn.Sequential(nn.Conv2d(2, 5, 3, padding=1), nn.Tanh(), nn.Conv2d(5, classes, 3, padding=1))


def masked_images(classes, size, ignored):
    """The last two samples of each batch have no target, and so neither has the second of two ranks."""
    images = torch.randn(STEPS * BATCH, 2, *size)
    masks = torch.randint(classes, (STEPS * BATCH, *size))
    masks[torch.rand(masks.shape) < 0.3] = ignored
    masks.view(STEPS, BATCH, -1)[:, 2:] = ignored
    return images, masks


@pytest.mark.parametrize(
    ("size", "options", "changes", "ranks"),
    [
        ((4, 5), {}, {"device": "reference"}, None),
        ((3, 3), {"ignore_index": 255, "label_smoothing": 0.2, "class_weights": [1, 3, 0.5]}, {}, 2),
        ((4, 5), {"ignore_index": 1}, {"train.micro_batch": 1, "train.reproducible": True}, 2),
    ],
)
def test_pixel_labels_with_some_ignored_train_score_and_predict_as_in_pytorch(lockstep, size, options, changes, ranks):
    torch.manual_seed(0)
    ignored = options.get("ignore_index", -100)
    images, masks = masked_images(3, size, ignored)
    layers, model = segmenter(3)
    loss_of = partial(
        functional.cross_entropy,
        weight=torch.tensor(options.get("class_weights", [1, 1, 1])).double(),
        ignore_index=ignored,
        label_smoothing=options.get("label_smoothing", 0),
    )
    held_out = lockstep.npy(images[:7], masks[:7], name="eval")
    changes = changes | {"model.layers": layers, "loss": options, "data.eval": held_out}
    run = assert_twins(lockstep, changes, model, (images, masks), loss_of=loss_of, ranks=ranks)

    assert [line["targets"] for line in run.steps().values()] == (masks != ignored).view(STEPS, -1).sum(1).tolist()
    scores = model(images[:7].double()).detach()
    counted = masks[:7] != ignored
    answers, labels = scores.argmax(1)[counted], masks[:7][counted]
    evaluation = run.events("eval")[-1]
    assert evaluation["loss"] == pytest.approx(loss_of(scores, masks[:7]).item(), abs=1e-4)
    assert evaluation["accuracy"] == pytest.approx((answers == labels).double().mean().item())
    assert evaluation["confusion"] == torch.bincount(3 * labels + answers, minlength=9).view(3, 3).tolist()
    assert "perplexity" not in evaluation

    for name in "scores.npy", "masks.csv":
        lockstep.run("predict", run.dir, held_out["inputs"], "--out", lockstep.folder / name)
    np.testing.assert_allclose(np.load(lockstep.folder / "scores.npy"), scores, atol=1e-4)
    written = np.loadtxt(lockstep.folder / "masks.csv", delimiter=",", skiprows=1)
    assert written.tolist() == scores.argmax(1).flatten(1).tolist()


def test_scores_with_the_classes_before_the_length_train_as_in_pytorch(lockstep):
    torch.manual_seed(0)
    images, masks = masked_images(3, (1, 5), -100)
    layers, model = segmenter(3)
    changes = {"model.layers": [*layers, {"type": "flatten", "start_dim": 2}]}
    samples = images, masks.flatten(1)
    assert_twins(lockstep, changes, model.append(nn.Flatten(2)), samples, loss_of=functional.cross_entropy)


REGRESSIONS = [
    ({"type": "l1"}, functional.l1_loss),
    ({"type": "huber", "delta": 0.7}, partial(functional.huber_loss, delta=0.7)),
]


@pytest.mark.parametrize(("loss", "loss_of"), REGRESSIONS)
@pytest.mark.parametrize(("changes", "ranks"), [({"device": "reference"}, None), ({"train.micro_batch": 1}, 2)])
def test_regressions_train_and_score_as_in_pytorch(lockstep, loss, loss_of, changes, ranks):
    torch.manual_seed(0)
    images, targets = torch.randn(STEPS * BATCH, 2, 4, 5), torch.randn(STEPS * BATCH, 3, 4, 5).double()
    layers, model = segmenter(3)
    held_out = lockstep.npy(images[:7], targets[:7], name="eval")
    changes = changes | {"model.layers": layers, "loss": loss, "data.eval": held_out}
    run = assert_twins(lockstep, changes, model, (images, targets), loss_of=loss_of, ranks=ranks)

    assert run.steps()[1]["targets"] == targets[:BATCH].numel()
    outputs, truth = model(images[:7].double()), targets[:7]
    expected = {
        "loss": loss_of(outputs, truth).item(),
        "mae": functional.l1_loss(outputs, truth).item(),
        "rmse": functional.mse_loss(outputs, truth).sqrt().item(),
    }
    assert {key: run.events("eval")[-1][key] for key in expected} == pytest.approx(expected, abs=1e-4)
