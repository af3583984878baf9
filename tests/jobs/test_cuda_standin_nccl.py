"""NCCL's stand-in does and refuses what NVIDIA documents. The scenarios are in nccl_ranks.cpp."""

import pytest
from standins import FAULT, STANDINS, needs_standins, on_standins

pytestmark = needs_standins

# From nccl.h and driver_types.h.
INVALID_ARGUMENT, INVALID_USAGE, IN_PROGRESS, NOT_READY = 4, 5, 7, 600


def play(lockstep, scenario, ranks=2, exit_code=0, **settings):
    options = on_standins(**settings) | {"executable": STANDINS / "nccl_ranks"}
    return lockstep.run(scenario, ranks=ranks, exit_code=exit_code, **options)


def test_sums_run_in_stream_order(lockstep):
    assert play(lockstep, "sum_directly_and_from_a_graph", ranks=3).stdout == "18 180\n" * 3


def test_a_reduce_sums_on_its_root_alone(lockstep):
    assert sorted(play(lockstep, "reduce_to_owners", ranks=3).stdout.splitlines()) == ["2 60", "3 30", "6 10"]


def test_a_broadcast_gives_all_the_values_of_its_root(lockstep):
    assert play(lockstep, "broadcast_from_owners", ranks=3).stdout == "1 20\n" * 3


def test_two_ranks_on_one_gpu_are_refused(lockstep):
    assert play(lockstep, "join_only", gpus="5,5").stdout == f"{INVALID_USAGE}\n" * 2


def test_a_communicator_is_refused_until_it_is_ready(lockstep):
    assert play(lockstep, "sum_while_joining").stdout == f"{IN_PROGRESS} {INVALID_ARGUMENT}\n" * 2


def test_a_call_in_progress_is_not_yet_on_its_stream(lockstep):
    assert play(lockstep, "read_while_in_progress").stdout == f"{IN_PROGRESS} 1\n" * 2


def test_an_abort_frees_a_stream_that_is_stuck(lockstep):
    assert play(lockstep, "abort_a_sum", stuck_all_reduce=1).stdout == f"{NOT_READY} 0\n" * 2


def test_on_one_rank_a_sum_in_place_leaves_nothing_in_a_graph(lockstep):
    assert play(lockstep, "destroy_before_the_graph", ranks=1).stdout == "0\n"


def test_a_send_to_oneself_runs_when_its_graph_does(lockstep):
    assert play(lockstep, "send_to_self_from_a_graph", ranks=1).stdout == "1 10\n"


def test_a_send_to_oneself_is_refused_without_its_receive(lockstep):
    assert play(lockstep, "send_without_a_receive", ranks=1).stdout == f"{INVALID_USAGE}\n"


@pytest.mark.parametrize(
    ("scenario", "parts"),
    [
        ("unequal_counts", ["direct, 1 values", "direct, 2 values"]),
        ("unequal_roots", ["broadcast with root 0", "broadcast with root 1"]),
        ("different_captures", ["call 1 (from a graph", "call 2 (from a graph"]),
        ("captured_on_one_rank", ["call 1 (from a graph", "call 1 (direct"]),
        ("destroy_before_the_graph", ["would wait for ever for a graph"]),
    ],
)
def test_what_would_hang_a_real_job_is_a_fault(lockstep, scenario, parts):
    stderr = play(lockstep, scenario, exit_code=FAULT).stderr
    for part in parts:
        assert part in stderr
