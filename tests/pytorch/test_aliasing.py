"""Writes through views, `no_grad` and the like give PyTorch's values and gradients once they are exported."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from op_db.compare import outcomes_of
from op_db.export import Writer
from torch.testing._internal.opinfo.core import SampleInput

FOLLOWED = {}
REFUSED = {}


def followed(function):
    FOLLOWED[function.__name__] = function


def refused(*words):
    return lambda function: REFUSED.update({function.__name__: (function, words)})


# Each takes x [3, 4] and w [4].


@followed
def a_write_to_a_slice_changes_its_base(x, w):
    y = x * 2
    y[1:, ::2] = w[:2]
    y[0] *= w
    return y


@followed
def a_write_to_the_base_changes_earlier_views(x, w):
    y = x.clone()
    row, turned = y[1], y.t()
    before = row * 1
    y += w
    return before, row, turned


@followed
def a_write_to_one_view_changes_another(x, w):
    y = x.clone()
    column = y[:, 1]
    y.view(2, 6).t()[1:4].add_(w[:2])
    return column, y


@followed
def pieces_are_views(x, w):
    y, w = x.detach().clone(), w.detach()  # Autograd forbids writes to pieces.
    left, right = y.chunk(2, dim=1)
    right.add_(left * w[:2])
    rows = y.unbind(0)
    rows[2].zero_()
    y.split([1, 3], dim=1)[1].sub_(w[1:])
    elements = y.view(-1).unbind()
    elements[7].add_(1)
    y[0].neg_()
    return y, left, rows[0], elements[2]


@followed
def many_pieces_share_a_gradient(x, w):
    return [piece * w[0] for piece in x.view(-1).split([1, 2, 0, 3, 4, 2])[1:]]


@followed
def a_checkpoint_keeps_its_gradient(x, w):
    return torch.utils.checkpoint.checkpoint(lambda y: (y * w).sin(), x, use_reentrant=False)


@followed
def autocast_that_is_off_changes_nothing(x, w):
    with torch.autocast("cpu", enabled=False):
        return x @ w


@followed
def repeats_may_be_a_tensor(x, w):
    return x.repeat_interleave(torch.tensor([2, 0, 3]), dim=0, output_size=5)


@followed
def a_long_range_counts_exactly(x, w):
    return torch.arange(200_000)[65_530::13_001]


@followed
def diagonals_and_windows_are_views(x, w):
    y = x.clone()
    y.diagonal(1).add_(w[:3])
    y.unfold(1, 2, 2)[:, 1].fill_(7)
    y.view(-1).unfold(0, 2, 3).add_(w[:2])
    y.as_strided((2, 2), (5, 2), 1).neg_()
    return y


@followed
def einsum_is_a_view_unless_it_sums(x, w):
    y = x.clone()
    torch.einsum("ij->ji", y)[1].add_(w[0])
    torch.einsum("ii->i", y[:, 1:]).add_(w[1:])
    torch.einsum("ij->j", y).add_(w)
    return y


@followed
def reshape_is_a_view_only_where_the_strides_allow(x, w):
    y, z = x.clone(), x.clone()
    y.reshape(12)[:4].add_(w)
    y[:, :2].reshape(3, 2, 1).add_(1)
    z.t().reshape(12)[:4].add_(w)
    z[:, :2].flatten().add_(1)
    return y, z


@followed
def contiguous_and_to_copy_only_if_they_must(x, w):
    y, z = x.clone(), x.clone()
    y.contiguous().add_(w)
    y.float().add_(1)
    z.t().contiguous().add_(1)
    z.to(torch.float32, copy=True).add_(w)
    z.clone().add_(w)
    return y, z


@followed
def dropout_that_is_off_returns_its_input(x, w):
    y = x.clone()
    F.dropout(y, 0.5, training=False).add_(w)
    return y


@followed
def a_detached_tensor_shares_values_but_no_history(x, w):
    y = x.clone()
    detached = y.detach()
    detached.add_(w)
    first = y * 1
    y.mul_(3)
    return first, y, detached


@followed
def a_write_under_no_grad_keeps_the_history(x, w):
    y = x + w
    with torch.no_grad():
        y.clamp_(min=0)
        y[0] = w
    return y * x


@followed
def no_grad_stops_gradients_unless_a_tensor_passes_unchanged(x, w):
    y = x * w
    with torch.no_grad():
        same, product = y.float(), y * 2
        with torch.enable_grad():
            again = y * w
    return same, product * x, again


@followed
def an_in_place_op_keeps_its_dtype_and_shape(x, w):
    mask = x > 0
    mask &= w > 0
    mask[0] |= w < 0
    counts = torch.zeros(3, 4, dtype=torch.long)
    counts += mask
    counts[1].copy_(w * 5)
    return mask, counts


@followed
def shapes_change_in_place(x, w):
    y = x.clone()
    flat = y.view(-1)
    y.t_().unsqueeze_(0)
    y[0, :, 0] = w
    return y, flat


@followed
def out_is_written(x, w):
    y = torch.zeros(2, 4)
    torch.add(x[0].detach(), w.detach(), out=y[1])
    return y


@followed
def a_loop_fills_a_tensor(x, w):
    states, state = x.new_zeros(3, 4), w
    for step in range(3):
        state = torch.tanh(state + x[step])
        states[step] = state
    return states


@followed
def masks_and_indices_write(x, w):
    y = x.clone()
    y[x > 0.5] = 0
    y[:, w > 0] = w[0]
    y[x[:, 0] < 0] = w
    y[torch.tensor([0, -1]), torch.tensor([-1, 1])] += w[:2]
    y[1:, [3, 0]] = w.view(2, 2)
    return y


@followed
def the_last_of_several_writes_stays(x, w):
    return x[0].scatter(0, torch.tensor([2, 0, 2, 2]), w), x[1].index_put((torch.tensor([1, 1, 3, 1]),), w)


@followed
def indices_apart_come_first(x, w):
    y = (x[:, :, None] * w).view(3, 2, 2, 4)
    rows, columns = torch.tensor([[2], [0]]), torch.tensor([1, -1, 0])
    z = y.clone()
    z[rows, :, :, columns] = w.view(2, 2)
    return y[rows, :, :, columns], y[:, rows // 2, columns], z


@followed
def an_empty_tensor_joins_any_other(x, w):
    return torch.cat([torch.empty(0), x, x[:, :0], w[:3, None].long()], dim=1)


@followed
def casts_round_and_wrap(x, w):
    wide = x.detach() * torch.tensor([1e-6, 1, 3e3, 1e6])
    return wide.half().float() / wide, x.bfloat16().float() - x, (w * 500).long().to(torch.uint8), ~(w > 0).byte()


@followed
def the_least_integer_stays_below_all_others(x, w):
    return (x * 9).long().masked_fill(w > 0, torch.iinfo(torch.long).min).argmax(1)


@followed
def item_is_a_constant_factor(x, w):
    return x * w.max().item(), x[w.argmax() // 2]


@followed
def cond_passes_no_gradient_through_the_other_branch(x, w):
    return torch.cond(w.abs().sum() > 0, lambda y: y * 2, lambda y: (y - y).sqrt(), (x,))


def large_ids(x):
    return torch.cat([(x.detach().flatten() * 5e8).long(), torch.tensor([0, -1, 2**31 - 1, -(2**31)])])


@followed
def hashes_are_exact_in_64_bits(x, w):
    a, b = large_ids(x), large_ids(x).flip(0)
    mixed = (a * 73856093) ^ (b * 19349663)
    mixed ^= mixed >> 21
    mixed *= 6364136223846793005
    moduli = 7, 1 << 20, 1_000_003, 100_000_007, 2**31 - 1
    return (
        *[(a * 2654435761 + b) % modulus for modulus in moduli],
        *[mixed % modulus for modulus in moduli],
        (a * b - (b << 33)) % 2**32 % 1001,
        (5 - a * b | 12) & 0xFFFFFF,
        torch.sub(a * a, b, alpha=3) >> 47,
        a * 5000 - a * 4999,
    )


@followed
def an_overflow_in_the_other_branch_is_no_fault(x, w):
    return torch.cond(w.sum() > 100, lambda y: y * y, lambda y: y // 3, (large_ids(x),))


@followed
def dead_code_is_not_refused(x, w):
    torch.linalg.svdvals(x)
    return x * w


@refused("aten.linalg_svdvals", "aten.linalg_eigvalsh", "aten.view", "bits", "export.py:", "(Sample)")
def every_unsupported_op_is_listed_at_once(x, w):
    values = torch.linalg.svdvals(x) * torch.linalg.eigvalsh(x[:, :3])
    return values.view(torch.int32)


@refused("aten.full", "1000000000000")
def an_integer_beyond_32_bits(x, w):
    return torch.full((2,), 10**12)


@refused("aten.add_", "expanded")
def a_write_to_an_expanded_tensor(x, w):
    y = w.clone()
    y.expand(3, 4)[1].add_(1)
    return y


@refused("aten.as_strided", "outside")
def memory_outside_a_view(x, w):
    return x[0].as_strided((2,), (4,))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    torch.manual_seed(0)
    x, w = torch.randn(3, 4, requires_grad=True), torch.tensor([0.7, -1.3, 1.9, -0.4], requires_grad=True)
    folder = tmp_path_factory.mktemp("aliasing")
    writer, modules = Writer(folder), {}
    for name, function in (FOLLOWED | {name: case[0] for name, case in REFUSED.items()}).items():
        modules |= writer.prepare(SimpleNamespace(op=function), name, SampleInput(x, w))
    writer.finish(modules)
    return {outcome.sample: outcome for outcome in outcomes_of(folder)}


@pytest.mark.parametrize("name", FOLLOWED)
def test_it_follows_pytorch(outcomes, name):
    assert outcomes[name].verdict == "passed", outcomes[name].reason


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses(outcomes, name):
    assert outcomes[name].verdict == "refused"
    for word in REFUSED[name][1]:
        assert word in outcomes[name].reason
