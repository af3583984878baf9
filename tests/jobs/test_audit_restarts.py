"""What becomes of a job after an audit's finding, and of audits after a job's shape has changed."""

from elastic import ALL, hosts_of_each_start, start
from guard_cases import actions
from saved_runs import tensor_bytes
from test_audit import AUDITED, CONVOLUTIONS, the_finding, wrong_kernel

REPRODUCIBLE = {"train.steps": 14, "distributed.audit_every": 4, "train.reproducible": True, "train.micro_batch": 2}


def test_a_first_host_that_computes_wrongly_hands_the_audited_step_to_the_next(lockstep, cluster):
    sound, run = (lockstep.config(REPRODUCIBLE, name=name) for name in ("sound", "run"))
    lockstep.train(sound)
    job = start(lockstep, cluster, run, *ALL, "--nnodes", "2:3", args=["--drill", "bad_grad@6:0"]).finish(0)
    assert hosts_of_each_start(job) == ["abc", "bc"]
    assert [line["step"] for line in run.events("start")] == [0, 4]
    assert tensor_bytes(run) == tensor_bytes(sound)


def test_two_hosts_that_differ_for_good_are_not_restarted_without_end(lockstep, cluster):
    """The reference cannot tell so small an error from its own rounding, so neither host is blamed."""
    run = lockstep.config(AUDITED | CONVOLUTIONS)
    fault = wrong_kernel(1, start=17, factor=1.000001)["env"]
    env = lockstep.fake_mpirun(f'exec mpirun -x LD_PRELOAD={fault["LD_PRELOAD"]} -x WRONG_KERNEL "$@"')
    env["WRONG_KERNEL"] = fault["WRONG_KERNEL"]
    job = start(lockstep, cluster, run, "--host", "node-a,node-b", "--nnodes", "1:2", "--max-restarts", 1, env=env)
    assert hosts_of_each_start(job.finish(4)) == ["ab", "ab"]
    assert "rank 0 (node-a) and rank 1 (node-b) compute different gradients" in job.stderr


def test_a_job_on_one_host_is_not_restarted_on_its_faulty_device(lockstep):
    run = lockstep.config(AUDITED)
    job = lockstep.train(run, "--drill", "bad_grad@13", ranks=2, launcher=["--max-restarts", 2], exit_code=4)
    assert len(run.events("start")) == 1
    assert "The job is not restarted" in job.stderr


def test_shares_that_are_accumulated_on_fewer_ranks_are_audited(lockstep):
    layers = [{"type": "linear", "out_features": 6}, {"type": "batch_norm"}, {"type": "linear", "out_features": 4}]
    run = lockstep.config({"model.layers": layers, "train.global_batch": 25, "distributed.audit_every": 1})
    lockstep.train(run, "--set", "train.steps=2", ranks=3)
    lockstep.train(run, "--drill", "bad_grad@8:0", ranks=2, exit_code=4)
    assert actions(run) == [(8, "audit", "rollback", "mismatch")]
    assert (the_finding(run)["rank"], the_finding(run)["to_step"]) == (0, 7)


def test_one_rank_goes_on_from_steps_that_no_audit_has_passed(lockstep):
    run = lockstep.config(AUDITED)
    lockstep.train(run, "--drill", "crash@18", ranks=2, launcher=True, exit_code=4)
    saved = run.saved_steps()[-1]
    lockstep.train(run)
    assert (run.events("start")[-1]["step"], run.saved_steps()[-1], actions(run)) == (saved, 40, [])
