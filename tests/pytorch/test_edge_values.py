"""Exported math gives PyTorch's values and gradients where `op_db`'s random samples never fall: on ties, bounds and
zeros, far out, and on integers that no float holds."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from op_db.compare import outcomes_of
from op_db.export import Writer
from torch.testing._internal.opinfo.core import SampleInput

INF, NAN = float("inf"), float("nan")


def floats(*values):
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), requires_grad=True)


KINKS = floats(-200, -30, -6, -3, -2.5, -1, -0.5, 0, 0.5, 1, 1.5, 3, 6, 20, 30, 200)
UNIT = floats(-1, -0.999, -0.5, 0, 1e-6, 0.5, 0.999, 1)
TIES = floats([0, 0, 0, 0], [2, -2, 2, 0], [1, 3, 0, 3], [-1, -1, 5, 4])
MASKED = floats([-INF, 1, 2], [-INF, -INF, 0], [300, -300, 0])
WHOLE = torch.tensor([[16_777_217, 16_777_216, -7, 3], [-16_777_217, 0, 7, -3]])
DIVISORS = torch.tensor([2, -3, 2, -2])
PROBABILITIES = floats(0, 0, 1, 1, 0.5, 1e-30)
TARGETS = torch.tensor([0, 1, 0, 1, 0.3, 1])
LABELS = torch.tensor([[2, -100, 0], [-100, -100, 3]])
CLASS_WEIGHTS = torch.tensor([0.5, 2, 0, 1.5])

# By name: a function, and its arguments.
CASES = {
    function.__name__: (function, KINKS)
    for function in (
        *(F.relu, F.relu6, F.leaky_relu, F.elu, F.celu, F.selu, F.silu, F.mish, F.softplus, F.logsigmoid),
        *(F.hardtanh, F.hardsigmoid, F.hardswish, F.hardshrink, F.softshrink, F.softsign, F.tanhshrink),
        *(torch.abs, torch.round, torch.frac, torch.sinc, torch.asinh, torch.atan, torch.erfc),
    )
}
CASES |= {function.__name__: (function, UNIT) for function in (torch.asin, torch.acos, torch.atanh, torch.erfinv)}
CASES |= {
    f"norm_of_order_{index}": (lambda x, order=order: torch.linalg.vector_norm(x, order, dim=1), TIES)
    for index, order in enumerate((0, 0.5, 1, 1.5, 2, 3, INF, -INF))
}
CASES |= {
    "clamp": (lambda x: (x.clamp(-1, 1), x.clamp_min(0), x.clamp(1, -1), x.clamp(x[5], x[9])), KINKS),
    "threshold": (lambda x: F.threshold(x, 0.5, 9), KINKS),
    "pow_at_0": (lambda x: (x**0, x**1, x**1.5, x**x, 0**x, 2**x), floats(0, 1, 2)),
    "rounded_quotients": (lambda x: (x // 0.1, x % 0.1, x % -3, x.fmod(1.5)), KINKS),
    "halves_and_large_floats": (lambda x: x.round() - x.floor(), floats(0.49999997, 2.5, -3.5, 8388609, 4194304.5)),
    "exact_logarithms": (
        lambda x: (x.log2().ceil(), x.log2().floor(), x.log10().floor()),
        floats(8, 1000, 8192, 2**29),
    ),
    "origin": (lambda x: (torch.atan2(x[0], x[1]), torch.xlogy(x[2].abs(), x[1].abs() + 1)), TIES),
    "far_out": (lambda x: (x[:2].sinh().log(), x[:2].cosh().log(), x.acosh()), floats(2, 80, 1e15)),
    "logit_on_its_bounds": (lambda x: torch.logit(x, 0.25), floats(0, 0.25, 0.5, 0.75, 1)),
    "not_finite": (lambda x: (x.nan_to_num(1, 2, 3), x.argmax(), x.argsort(), x.sign()), floats(INF, 4, NAN, -INF)),
    "nan_on_the_side_not_taken": (lambda x: torch.where(x > 0, x.detach().log() * 2, x), KINKS),
    "tied_extremes": (lambda x: (x.max(), *x.max(1), *x.min(0), x.amax(1), x.amin(), x.max(x.t())), TIES),
    "tied_scans": (lambda x: (*x.cummax(1), *x.cummin(0), *x.sort(stable=True, descending=True)), TIES),
    "tied_medians": (lambda x: (x.median(), *x.median(1)), TIES),
    "products_with_zeros": (lambda x: (x.prod(0), x.prod(1), x.prod(), x.cumprod(0), x.cumprod(1)), TIES),
    "no_spread": (lambda x: (x.std(1), F.normalize(x), (x + 1e4).var(1)), TIES),
    "no_distance": (lambda x: (torch.cdist(x, x), torch.cdist(x, x, 1), torch.pdist(x.repeat(2, 1))), TIES),
    "cosine_of_a_zero_vector": (lambda x: F.cosine_similarity(x[:, None], x[None], dim=-1, eps=3), TIES),
    "many_distances": (torch.cdist, randn(2, 30, 3), randn(7, 3)),
    "masked_scores": (lambda x: (x.logsumexp(1), x.softmax(1), torch.logaddexp(x[0], x[2])), MASKED),
    "running_logsumexp": (lambda x: (x.double() * 3000).logcumsumexp(0) / 3000, randn(37)),
    "integer_division": (lambda x, d: (x // d, x % d, x.fmod(d), x.div(d, rounding_mode="trunc")), WHOLE, DIVISORS),
    "integer_arithmetic": (
        lambda x, d: (x.add(d, alpha=3), 1 - x, x.abs(), d**19, x @ d, x.clamp(min=1)),
        WHOLE,
        DIVISORS,
    ),
    "integer_reductions": (lambda x: (x.sum(1), x.cumsum(1), *x.min(1), x.argmax(1), x.amax(), *x.sort()), WHOLE),
    "integer_bits": (lambda x, d: (x & d, x | 5, x ^ d, ~x, x >> 3, x << 2, x >> 40), WHOLE, DIVISORS),
    "in_place_logic": (lambda x: (x > 0).__iand__(x < 9).__ior__(x == 0).__ixor__(x > 3), WHOLE),
    "certain_probabilities": (lambda p, t: F.binary_cross_entropy(p, t, reduction="none"), PROBABILITIES, TARGETS),
    "targets_of_0": (lambda x, t: F.kl_div(x, t, reduction="batchmean"), PROBABILITIES, TARGETS),
    "large_logits": (lambda x: F.binary_cross_entropy_with_logits(x, x.detach().cos().abs()), KINKS),
    "errors_on_the_bend": (lambda x: (F.huber_loss(x, x * 0), F.smooth_l1_loss(x, x * 0), F.l1_loss(x, x * 0)), KINKS),
    "errors_on_the_margin": (lambda x: F.margin_ranking_loss(x, x * 0, torch.ones(16), margin=1), KINKS),
    "ignored_labels": (lambda x, y, w: F.nll_loss(x, y, w), randn(2, 4, 3), LABELS, CLASS_WEIGHTS),
    "only_ignored_labels": (lambda x, y: F.nll_loss(x, y * 0 - 100), randn(2, 4, 3), LABELS),
    "weights_and_smoothing": (
        lambda x, y, w: F.cross_entropy(x, y, w, label_smoothing=0.2),
        randn(2, 4, 3),
        LABELS,
        CLASS_WEIGHTS,
    ),
    "einsum": (
        lambda x, y, z: (
            torch.einsum("...iij,jk,lk->l...i", x, y, z),
            torch.einsum("aiij, Bk", x, z),
            torch.einsum("bhqd,bhkd->bhqk", x, x[:1]),
            torch.einsum("lk,jk,bhqj->qbl", z, y, x),
        ),
        randn(2, 3, 3, 4),
        randn(4, 5),
        randn(6, 5),
    ),
    "weight_norm": (lambda v, g: (torch._weight_norm(v, g, 1), torch._weight_norm(v, g.sum(), -1)), TIES, randn(1, 4)),
    "a_singular_matrix": (lambda x: (x.det(), x.flip(0).slogdet().sign), TIES.detach()),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edges")
    writer, modules = Writer(folder), {}
    for name, (function, first, *others) in CASES.items():
        modules |= writer.prepare(SimpleNamespace(op=function), name, SampleInput(first, *others))
    writer.finish(modules)
    return {outcome.sample: outcome for outcome in outcomes_of(folder)}


@pytest.mark.parametrize("name", CASES)
def test_it_equals_pytorch(outcomes, name):
    assert outcomes[name].verdict == "passed", outcomes[name].reason
