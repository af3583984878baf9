"""The wheel as pip installs it, on a machine that has an Open MPI of its own."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT
from nvidia_wheels import NvidiaWheels, fake_driver
from ranks import endless, the_error

ON_TWO_HOSTS = ("--host", "node-a,node-b", "--interface", "wire")


def call(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def install(wheel, python, *options):
    call(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-index", *options, wheel)


def make_venv(wheel, folder):
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    install(wheel, folder / "bin/python")
    return folder / "bin"


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return make_venv(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture
def cluster(make_cluster):
    made = make_cluster(2)
    return {"prefix": made.a.enter, "env": made.environment}


def assert_trains_on_two_ranks(lockstep, launcher, flags=("--nproc-per-node", 2), **options):
    run = lockstep.config({"train.steps": 40})
    job = lockstep.run(*flags, "train", run.config, executable=launcher, **options)
    assert run.events("start")[0]["ranks"] == 2
    assert run.losses()[40] < run.losses()[1] / 2
    assert job.stderr == ""


def test_it_trains_from_a_virtual_environment_whatever_mpi_the_variables_name(lockstep, programs):
    other_mpi = {"OPAL_PREFIX": "/opt/other", "PMIX_PREFIX": "/opt/other", "OPAL_PKGLIBDIR": "/opt/other/lib"}
    assert_trains_on_two_ranks(lockstep, programs / "lockstep-run", env=other_mpi)


def test_it_trains_from_the_users_folder(lockstep, wheel):
    home = f"HOME={lockstep.folder}"
    options = "--quiet", "--no-index", "--user", "--break-system-packages"
    call("env", home, sys.executable, "-m", "pip", "install", *options, wheel)
    assert_trains_on_two_ranks(lockstep, lockstep.folder / ".local/bin/lockstep-run", prefix=["env", home])


def test_it_trains_from_a_target_folder(lockstep, wheel):
    install(wheel, sys.executable, "--target", lockstep.folder / "target")
    assert_trains_on_two_ranks(lockstep, lockstep.folder / "target/lockstep/bin/lockstep-run")


def test_it_trains_from_a_path_with_spaces_and_says_that_other_hosts_cannot(lockstep, wheel, cluster):
    launcher = make_venv(wheel, lockstep.folder / "my venv") / "lockstep-run"
    assert_trains_on_two_ranks(lockstep, launcher)
    job = lockstep.run(*ON_TWO_HOSTS, "doctor", executable=launcher, exit_code=2, **cluster)
    assert 'other hosts from a folder with " " in its path' in the_error(job)


def test_it_trains_on_two_hosts_without_the_systems_mpi(lockstep, programs, cluster):
    run = endless(lockstep)
    job = lockstep.start(*ON_TWO_HOSTS, "train", run.config, executable=programs / "lockstep-run", **cluster)
    job.wait_until(run.steps, "a step")
    assert len({Path(f"/proc/{pid}/ns/net").readlink() for pid in job.rank_pids().values()}) == 2
    maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in job.pids())
    files = {Path(path) for path in re.findall(r" (/\S*(?:mpi|pmix|orte|hwloc|libevent)\S*)$", maps, re.MULTILINE)}
    assert "orted" in {file.name for file in files}
    assert not [file for file in files if file.is_relative_to("/usr") or file.is_relative_to("/lib")]
    job.process.send_signal(signal.SIGTERM)
    job.finish(75)
    assert not re.search("pmix|orte|open mpi", job.stderr, re.IGNORECASE)


def test_the_systems_mpirun_can_start_it(lockstep, programs):
    run = lockstep.config()
    lockstep.train(run, ranks=2, executable=programs / "lockstep")
    assert run.events("start")[0]["ranks"] == 2


@pytest.mark.parametrize("name", ["lockstep", "lockstep-run"])
def test_signals_and_exit_codes_pass_through(lockstep, programs, name):
    lockstep.run("train", "absent.json", executable=programs / name, exit_code=2)
    run = endless(lockstep)
    job = lockstep.start("train", run.config, executable=programs / name)
    job.wait_until(run.steps, "a step")
    assert Path(f"/proc/{job.process.pid}/exe").readlink().name == "lockstep"
    job.process.send_signal(signal.SIGTERM)
    job.finish(75)
    assert run.saved_steps()


def test_the_signals_that_python_ignores_are_restored(lockstep, programs):
    probe = lockstep.script("probe", "exec grep SigIgn /proc/self/status")
    ignored = int(lockstep.run(executable=programs / "lockstep-run", env={"LOCKSTEP_BIN": probe}).stdout.split()[1], 16)
    assert not [number for number in (signal.SIGPIPE, signal.SIGXFSZ) if ignored >> (number - 1) & 1]


def test_the_doctor_finds_its_mpi_fit_and_warns_of_another(lockstep, programs):
    def mpirun_check(*flags, name="lockstep", **env):
        job = lockstep.run(*flags, "doctor", "--json", executable=programs / name, env=env)
        (check,) = (check for check in json.loads(job.stdout)["checks"] if check["check"] == "mpirun")
        return check

    assert mpirun_check()["status"] == "ok"
    assert mpirun_check("--nproc-per-node", 2, name="lockstep-run")["status"] == "ok"
    assert mpirun_check(PATH=lockstep.folder)["detail"] == "comes with the wheel"
    lockstep.script("mpirun", "echo HYDRA")
    assert mpirun_check(PATH=lockstep.folder)["status"] == "warning"


def test_the_module_finds_its_files(programs):
    code = "import lockstep; print(lockstep.native_folder(), lockstep.configs_folder(), sep='\\n')"
    native, configs = map(Path, call(programs / "python", "-c", code).splitlines())
    assert native.is_relative_to(programs.parent)
    assert (native / "lockstep").is_file()
    assert (configs / "line.json").read_text() == (ROOT / "configs/line.json").read_text()


def test_it_finds_nvidias_wheels_wherever_python_would(lockstep, programs):
    wheels = NvidiaWheels(lockstep.folder / "elsewhere")
    options = {"executable": programs / "lockstep", "prefix": wheels.prefix}
    driver = fake_driver(lockstep.folder)
    run = lockstep.config({"device": "auto"})
    assert "cannot find CUDA's runtime" in the_error(lockstep.train(run, exit_code=2, env=driver, **options))
    job = lockstep.train(run, env=driver | {"PYTHONPATH": wheels.site_packages}, **options)
    assert "CUDA finds no GPU" in job.stdout


def test_the_gpu_check_finds_them_too_and_fails_without_a_gpu(lockstep, programs):
    wheels = NvidiaWheels(lockstep.folder / "elsewhere")
    env = fake_driver(lockstep.folder) | {"PYTHONPATH": wheels.site_packages}
    job = lockstep.run(executable=programs / "lockstep-gpu-check", prefix=wheels.prefix, env=env, exit_code=None)
    assert job.exit_code != 0
    assert "CUDA finds no GPU" in job.stdout + job.stderr
    assert "Traceback" not in job.stderr
