"""lockstep finds NVIDIA's real libraries in their wheels, and names one that it cannot use. No GPU takes part."""

import json
import re
import shutil

import pytest
from harness import BUILD
from nvidia_wheels import PLUGIN, NvidiaWheels, fake_driver, make_library
from ranks import the_error

PLANNING = BUILD / "tests/backends/cuda"
# What is said once all libraries have loaded, by CUDA's runtime on a driver that is none.
PAST_LOADING = "CUDA finds no GPU"


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site-packages"


def install(site, *files):
    """Copies files to where the wheel has them, and returns the first."""
    (site / "lockstep/bin").mkdir(parents=True)
    copies = [shutil.copy(file, site / "lockstep/bin") for file in files]
    return copies[0]


def beside(wheels, cuda=13000):
    """Options for a job of the real executable and plugin."""
    return {
        "executable": install(wheels.site_packages, BUILD / "lockstep", PLUGIN),
        "prefix": wheels.prefix,
        "env": fake_driver(wheels.site_packages.parent, cuda),
    }


def refusal(lockstep, wheels):
    run = lockstep.config({"device": "auto"})
    error = the_error(lockstep.train(run, exit_code=2, **beside(wheels)))
    assert not run.steps()
    assert "[cuda]" in error
    return error


def assert_loads(lockstep, **options):
    assert PAST_LOADING in (lockstep.train(lockstep.config({"device": "auto"}), **options).stdout)


def test_cudnn_plans_the_big_configs_from_the_wheels(lockstep, site):
    wheels = NvidiaWheels(site)
    program = install(site, PLANNING / "cuda_planning", PLANNING / "libcuda_planning.so")
    job = lockstep.run("--durations", "yes", r"in bf16\,*", executable=program, prefix=wheels.prefix, timeout=800)
    assert "All tests passed" in job.stdout
    assert "GPT-2" in job.stdout
    assert "ResNet-50" in job.stdout


def test_it_does_not_where_the_same_libraries_are_merely_loaded_by_their_paths(lockstep, site):
    wheels = NvidiaWheels(site)
    names = "libcudart.so.13", "libcublasLt.so.13", "libnvrtc.so.13", "libcudnn.so.9", "libnccl.so.2"
    prefix = [*wheels.prefix, "env", "LD_PRELOAD=" + ":".join(str(wheels.path(name)) for name in names)]
    program = PLANNING / "planning/test_cuda_planning"
    job = lockstep.run("--abort", "*GPT-2*", executable=program, prefix=prefix, exit_code=None)
    assert job.exit_code != 0
    assert "cuDNN cannot" in job.stdout


def test_the_plugin_loads_from_the_wheels(lockstep, site):
    assert_loads(lockstep, **beside(NvidiaWheels(site)))


def test_the_op_check_loads_from_the_wheels(lockstep, site):
    wheels = NvidiaWheels(site)
    program = install(site, BUILD / "cuda_op_check", BUILD / "libcuda_op_check.so")
    job = lockstep.run("gpus", executable=program, prefix=wheels.prefix, env=fake_driver(lockstep.folder), exit_code=2)
    assert PAST_LOADING in the_error(job)


@pytest.mark.parametrize(
    ("file", "told"),
    [
        ("libcudart.so.*", "cannot find CUDA's runtime (libcudart.so.13)"),
        ("libcublasLt.so.*", "cannot find cuBLASLt (libcublasLt.so.13)"),
        ("libnvrtc.so.*", "cannot find NVRTC (libnvrtc.so.13)"),
        ("libnvrtc-builtins.so.*", "NVRTC is incomplete: there is no libnvrtc-builtins.so.13."),
        ("libcudnn.so.9", "cannot find cuDNN (libcudnn.so.9)"),
        ("libcudnn_graph.so.9", "cuDNN is incomplete: there is no libcudnn_graph.so.9"),
        ("libcudnn_heuristic.so.9", "no libcudnn_heuristic.so.9"),
        ("libcudnn_engines_precompiled.so.9", "no libcudnn_engines_precompiled.so.9"),
        ("libcudnn_engines_runtime_compiled.so.9", "no libcudnn_engines_runtime_compiled.so.9"),
        ("libnccl.so.2", "cannot find NCCL (libnccl.so.2)"),
    ],
)
def test_a_missing_library_stops_a_run_that_would_choose_its_device(lockstep, site, file, told):
    assert told in refusal(lockstep, NvidiaWheels(site, without=[file]))


def test_a_library_that_is_cut_short_is_named(lockstep, site):
    wheels = NvidiaWheels(site)
    path, real = wheels.replace("libcudnn_heuristic.so.9")
    with real.open("rb") as file:
        path.write_bytes(file.read(1 << 20))
    assert f"cuDNN is damaged: {path}" in refusal(lockstep, wheels)


def cudnn_of(version, cuda):
    return f"long cudnnGetVersion() {{ return {version}; }} long cudnnGetCudartVersion() {{ return {cuda}; }}"


@pytest.mark.parametrize(
    ("file", "source", "told"),
    [
        ("libcudnn.so.9", cudnn_of(91500, 13000), "cuDNN 9.15.0 in .* is too old: lockstep needs 9.15.1"),
        ("libcudnn.so.9", cudnn_of(91900, 12090), "cuDNN 9.19.0 in .* is for CUDA 12"),
        ("libnccl.so.2", "int ncclGetVersion(int* v) { *v = 21304; return 0; }", "NCCL 2.13.4 in .* is too old"),
        ("libcudnn_heuristic.so.9", "int gone(); int f() { return gone(); }", "cuDNN does not load .*heuristic.*gone"),
    ],
    ids=["old cuDNN", "cuDNN for CUDA 12", "old NCCL", "unresolved symbol"],
)
def test_an_unfit_library_is_named(lockstep, site, file, source, told):
    wheels = NvidiaWheels(site)
    make_library(wheels.replace(file)[0], source)
    assert re.search(told, refusal(lockstep, wheels))


def add_pytorchs_cudnn(site, record):
    make_library(site / "nvidia/cudnn/lib/libcudnn.so.9", cudnn_of(91002, 12090))
    (site / f"{record}.dist-info").mkdir()


@pytest.mark.parametrize(
    ("record", "told"),
    [("nvidia_cudnn_cu12-9.10.2.21", "is for CUDA 12"), ("nvidia_cudnn_cu13-9.10.2.21", "is too old")],
)
def test_a_wheel_that_pytorch_brought_is_named_if_it_is_unfit(lockstep, site, record, told):
    wheels = NvidiaWheels(site, without=["libcudnn*"])
    add_pytorchs_cudnn(site, record)
    assert f"cuDNN 9.10.2 in {site} {told}" in refusal(lockstep, wheels)


@pytest.mark.parametrize("fit_ones", ["on the system", "in other site-packages"])
def test_it_is_passed_over_where_there_is_a_fit_one(lockstep, site, fit_ones):
    other = NvidiaWheels(lockstep.folder / "other")
    add_pytorchs_cudnn(site, "nvidia_cudnn_cu12-9.10.2.21")
    options = {"executable": install(site, BUILD / "lockstep", PLUGIN), "env": fake_driver(lockstep.folder)}
    if fit_ones == "in other site-packages":
        options["prefix"] = other.prefix
        options["env"]["LOCKSTEP_SITE_PACKAGES"] = other.site_packages
    assert_loads(lockstep, **options)


def test_a_driver_that_is_too_old_is_named_before_any_library(lockstep, site):
    options = beside(NvidiaWheels(site, without=["*"]), cuda=12080)
    job = lockstep.train(lockstep.config({"device": "cuda"}), exit_code=2, **options)
    assert "driver is too old: it runs CUDA 12.8, and lockstep is built for CUDA 13" in the_error(job)


def test_the_cpu_needs_no_library_and_two_ranks_and_the_doctor_name_one_once(lockstep, site):
    options = beside(NvidiaWheels(site, without=["libnccl*"]))
    lockstep.train(lockstep.config(name="cpu"), **options)
    job = lockstep.train(lockstep.config({"device": "auto"}), ranks=2, launcher=True, exit_code=2, **options)
    assert "cannot find NCCL" in the_error(job)

    checks = json.loads(lockstep.run("doctor", "--json", exit_code=2, **options).stdout)["checks"]
    (error,) = (check for check in checks if check["status"] == "error")
    assert "cannot find NCCL" in error["detail"]
    assert "[cuda]" in error["fix"]
