"""A model that returns its own loss: any split gives PyTorch's whole-batch step, or lockstep says why it does not."""

import copy
import inspect

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

SAMPLES, BATCH, STEPS, RATE = 19, 8, 4, 0.1  # Step 3 has a short batch.
TOKENS, FEATURES, CLASSES = 4, 3, 5
WARNING = "the samples of a batch interact"

WHOLE = ({}, None)
RANKS = ({}, 3)
SINGLES = ({"train.micro_batch": 1}, None)
MICRO = ({"train.micro_batch": 2}, 3)
REPRODUCIBLE = ({"train.micro_batch": 3, "train.reproducible": True}, 2)


class Tagger(nn.Module):
    """Scores each token, and returns `loss(self, x, scores, labels)` and the scores."""

    def __init__(self, loss):
        super().__init__()
        self.loss = loss
        self.body = nn.Sequential(nn.Linear(FEATURES, 6), nn.Tanh(), nn.Linear(6, CLASSES))
        self.log_variances = nn.Parameter(torch.tensor([0.3, -0.2]))
        self.register_buffer("class_weights", torch.tensor([0.1, 0.2, 2.0, 0.3, 1.0]))

    def forward(self, x, labels):
        scores = self.body(x)
        return self.loss(self, x, scores, labels), scores


def token_loss(scores, labels, **options):
    return F.cross_entropy(scores.flatten(0, 1), labels.flatten(), **options)


def errors(x, scores):
    return (scores[..., :FEATURES] - x).pow(2).sum(-1)


def penalty(model):
    return 0.05 * model.body[0].weight.pow(2).sum()


def shifted(model, x, scores, labels):
    return token_loss(scores[:, :-1], labels[:, 1:])


def weighted_with_penalty(model, x, scores, labels):
    return token_loss(scores, labels, weight=model.class_weights) + penalty(model)


def means(model, x, scores, labels):
    return errors(x, scores).mean() + scores.abs().sum() / x.shape[0] + penalty(model)


def plain_sum(model, x, scores, labels):
    return 0.1 * errors(x, scores).sum() + penalty(model)


def clamped_count(model, x, scores, labels):
    mask = labels >= 0
    return (errors(x, scores) * mask).sum() / mask.sum().clamp(min=1)


def count_plus_one(model, x, scores, labels):
    mask = (labels >= 0).float()
    return (errors(x, scores) * mask).sum() / (mask.sum() + 1)


def several_counts_with_learned_weights(model, x, scores, labels):
    terms = torch.stack([token_loss(scores, labels), errors(x, scores).mean()])
    return (terms * torch.exp(-model.log_variances) + model.log_variances).sum()


def penalty_per_sample(model, x, scores, labels):
    return token_loss(scores[:, :1], labels[:, :1].clamp(min=0)) + penalty(model) / x.shape[0]


def count_of_confident_tokens(model, x, scores, labels):
    confidence, guesses = scores.detach().softmax(-1).max(-1)
    mask = (confidence > 0.3).float()
    return (token_loss(2 * scores, guesses, reduction="none") * mask.flatten()).sum() / (mask.sum() + 1e-6)


def weights_of_mean_one(model, x, scores, labels):
    weights = (labels >= 0).float()
    weights = weights / weights.mean()
    return (errors(x, scores) * torch.where(weights.isnan(), 0, weights)).mean()


def margin_by_arange(model, x, scores, labels):
    scores, labels = scores[:, 0].clone(), labels[:, 0].clamp(min=0)
    scores[torch.arange(x.shape[0]), labels] -= 0.3
    return F.cross_entropy(scores, labels)


def picks_by_arange(model, x, scores, labels):
    by_time = scores.transpose(0, 1).reshape(-1, CLASSES).log_softmax(-1).view(TOKENS, -1, CLASSES)
    return -by_time[0][torch.arange(x.shape[0]), labels[:, 0].clamp(min=0)].mean()


def joins_two_batches(model, x, scores, labels):
    both = model.body(torch.cat([x, -x]))
    return (both[: x.shape[0]] - both[x.shape[0] :].tanh()).pow(2).mean()


def samples(count):
    """The second to the sixth of each batch have no target, and so neither has the second of three ranks."""
    labels = torch.randint(CLASSES, (count, TOKENS))
    labels[:, 2][torch.rand(count) < 0.5] = -100
    labels[(torch.arange(count) % BATCH - 1) % BATCH < 5] = -100
    return torch.randn(count, TOKENS, FEATURES), labels


def export(lockstep, model, example):
    shapes = [{0: torch.export.Dim("batch")}] * len(example)
    torch.export.save(torch.export.export(model, example, dynamic_shapes=shapes), lockstep.folder / "net.pt2")
    return {
        "model": {"type": "exported", "path": lockstep.folder / "net.pt2"},
        "loss": {"type": "model"},
        "data.shuffle": False,
        "optimizer": {"type": "sgd", "lr": RATE},
        "train.global_batch": BATCH,
        "train.steps": STEPS,
    }


def prepare(lockstep, loss):
    torch.manual_seed(0)
    model, training, held_out = Tagger(loss), samples(SAMPLES), samples(11)
    data = {"data.train": lockstep.npy(*training), "data.eval": lockstep.npy(*held_out, name="eval")}
    return model, training, held_out, export(lockstep, model, training) | data


def train_in_pytorch(model, training):
    model = copy.deepcopy(model).double()
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=RATE), []
    for batch in (2 * torch.arange(SAMPLES).split(BATCH))[:STEPS]:
        optimizer.zero_grad()
        loss, _ = model(training[0][batch].double(), training[1][batch])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return model, losses


@pytest.mark.parametrize(
    ("loss", "splits"),
    [
        (shifted, [SINGLES, RANKS]),
        (weighted_with_penalty, [MICRO]),
        (means, [MICRO]),
        (plain_sum, [WHOLE, MICRO]),
        (clamped_count, [SINGLES]),
        (count_plus_one, [RANKS]),
        (several_counts_with_learned_weights, [WHOLE, MICRO, REPRODUCIBLE]),
        (penalty_per_sample, [SINGLES]),
        (count_of_confident_tokens, [SINGLES]),
        (weights_of_mean_one, [SINGLES]),
        (margin_by_arange, [SINGLES]),
        (picks_by_arange, [SINGLES]),
        (joins_two_batches, [SINGLES]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_any_split_takes_the_whole_batchs_step_and_evaluates_the_whole_set(lockstep, loss, splits):
    model, training, held_out, config = prepare(lockstep, loss)
    trained, losses = train_in_pytorch(model, training)
    for index, (changes, ranks) in enumerate(splits):
        run = lockstep.config(config | changes, name=f"run{index}")
        assert WARNING not in lockstep.train(run, ranks=ranks).stderr
        assert list(run.losses().values()) == pytest.approx(losses, rel=2e-5)
        weights = load_file(run.checkpoint(STEPS) / "model.safetensors")
        torch.testing.assert_close(weights, trained.state_dict(), rtol=0, atol=1e-5, check_dtype=False)
        whole_set, _ = trained(held_out[0].double(), held_out[1])
        assert run.events("eval")[-1]["loss"] == pytest.approx(whole_set.item(), rel=2e-5)


def test_several_counts_give_the_same_bits_on_any_number_of_ranks_in_reproducible_mode(lockstep):
    *_, config = prepare(lockstep, lambda *args: weighted_with_penalty(*args) + means(*args))
    runs = [lockstep.config(config | REPRODUCIBLE[0], name=f"run{ranks}") for ranks in (1, 3)]
    lockstep.train(runs[0])
    lockstep.train(runs[1], ranks=3)
    first, second = ((run.checkpoint(STEPS) / "model.safetensors").read_bytes() for run in runs)
    assert first == second


def test_the_report_charts_a_negative_loss(lockstep):
    *_, config = prepare(lockstep, lambda *args: means(*args) - 100)
    run = lockstep.config(config)
    lockstep.train(run)
    assert "off the chart" not in (run.dir / "report.html").read_text()


# These are modules, since an archive has the lines of `forward` methods alone.


class Contrastive(nn.Module):
    def forward(self, model, x, scores, labels):
        pairs = scores[:, 0] @ scores[:, 1].T  # Here.
        return F.cross_entropy(pairs, torch.arange(x.shape[0]))


class Centred(nn.Module):
    def forward(self, model, x, scores, labels):
        centre = scores.mean(0)  # Here.
        return (scores - centre).pow(2).mean()


class RootOfMean(nn.Module):
    def forward(self, model, x, scores, labels):
        mean = errors(x, scores).mean()
        return mean.sqrt()  # Here.


class Dice(nn.Module):
    def forward(self, model, x, scores, labels):
        found, wanted = scores[..., 0].sigmoid(), (labels > 1).float()
        overlap, area = (found * wanted).sum(), found.sum() + wanted.sum()
        return 1 - 2 * overlap / area  # Here.


class ShiftedIndex(nn.Module):
    def forward(self, model, x, scores, labels):
        negatives = scores[torch.arange(x.shape[0]) - 1]  # Here.
        return (scores * negatives).mean()


class LargestError(nn.Module):
    def forward(self, model, x, scores, labels):
        return errors(x, scores).max()  # Here.


@pytest.mark.parametrize("loss", [Contrastive, Centred, RootOfMean, Dice, ShiftedIndex, LargestError])
def test_samples_that_interact_are_named_with_their_line_if_the_batch_is_split(lockstep, loss):
    model, training, _, config = prepare(lockstep, loss())
    lines, first = inspect.getsourcelines(loss)
    line = first + next(index for index, text in enumerate(lines) if "# Here." in text)
    said = lockstep.train(lockstep.config(config | SINGLES[0] | {"train.steps": 1}, name="split")).stderr
    assert WARNING in said
    assert f"test_own_loss.py:{line}" in said

    whole = lockstep.config(config)
    assert WARNING not in lockstep.train(whole).stderr
    assert list(whole.losses().values()) == pytest.approx(train_in_pytorch(model, training)[1], rel=2e-5)


def test_attention_across_the_batch_is_named_under_a_built_in_loss(lockstep):
    class Forgetful(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.MultiheadAttention(FEATURES, 1)

        def forward(self, x):
            return self.attention(x, x, x, need_weights=False)[0].mean(1)

    x = torch.randn(SAMPLES, TOKENS, FEATURES)
    config = export(lockstep, Forgetful(), (x,)) | {"loss.type": "mse", "data.train": lockstep.npy(x, x[:, 0])}
    said = lockstep.run("plan", lockstep.config(config).config, "--ranks", "2").stderr
    assert WARNING in said
    assert "attention (MultiheadAttention" in said


def test_a_split_batch_norm_is_mentioned_but_no_cause_for_a_warning(lockstep):
    x = torch.randn(2 * BATCH, FEATURES)
    config = export(lockstep, nn.BatchNorm1d(FEATURES), (x,)) | {"loss.type": "mse", "data.train": lockstep.npy(x, x)}
    job = lockstep.train(lockstep.config(config | {"train.micro_batch": 4}, name="split"))
    assert "Batch norm normalises over each pass of at most 4 samples" in job.stdout
    assert WARNING not in job.stderr
    assert "Batch norm" not in lockstep.train(lockstep.config(config)).stdout


def test_a_label_that_the_models_cross_entropy_lacks_is_refused(lockstep):
    _, (x, labels), _, config = prepare(lockstep, several_counts_with_learned_weights)
    labels[7, 1] = CLASSES
    run = lockstep.config(config | {"data.train": lockstep.npy(x, labels)})
    assert "sample 7 has the label 5" in lockstep.train(run, exit_code=2).stderr


class Autoencoder(nn.Module):
    def __init__(self, reduction="mean"):
        super().__init__()
        self.reduction = reduction
        self.layers = nn.Sequential(nn.Linear(FEATURES, 2), nn.Linear(2, FEATURES))

    def forward(self, x):
        y = self.layers(x)
        return {"reconstruction": y, "loss": F.mse_loss(y, x, reduction=self.reduction)}


def test_a_model_that_returns_its_loss_needs_neither_labels_nor_a_loss_in_the_config(lockstep):
    model, x = Autoencoder(), torch.randn(SAMPLES, FEATURES)
    source = lockstep.npy(x, x)
    del source["labels"]
    run = lockstep.config(export(lockstep, model, (x,)) | {"loss": None, "data.train": source})
    lockstep.train(run)
    assert run.losses()[1] == pytest.approx(model(x[:BATCH])["loss"].item(), rel=1e-5)

    model.load_state_dict(load_file(run.checkpoint(STEPS) / "model.safetensors"))
    lockstep.run("predict", run.dir, source["inputs"], "--out", lockstep.folder / "out.npy")
    assert np.load(lockstep.folder / "out.npy") == pytest.approx(model(x)["reconstruction"].detach().numpy(), abs=1e-5)


def test_a_loss_that_is_no_scalar_is_refused_with_the_fix(lockstep):
    x = torch.randn(SAMPLES, FEATURES)
    config = export(lockstep, Autoencoder("none"), (x,)) | {"data.train": lockstep.npy(x, x)}
    said = lockstep.train(lockstep.config(config), exit_code=2).stderr
    assert "must be a single float, but is f32[batch, 3]" in said
    assert "mean()" in said
