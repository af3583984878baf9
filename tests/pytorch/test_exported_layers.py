"""Exported layers equal PyTorch's, forward and in gradient, where `op_db` has no samples for them."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from op_db.compare import outcomes_of
from op_db.export import Writer
from torch import nn


def floats(*shape):
    return torch.randn(shape, requires_grad=True)


def module_case(module, *inputs):
    """A case is a function and its arguments. Here, the weights are among those."""
    weights = dict(module.named_parameters())
    return lambda weights, *inputs: torch.func.functional_call(module, weights, inputs), weights, *inputs


def recurrent_layers():
    deep = {"num_layers": 2, "bidirectional": True}
    yield module_case(nn.LSTM(3, 4, **deep), floats(3, 2, 3), (floats(4, 2, 4), floats(4, 2, 4)))
    yield module_case(nn.LSTM(3, 5, proj_size=2, batch_first=True, **deep), floats(2, 3, 3))
    yield module_case(nn.LSTM(3, 5, proj_size=2, bias=False), floats(1, 3))
    yield module_case(nn.LSTM(3, 4, num_layers=2, dropout=0.5).eval(), floats(2, 2, 3))
    yield module_case(nn.GRU(3, 4, batch_first=True, **deep), floats(2, 3, 3), floats(4, 2, 4))
    yield module_case(nn.GRU(3, 4, bias=False), floats(3, 1, 3))
    yield module_case(nn.RNN(3, 4, **deep), floats(3, 2, 3))
    yield module_case(nn.RNN(3, 4, nonlinearity="relu", batch_first=True), floats(2, 3, 3))
    yield module_case(nn.LSTMCell(3, 4), floats(2, 3), (floats(2, 4), floats(2, 4)))
    yield module_case(nn.GRUCell(3, 4), floats(3), floats(4))
    yield module_case(nn.RNNCell(3, 4, bias=False), floats(2, 3), floats(2, 4))
    yield module_case(nn.RNNCell(3, 4, nonlinearity="relu"), floats(2, 3), floats(2, 4))


def convolutions():
    for groups in 1, 4:
        conv2d, transposed = partial(nn.Conv2d, 4, 8, groups=groups), partial(nn.ConvTranspose2d, 4, 8, groups=groups)
        yield module_case(conv2d(2, padding=5), floats(2, 4, 3, 2))
        yield module_case(conv2d(1, stride=7, padding=3), floats(2, 4, 2, 2))
        yield module_case(conv2d((1, 7), stride=(3, 9), padding=(0, 3)), floats(2, 4, 8, 20))
        yield module_case(transposed(2, stride=5, output_padding=4), floats(2, 4, 2, 3))
        yield module_case(transposed(3, stride=2, padding=4, dilation=3, output_padding=2), floats(2, 4, 3, 2))
        yield module_case(nn.Conv3d(4, 8, 3, (2, 1, 1), (4, 1, 0), (2, 1, 1), groups), floats(2, 4, 4, 3, 4))
        yield module_case(nn.ConvTranspose3d(4, 8, 3, 2, 1, 1, groups), floats(2, 4, 2, 3, 2))
    yield module_case(nn.ConvTranspose2d(16, 16, 3, padding=1), floats(2, 16, 16, 16))
    yield module_case(nn.Conv1d(2, 3, 4, padding="same", padding_mode="circular"), floats(2, 2, 5))


def pools():
    # With ties, which of the maxima gets the gradient matters.
    tied = torch.randint(2, (2, 2, 5, 6, 7)).float().requires_grad_()
    yield nn.MaxPool3d(3, 2, 1, ceil_mode=True, return_indices=True), tied
    yield nn.MaxPool3d(2, 1, dilation=2, return_indices=True), tied
    yield nn.AdaptiveMaxPool3d((2, 3, 4), return_indices=True), tied
    yield nn.AvgPool3d(3, 2, 1, ceil_mode=True, count_include_pad=False), tied
    yield nn.LPPool3d(2, 2, ceil_mode=True), floats(2, 2, 3, 4, 5)
    yield (
        lambda x, y: F.max_unpool2d(y, F.max_pool2d(x, 3, 1, return_indices=True)[1], 3, 1),
        floats(1, 2, 5, 5),
        floats(1, 2, 3, 3),
    )
    for axes, pool in (2, F.fractional_max_pool2d), (3, F.fractional_max_pool3d):
        sizes = (4, 3, 2)[:axes]
        yield (
            lambda x, draws, pool=pool, sizes=sizes: pool(x, 2, sizes, return_indices=True, _random_samples=draws),
            floats(2, 2, *(9, 7, 8)[:axes]),
            torch.rand(2, 2, axes),
        )


def resampling():
    for mode in "bilinear", "bicubic", "lanczos":
        yield partial(F.interpolate, size=(4, 23), mode=mode, antialias=True), floats(1, 2, 17, 9)
    for mode in "nearest", "nearest-exact", "bilinear", "bicubic", "area":
        yield partial(F.interpolate, scale_factor=(2.3, 0.45), mode=mode), floats(1, 2, 7, 13)


def bags():
    ids = torch.tensor([[1, 0, 3, 3], [0, 0, 0, 0], [4, 2, 0, 1]])
    for mode in "sum", "mean", "max":
        bag = nn.EmbeddingBag(5, 3, mode=mode, padding_idx=0)
        yield module_case(bag, ids)
        yield module_case(bag, ids.flatten(), torch.tensor([0, 0, 5, 8, 9]))


def other_ops():
    aten, image = torch.ops.aten, floats(2, 4, 5, 6)
    for corners in False, True:
        yield partial(F.affine_grid, size=(2, 1, 3, 4), align_corners=corners), floats(2, 2, 3)
        yield partial(F.affine_grid, size=(2, 1, 2, 3, 4), align_corners=corners), floats(2, 3, 4)
    yield nn.Fold((5, 6), (2, 3), dilation=(2, 1), padding=1, stride=(1, 2)), floats(2, 12, 15)
    for dim in 0, 1, -1:
        yield lambda v, dim=dim: torch._weight_norm(v, torch.norm_except_dim(v.exp(), 2, dim), dim), image
    for window in torch.hann_window, torch.hamming_window:
        yield lambda x, window=window: x * window(6) + window(6, periodic=False), image
    yield lambda x: x.clone().fill_diagonal_(3, wrap=True), floats(7, 3)
    yield lambda x: torch.empty_like(x).copy_(x[0]), image
    yield lambda x: (x.matrix_power(3), x.inverse(), x.det(), *x.slogdet()), (floats(3, 3) + 3 * torch.eye(3))
    yield lambda x: (aten.norm(x, 3, [1]), aten.frobenius_norm(x, [1, 2]), x.adjoint()), image
    yield lambda x: (aten._softmax(x, 1, False), aten._log_softmax(x, 2, False)), image
    yield lambda x: (aten._adaptive_avg_pool2d(x, [2, 4]), aten._adaptive_avg_pool3d(x, [3, 2, 4])), image
    yield lambda x: torch.native_channel_shuffle(x, 2), image
    for transposed in False, True:
        settings = [2, 1], [1, 0], [1, 2], transposed, [int(transposed), 0], 2
        yield lambda x, w, settings=settings: aten.convolution(x, w, None, *settings), image, floats(4, 2, 2, 2)
    for axes in 1, 2, 3:
        for mode in "reflection", "replication":
            pad = partial(getattr(aten, f"{mode}_pad{axes}d"), padding=[1, 2] * axes)
            yield pad, floats(2, 2, *[4] * axes)
    yield aten.nll_loss, floats(3, 4), torch.tensor([1, -100, 3])
    yield aten.nll_loss2d, image, torch.randint(4, (2, 5, 6))
    yield lambda a, b: (a & b, a | b, a ^ b, a << b, a >> b), torch.tensor([5, -9, 70]), torch.tensor([1, 3, 0])


@pytest.mark.parametrize("cases", [recurrent_layers, convolutions, pools, resampling, bags, other_ops])
def test_an_exported_layer_gives_the_outputs_and_gradients_of_pytorch(tmp_path, cases):
    torch.manual_seed(0)
    writer, modules = Writer(tmp_path), {}
    for index, (function, first, *rest) in enumerate(cases()):
        sample = SimpleNamespace(input=first, args=rest, kwargs={}, summary=str)
        modules |= writer.prepare(SimpleNamespace(op=function), f"case_{index}", sample)
    writer.finish(modules)
    assert {each.sample: each.reason for each in outcomes_of(tmp_path) if each.verdict != "passed"} == {}
