"""lockstep-gpu-check itself, with the stand-ins for NVIDIA's libraries in the place of a GPU."""

import json
import math
import re
import signal

import pytest
from harness import BUILD, ROOT
from lockstep.gpu_check.training import CheckFailed, compare
from standins import STANDINS, needs_standins, on_standins

pytestmark = needs_standins

GPU_CHECK = ROOT / "scripts/gpu-check"
PLAIN = STANDINS / "plain"


def start(lockstep, *arguments, gpus="0", build=PLAIN, budget=4600, env=None, **settings):
    env = on_standins(env={"CUDA_VISIBLE_DEVICES": gpus} | (env or {}), **settings)["env"]
    return lockstep.start("--build", build, "--tiny", "--budget", budget, *arguments, executable=GPU_CHECK, env=env)


def gpu_check(lockstep, *arguments, exit_code, **options):
    return start(lockstep, *arguments, **options).finish(exit_code, timeout=600).stdout


def write_script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return path.parent


def with_op_check(lockstep, body):
    """A build whose cuda_op_check runs a script in place of the cases."""
    lists = f'[[ $1 == gpus ]] && exec "{PLAIN}/cuda_op_check" gpus'
    build = write_script(lockstep.folder / "build/cuda_op_check", f"{lists}\n{body}")
    for name in "lockstep", "liblockstep_cuda.so":
        (build / name).symlink_to(PLAIN / name)
    return build


def with_program(lockstep, name, body):
    return {"PATH": f"{write_script(lockstep.folder / 'bin' / name, body)}:/usr/bin:/bin"}


def test_it_passes_on_gpus_that_work_and_keeps_everything_in_a_folder(lockstep):
    report = gpu_check(lockstep, "--quick", "--out", "out", gpus="0,1", exit_code=0)
    assert report.count("ok       NCCL on 2 ranks") == 3
    assert len(re.findall(r"^ok       ops in ....: (\d+) of \1 cases have passed$", report, re.MULTILINE)) == 3
    assert report.endswith("40 ok, 0 failed, 0 cut, 0 not run\n")
    assert "With one GPU" not in report

    out = lockstep.folder / "out"
    assert (out / "report.txt").read_text() == report
    assert [json.loads(line)["status"] for line in (out / "results.jsonl").read_text().splitlines()] == ["ok"] * 40
    assert "embedding_gradient, a micro-batch of GPT-2's tokens" in (out / "log.txt").read_text()
    assert "is not empty" in start(lockstep, "--out", "out").finish(exit_code=2).stderr


def test_one_gpu_is_enough_to_find_that_nccl_is_broken(lockstep):
    only = ["--only", "fp32 gradients"]
    report = gpu_check(lockstep, "--only", "NCCL", exit_code=0, seed=2)
    assert report.count("ok       NCCL on one rank") == 3
    assert "It cannot show a sum over ranks" in report
    assert "FAILED   NCCL on one rank" in gpu_check(lockstep, *only, exit_code=1, failed_all_reduce=3)


def test_one_gpu_is_enough_to_find_that_nccls_work_is_missing_from_the_graph(lockstep):
    report = gpu_check(lockstep, "--only", "NCCL", "--keep-going", exit_code=1, nccl_misses_graphs=1)
    assert report.count("FAILED   NCCL on one rank") == 3


def test_a_slow_path_of_a_large_model_fails(lockstep):
    report = gpu_check(lockstep, "--only", "gpt2_124m has", exit_code=1, plain_only=1)
    assert "FAILED   gpt2_124m has its fast kernels: these ops miss their fast kernels" in report
    assert "transformer.h.0.attn" in report


def test_a_large_model_that_computes_otherwise_in_tf32_fails(lockstep):
    build = with_op_check(lockstep, "")
    (build / "lockstep").unlink()
    other_model = """grep -qs '"tf32"' "$2" && set -- "$@" --set model.n_embd=64"""
    write_script(build / "lockstep", f'{other_model}\nexec "{PLAIN}/lockstep" "$@"')
    report = gpu_check(lockstep, "--only", "gpt2_124m in", build=build, exit_code=1)
    assert "FAILED   gpt2_124m in bf16 against tf32: step 1 differs between bf16 and tf32: loss " in report


def test_the_op_check_stops_at_its_first_fault(lockstep):
    options = on_standins(memory=100_000) | {"executable": PLAIN / "cuda_op_check"}
    lines = lockstep.run("fp32", exit_code=1, **options).stdout.splitlines()
    first_fault = next(index for index, line in enumerate(lines) if not line.startswith("case "))
    assert lines[first_fault].startswith(lines[first_fault - 1].split(": ", 1)[1])
    assert not any(line.startswith("case ") for line in lines[first_fault:])


def test_the_shares_of_the_op_check_take_turns_at_its_cases(lockstep):
    options = on_standins() | {"executable": PLAIN / "cuda_op_check"}
    cases = re.findall(r"^case (\d+) of (\d+)", lockstep.run("fp32", "3/100", **options).stdout, re.MULTILINE)
    assert [int(number) for number, _ in cases] == list(range(3, int(cases[0][1]) + 1, 100))
    assert "is no share" in lockstep.run("fp32", "3/2", exit_code=2, **options).stderr


def test_a_fault_is_shown_whole_and_stops_its_stage_but_not_the_next(lockstep):
    fault = 'echo "case 1 of 9: fine"; echo "case 2 of 9: culprit"; seq -f "line %g" 100; kill -SEGV $$'
    build = with_op_check(lockstep, f"[[ $1 == fp32 ]] || sleep 1000\n{fault}")
    report = gpu_check(lockstep, "--only", "ops", "--only", "cnn against the CPU, fp32", build=build, exit_code=1)
    shown = ["FAILED   ops in fp32: cuda_op_check was killed (Segmentation fault)", "case 2 of 9: culprit"]
    assert f"\n{' ' * 11}".join([*shown, *(f"line {number}" for number in range(1, 101))]) in report
    assert report.count("its stage has stopped") == 2
    assert "ok       cnn against the CPU, fp32" in report


def test_a_hang_is_cut_and_its_case_is_named(lockstep):
    build = with_op_check(lockstep, 'echo "case 1 of 9: fine"; echo "case 2 of 9: culprit"; sleep 1000')
    report = gpu_check(lockstep, "--only", "ops in bf16", build=build, budget=12, exit_code=1)
    assert re.search(r"CUT      ops in bf16: its \d s are up, and \d of 9 cases have passed", report)
    assert "under way: case 2 of 9: culprit" in report


def test_a_signal_ends_every_job_and_leaves_the_report(lockstep):
    build = with_op_check(lockstep, f"touch {lockstep.folder}/started; sleep 1000")
    job = start(lockstep, "--out", "out", build=build)
    job.wait_until((lockstep.folder / "started").exists, "the op check to start")
    job.process.send_signal(signal.SIGTERM)
    job.finish(exit_code=130)
    assert (lockstep.folder / "out/report.txt").read_text().endswith("error: the check was interrupted\n")


@pytest.mark.parametrize(
    ("sanitizer", "exit_code", "result"),
    [
        ("sleep 1000", 0, "cut      memcheck in fp32"),
        ("echo '========= Invalid __global__ read of size 4 bytes'; sleep 1000", 1, "FAILED   memcheck in fp32"),
        ("echo '========= Error: Device not supported.'; exit 1", 0, "not run  memcheck in fp32"),
        ("echo '========= ERROR SUMMARY: 0 errors'", 0, "ok       memcheck in fp32"),
    ],
)
def test_the_sanitizer_fails_the_check_only_by_what_it_finds(lockstep, sanitizer, exit_code, result):
    env = with_program(lockstep, "compute-sanitizer", f"echo 'case 1 of 9: first'; {sanitizer}")
    only = ["--only", "memcheck in fp32", "--only", "ops in fp32"]
    build = with_op_check(lockstep, "echo 'case 1 of 1: first'")
    assert result in gpu_check(lockstep, *only, build=build, budget=30, env=env, exit_code=exit_code)


def test_the_benchmark_times_lockstep_alone_where_there_is_no_pytorch(lockstep):
    # The second GPU is the stand-ins' first, and has 5,000 MiB more in use until it is asked again.
    asked = lockstep.folder / "asked"
    used = f"[[ -e {asked} ]] && used=700 || used=5700; touch {asked}"
    env = with_program(lockstep, "nvidia-smi", f'{used}; echo "00000000:AF:00.0, 9"; echo "00000000:01:00.0, $used"')
    python = write_script(lockstep.folder / "bare/python", 'exec python3 -S "$@"') / "python"
    only = ["--only", "gpt2_124m", "--out", "out"]
    report = gpu_check(lockstep, *only, env=env | {"LOCKSTEP_PYTHON": python}, exit_code=0)

    assert "Stand-in GPU, whose peak is not in lockstep's table" in report
    assert re.search(r"\| gpt2_124m \| lockstep \| [\d,]+ tokens \|.*\| unknown \| 5,000 MiB \|", report)
    assert report.count("has no PyTorch") == 2
    row = json.loads((lockstep.folder / "out/results.jsonl").read_text().splitlines()[2])
    assert (row["check"], row["memory_mib"]) == ("benchmark of gpt2_124m, lockstep", 5000)


@pytest.mark.parametrize("loss", [1.001, math.nan])
def test_a_loss_that_differs_fails_its_check(loss):
    with pytest.raises(CheckFailed, match="step 2"):
        compare([2.0, loss], [2.0, 1.0], tolerance=1e-4)


def test_it_fails_without_a_gpu(lockstep):
    job = lockstep.run("--build", BUILD, executable=GPU_CHECK, env={"CUDA_VISIBLE_DEVICES": ""}, exit_code=1)
    assert job.errors[0].startswith("error: there is no GPU to check")
    assert job.stdout == ""
