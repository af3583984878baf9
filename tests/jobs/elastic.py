"""What the tests of jobs that lose hosts share."""

import re

from ranks import TIMEOUT_S

ALL = ("--host", "node-a,node-b,node-c")
WATCHFUL = {"distributed.timeout_s": TIMEOUT_S}


def start(lockstep, cluster, run, *flags, args=(), env=None):
    """lockstep-run, started on node-a."""
    options = {"launcher": list(flags), "prefix": cluster.a.enter, "env": cluster.environment | (env or {})}
    return lockstep.start("train", run.config, *args, **options)


def await_step(job, run, step=3, starts=1):
    """Until that start of the job has made so many steps."""

    def has_come():
        begun = run.events("start")
        return len(begun) >= starts and max(run.steps(), default=0) >= begun[starts - 1]["step"] + step

    job.wait_until(has_come, f"step {step} of start {starts}")


def stop(job):
    job.process.terminate()
    return job.finish(75)


def hosts_of_each_start(job):
    """By what rank 0 prints of the ranks that have arrived: ["abc", "ab"]."""
    starts = job.stdout.split("global batch")[:-1]
    return ["".join(re.findall(r"^ranks? \S+ on node-(.):", text, re.MULTILINE)) for text in starts]
