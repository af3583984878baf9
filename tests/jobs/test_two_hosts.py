"""Two hosts, made as network namespaces with names of their own."""

import os
import signal

import numpy as np
import pytest
from guard_cases import actions, mlp
from ranks import COLLECTIVES, IN_ORDER, TIMEOUT_S, endless, start_training, the_error
from saved_runs import tensor_bytes
from standins import needs_standins, on_standins


def by_launcher(cluster, *flags):
    """Options for the harness: lockstep-run, started on node-a."""
    flags = flags or ("--nnodes", 2, "--nproc-per-node", 2, "--host", "node-a,node-b", "--interface", "wire")
    return {"launcher": list(flags), "prefix": cluster.a.enter, "env": cluster.environment}


def by_mpirun(cluster, lockstep, hosts):
    """Options for the harness: plain mpirun, started on node-a."""
    hostfile = lockstep.folder / "slots"
    hostfile.write_text("".join(f"{name} slots={slots}\n" for name, slots in hosts.items()))
    settings = {"OMPI_MCA_orte_default_hostfile": hostfile, "PRTE_MCA_prte_default_hostfile": hostfile}
    return {"ranks": sum(hosts.values()), "prefix": cluster.a.enter, "env": cluster.environment | settings}


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(2)


@pytest.mark.parametrize("slots", [(1, 1), (1, 3), (3, 2)])
def test_collectives_give_the_right_values(lockstep, cluster, slots):
    hosts = dict(zip(("node-a", "node-b"), slots, strict=True))
    job = lockstep.run(*IN_ORDER, executable=COLLECTIVES, **by_mpirun(cluster, lockstep, hosts))
    assert job.stdout.count("All tests passed") == sum(slots)


def test_four_ranks_learn_what_they_do_on_one_host_and_bf16_halves_the_traffic(lockstep, cluster):
    wide = {"model.layers": [{"type": "linear", "out_features": n} for n in (256, 256, 4)], "optimizer.lr": 0.001}
    local = lockstep.config(wide, name="local")
    lockstep.train(local, ranks=4)

    sent = {}
    for dtype, tolerance in ("fp32", 1e-5), ("bf16", 1e-2):
        run = lockstep.config(wide | {"distributed.grad_dtype": dtype}, name=dtype)
        before = cluster.b.sent_bytes()
        lockstep.train(run, **by_launcher(cluster))
        sent[dtype] = cluster.b.sent_bytes() - before
        np.testing.assert_allclose(list(run.losses().values()), list(local.losses().values()), rtol=tolerance)

    # A host sends one sum a step, however many ranks it has, and bf16 saves two bytes of each value's four.
    values = len(local.losses()) * local.events("start")[0]["parameters"]
    assert (sent["fp32"] - sent["bf16"]) / values == pytest.approx(2, abs=0.75)


@pytest.mark.parametrize("slots", [(1, 2), (3, 2)])
def test_hosts_of_unequal_size_shard_the_optimizer_and_change_no_bit(lockstep, cluster, slots):
    # The large bucket is summed in two lanes, whose parts are neither host's shards.
    job = {"model.layers": mlp(200, 200, 4), "train.steps": 4, "distributed.bucket_mb": 0.001}
    options = by_mpirun(cluster, lockstep, dict(zip(("node-a", "node-b"), slots, strict=True)))
    replicated, sharded = (
        lockstep.config(job | {"distributed.shard_optimizer": shard}, name=f"shard-{shard}") for shard in (False, True)
    )
    lockstep.train(replicated, **options)
    lockstep.train(sharded, "--set", "train.steps=2", **options)
    lockstep.train(sharded, **options)

    assert tensor_bytes(sharded) == tensor_bytes(replicated)
    for step, line in replicated.steps().items():
        assert sharded.steps()[step]["grad_norm"] == pytest.approx(line["grad_norm"], rel=1e-6)


@needs_standins
@pytest.mark.parametrize("slots", [(2, 1), (2, 2)])
def test_gpus_shard_the_optimizer_within_each_host(lockstep, cluster, slots):
    job = {"model.layers": mlp(70, 33, 4), "train.steps": 5, "train.clip_grad_norm": 0.5}
    expected = lockstep.config(job, name="cpu")
    run = lockstep.config(job | {"device": "cuda", "distributed.shard_optimizer": True}, name="gpu")
    lockstep.train(expected)
    # Both hosts see the same stand-ins for GPUs, so each rank is shown one of its own.
    standins = on_standins()
    script = (
        f'LD_LIBRARY_PATH={standins["env"]["LD_LIBRARY_PATH"]} CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK exec "$@"'
    )
    options = by_mpirun(cluster, lockstep, dict(zip(("node-a", "node-b"), slots, strict=True)))
    lockstep.run("-c", script, "sh", standins["executable"], "train", run.config, executable="sh", **options)

    assert run.events("start")[0]["device"] == "cuda"
    assert actions(run) == []
    assert run.losses() == pytest.approx(expected.losses(), rel=1e-4)


def test_reproducible_mode_gives_the_bytes_of_a_single_rank(lockstep, cluster):
    changes = {"train.reproducible": True, "train.micro_batch": 4}
    alone, spread = (lockstep.config(changes, name=name) for name in ("alone", "spread"))
    (lockstep.folder / "hosts").write_text("node-a slots=1\nnode-b slots=3\n")
    lockstep.train(alone)
    lockstep.train(spread, **by_launcher(cluster, "--hostfile", "hosts"))
    assert spread.events("start")[0]["ranks"] == 4
    assert len({(run.checkpoint(10) / "model.safetensors").read_bytes() for run in (alone, spread)}) == 1


@pytest.mark.parametrize("started_by", ["launcher", "mpirun"])
def test_a_cut_link_ends_the_job_on_both_sides_and_names_the_lost_host(lockstep, cluster, started_by):
    options = (
        by_launcher(cluster) if started_by == "launcher" else by_mpirun(cluster, lockstep, {"node-a": 2, "node-b": 2})
    )
    job = start_training(lockstep, endless(lockstep, {"distributed.timeout_s": TIMEOUT_S}), **options)
    cluster.b.ip("link set wire down")
    job.finish(None, TIMEOUT_S + 15)
    # Plain mpirun has to be killed, as it would wait for its daemon on the lost host.
    assert job.exit_code == 4 if started_by == "launcher" else job.exit_code != 0
    assert "rank 2 (node-b" in the_error(job)
    assert "No rank on node-b answers" in the_error(job)


def test_a_rank_that_dies_on_the_other_host_is_named(lockstep, cluster):
    job = start_training(lockstep, endless(lockstep), **by_launcher(cluster))
    pid = job.rank_pids()[3]
    os.kill(pid, signal.SIGKILL)
    assert f"rank 3 (node-b, pid {pid}) has died" in the_error(job.finish(4, 30))
