"""A host is killed or cut off at a random moment, and the job still ends on the bytes of an unbroken run.

LOCKSTEP_TEST_MOMENTS=10 tries ten moments of each kind, and pytest's -s shows what each cost.
"""

import os
import random
import time

import pytest
from elastic import ALL, WATCHFUL, await_step, hosts_of_each_start, start
from saved_runs import CONVOLUTIONAL, tensor_bytes

MOMENTS = int(os.environ.get("LOCKSTEP_TEST_MOMENTS", "1"))
STEPS = 90
# Evaluations and saves come often, so that some moments fall into them.
JOB = CONVOLUTIONAL | WATCHFUL | {"train.steps": STEPS, "train.eval_every": 7, "checkpoint.every": 11}
JOB |= {"train.reproducible": True, "train.micro_batch": 2}


@pytest.mark.parametrize("moment", range(MOMENTS))
@pytest.mark.parametrize("fate", ["kill", "cut_off"])
def test_the_job_repeats_at_most_one_step_and_ends_on_the_same_bytes(lockstep, cluster, fate, moment):
    unbroken, run = (lockstep.config(JOB, name=name) for name in ("unbroken", "run"))
    lockstep.train(unbroken)
    chance = random.Random(f"{fate} {moment}")
    victim, slots = chance.choice(cluster.hosts[1:]), chance.choice([1, 2])

    job = start(lockstep, cluster, run, *ALL, "--nnodes", "2:3", "--nproc-per-node", slots)
    await_step(job, run, chance.randrange(1, STEPS // 3))
    time.sleep(chance.uniform(0, 0.1))
    struck, completed = time.time(), max(run.steps())
    getattr(victim, fate)()
    job.wait_until(lambda: "Restarting the job" in job.stderr, "the restart")
    await_step(job, run, 1, starts=2)
    trains_again = time.time()
    # What is left of the job there now meets the new one.
    victim.bring_back()
    job.finish(0)

    assert tensor_bytes(run) == tensor_bytes(unbroken)
    assert run.losses() == unbroken.losses()
    assert hosts_of_each_start(job) == ["abc", "abc".replace(victim.name[-1], "")]
    logged = [line["step"] for line in run.events("step")]
    repeated = len(logged) - len(set(logged))
    (restart,) = run.events("restart")
    print(f"\n{fate} {victim.name} after step {completed}: {repeated} repeated, {restart['seconds']:.1f} s", end=" ")
    assert restart["step"] >= completed - 1
    assert restart["steps_repeated"] == repeated <= 1
    assert struck < restart["time"] < struck + JOB["distributed.timeout_s"] + 3
    assert restart["seconds"] == pytest.approx(trains_again - restart["time"], abs=1)
    assert restart["seconds"] < 10
