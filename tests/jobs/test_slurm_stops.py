"""When Slurm ends a job, it saves its last step. If the job was not cancelled, it runs again and goes on from there.

Steps take two seconds, or a save would be over before anything could cut it short. Most of a test's time is Slurm's, so
each runs all kinds of job side by side.
"""

import shutil
import time

import pytest
from harness import BUILD, ROOT
from slurm import SLOW_STEPS, slurm_cluster

KINDS = {
    "script-1": f"-N1 -n2 {ROOT}/scripts/train.sbatch ARGUMENTS",
    "script-2": f"-N2 {ROOT}/scripts/train.sbatch ARGUMENTS",
    "no-traps-1": "-N1 -n2 --wrap 'lockstep-run --max-restarts 3 train ARGUMENTS; exit'",
    "no-traps-2": "-N2 --wrap 'lockstep-run --max-restarts 3 train ARGUMENTS; exit'",
    "copies-2": "-N2 --wrap 'srun lockstep-run --max-restarts 3 train ARGUMENTS'",
    "alone": "--wrap 'lockstep train ARGUMENTS; exit'",
    "pmix-1": "-N1 -n2 --wrap 'srun --mpi=pmix lockstep train ARGUMENTS'",
    "pmix-2": "-N2 --wrap 'srun --mpi=pmix lockstep train ARGUMENTS'",
}
MPIRUN = "--wrap 'mpirun --allow-run-as-root lockstep train ARGUMENTS'"
LONG = {"train.steps": 1000}


@pytest.fixture
def slurm(request):
    with slurm_cluster(getattr(request, "param", "linuxproc")) as made:
        yield made


def start_all(slurm, lockstep, options, kinds=KINDS, env=SLOW_STEPS):
    started = []
    for name, kind in kinds.items():
        run = lockstep.config(LONG, name=name)
        arguments = kind.replace("ARGUMENTS", f"{name}.json --fresh")
        started.append((slurm.submit(lockstep, f"{options} {arguments}", env), run))
    for job, run in started:
        job.wait_until(run.steps, "a step")
    return started


def check_saved(job, run):
    job.wait_until(lambda: run.events("end"), "the end of the run")
    end = run.events("end")[0]
    assert end["status"] == "preempted", job.output
    assert end["step"] in run.saved_steps()
    return end["step"]


def check_resumed(job, run):
    saved = check_saved(job, run)
    job.wait_until(lambda: saved + 1 in run.steps(), "a step of the requeued job")
    assert [start["step"] for start in run.events("start")][:2] == [0, saved]
    steps = [line["step"] for line in run.events("step")]
    assert steps == list(range(1, len(steps) + 1))
    check_no_alarm(job)


def check_resumed_by_mpirun(job, run):
    """Its daemons die of Slurm's signal, which the ranks may take for a lost host."""
    job.wait_until(lambda: len(run.events("start")) > 1, "the requeued job")
    assert run.events("start")[1]["step"] == run.events("checkpoint")[0]["step"] > 0


def check_no_alarm(job):
    assert not [line for line in job.output.splitlines() if line.startswith(("error", "warning"))], job.output


@pytest.mark.parametrize("slurm", ["linuxproc", "pgid"], indirect=True)
def test_scancel_saves_and_does_not_requeue(slurm, lockstep):
    began = time.monotonic()
    started = start_all(slurm, lockstep, "-p grace")
    slurm.call("scancel", *(job.id for job, _ in started))
    for job, run in started:
        assert check_saved(job, run) == max(run.steps())
        check_no_alarm(job.finish("CANCELLED"))
        assert max(run.steps()) <= (time.monotonic() - began) / 2


# The grace time is longer than the test would wait.
@pytest.mark.parametrize(("slurm", "partition"), [("linuxproc", "grace"), ("pgid", "no-grace")], indirect=["slurm"])
def test_a_preempted_job_saves_at_once_and_goes_on_later(slurm, lockstep, partition):
    started = start_all(slurm, lockstep, f"-p {partition}")
    by_mpirun = start_all(slurm, lockstep, "-p grace", {"mpirun": f"-N2 {MPIRUN}"} if partition == "grace" else {})
    slurm.submit(lockstep, "-p urgent -N2 --exclusive --wrap true").finish()
    for job, run in started:
        check_resumed(job, run)
    for job, run in by_mpirun:
        check_resumed_by_mpirun(job, run)


def test_a_job_saves_at_its_time_limit_and_goes_on_unless_it_has_no_requeue(slurm, lockstep):
    more = {"mpirun": f"-N2 {MPIRUN}", "once": "--no-requeue " + KINDS["no-traps-2"]}
    *started, by_mpirun, (once, run) = start_all(slurm, lockstep, "-p grace", KINDS | more)
    for job in once, by_mpirun[0], *(job for job, _ in started):
        # The script is warned two minutes ahead.
        limit = "TimeLimit=2" if job.field("Name") == "lockstep" else "EndTime=now+1"
        slurm.call("scontrol", "update", f"JobId={job.id}", limit)
    check_saved(once.finish("TIMEOUT"), run)
    for job, run in started:
        check_resumed(job, run)
    check_resumed_by_mpirun(*by_mpirun)


# Under linuxproc, Slurm signals the ranks as well as their daemons, and the two SIGTERMs can merge into one.
@pytest.mark.parametrize(
    ("slurm", "merged"), [("linuxproc", False), ("linuxproc", True), ("pgid", False)], indirect=["slurm"]
)
def test_plain_mpirun_saves_on_scancel(slurm, lockstep, merged):
    with_exec = MPIRUN.replace("'mpirun", "'exec mpirun")
    kinds = {"one": f"-N1 -n2 {MPIRUN}", "two": f"-N2 {MPIRUN}", "exec": f"-N2 {with_exec}"}
    lost = {"LD_PRELOAD": f"{SLOW_STEPS['LD_PRELOAD']}:{BUILD}/tests/jobs/liblost_sigterm.so"}
    started = start_all(slurm, lockstep, "-p grace", kinds, lost if merged else SLOW_STEPS)
    slurm.call("scancel", *(job.id for job, _ in started))
    for job, run in started:
        job.finish("CANCELLED")
        assert max(run.steps()) in run.saved_steps(), job.output
    # On two nodes, the ranks may take the end of the daemons for a lost host.
    check_saved(*started[0])


def test_a_sigterm_to_the_script_and_all_steps_saves(slurm, lockstep):
    ((job, run),) = start_all(slurm, lockstep, "", {"all": KINDS["script-2"]})
    slurm.call("scancel", "--full", "--signal=TERM", job.id)
    assert check_saved(job.finish("FAILED"), run) == max(run.steps())


def test_a_job_that_would_get_no_further_is_not_requeued(slurm, lockstep):
    kinds = {
        "unsaved": KINDS["no-traps-1"],
        "anew": "--wrap 'SLURM_RESTART_COUNT=5 lockstep-run train ARGUMENTS'",
    }
    (unsaved, run), (anew, _) = start_all(slurm, lockstep, "-p grace", kinds)
    shutil.rmtree(run.dir / "checkpoints", ignore_errors=True)
    (run.dir / "checkpoints").touch()
    slurm.call("scancel", "--signal=USR1", unsaved.id, anew.id)
    assert "not requeued: it has saved no new step" in unsaved.finish("FAILED").output
    assert "not requeued: it has run 6 times" in anew.finish("FAILED").output


def test_a_warning_requeues_only_its_own_task_of_an_array(slurm, lockstep):
    runs = [lockstep.config(LONG, name=f"run{task}") for task in (0, 1)]
    line = "exec lockstep-run train run$SLURM_ARRAY_TASK_ID.json"
    job = slurm.submit(lockstep, f"--array 0-1 -N2 -p grace --wrap '{line}'", SLOW_STEPS)
    job.wait_until(lambda: all(run.steps() for run in runs), "a step of each")
    slurm.call("scancel", "--batch", "--signal=USR1", f"{job.id}_1")
    check_resumed(job, runs[1])
    assert not runs[0].events("end")


def test_fresh_still_holds_for_a_job_that_was_requeued_before_it_began(slurm, lockstep):
    run = lockstep.config()
    lockstep.train(run)
    requeue_once = '[ "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 600; }'
    slurm.submit(lockstep, f"--wrap '{requeue_once}; lockstep-run train run.json --fresh'").finish()
    assert (run.dir / "previous/run-1").is_dir()


@pytest.mark.parametrize("start", ["lockstep-run", "srun --no-kill lockstep-run"])
def test_with_no_kill_and_a_range_it_goes_on_without_a_node_that_fails(slurm, lockstep, start):
    run = lockstep.config({"train.steps": 5, "distributed.timeout_s": 8})
    line = f'{start} --nnodes 1:2 --max-restarts 1 train run.json; echo "exit $?"'
    job = slurm.submit(lockstep, f"-N2 --no-kill --wrap '{line}'", SLOW_STEPS)
    job.wait_until(run.steps, "a step")
    slurm.kill_node("n2")
    job.wait_until(lambda: 5 in run.saved_steps(), "the last step")
    assert [start["ranks"] for start in run.events("start")] == [2, 1]
    assert [line["step"] for line in run.events("step")] == [1, 2, 3, 4, 5]
    if start == "lockstep-run":
        job.wait_until(lambda: "exit 0" in job.output, "the script to go on")


def test_a_warning_that_srun_drops_while_it_starts_still_stops_the_job(slurm, lockstep):
    # This srun has the script warned, and swallows what the launcher passes on, before it turns into the real one.
    warn = '[ "$SLURM_RESTART_COUNT" ] || { scancel --batch --signal=USR1 $SLURM_JOB_ID; sleep 1; }'
    swallow = "trap '' USR1; trap - USR1"
    lockstep.script("srun", f'{warn}\n{swallow}\nexec {shutil.which("srun")} "$@"', shell="bash")
    lockstep.config(LONG)
    job = slurm.submit(lockstep, "--wrap 'PATH=$PWD:$PATH exec lockstep-run train run.json'", SLOW_STEPS)
    job.wait_until(lambda: "Requeuing" in job.output, "the requeue")


@pytest.mark.parametrize("daemon", ["mpirun", "orted"])
def test_a_warning_while_open_mpi_starts_requeues_the_job(slurm, lockstep, daemon):
    # The daemon itself has the warning sent, to every process of the step, just before it runs.
    warn = '[ "$SLURM_RESTART_COUNT" ] || { scancel --signal=USR1 $SLURM_JOB_ID; sleep 0.5; }'
    stand_in = lockstep.script(daemon, f'{warn}\nexec {shutil.which(daemon)} "$@"', shell="bash")
    chosen = {"mpirun": "LOCKSTEP_MPIRUN", "orted": "OMPI_MCA_orte_launch_agent"}[daemon]
    run = lockstep.config()
    job = slurm.submit(lockstep, "-N2 --wrap 'lockstep-run train run.json'", {chosen: stand_in})
    job.wait_until(lambda: 10 in run.saved_steps(), "the last step")
    assert "Requeuing" in job.finish().output
