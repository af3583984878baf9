"""`train` and `Run`, which need no PyTorch."""

import json
import os
import pickle
import signal
import sys

import lockstep as package
import numpy as np
import pytest
from harness import BUILD, ROOT, TINY_CONFIG, read_safetensors, wait_until

ENVIRONMENT = {"PYTHONPATH": ROOT / "python", "LOCKSTEP_BIN": BUILD / "lockstep"}
ENDLESS = {"train.steps": 10**8, "train.log_every": 100, "guards.stall.action": "off"}


@pytest.fixture(autouse=True)
def in_folder(lockstep, monkeypatch):
    monkeypatch.chdir(lockstep.folder)
    monkeypatch.setenv("LOCKSTEP_BIN", str(BUILD / "lockstep"))


def start_script(lockstep, code, **options):
    return lockstep.start("-c", f"import lockstep\n{code}", executable=sys.executable, env=ENVIRONMENT, **options)


def start_training(lockstep, ranks):
    run = lockstep.config(ENDLESS)
    code = f"try: lockstep.train('run.json', ranks={ranks})\nexcept KeyboardInterrupt as e: print('code', e.exit_code)"
    job = start_script(lockstep, code)
    job.wait_until(lambda: (run.dir / "metrics.jsonl").exists() and run.events("step"), "the first step")
    return run, job


def assert_saved_at_the_end(run):
    (end,) = run.events("end")
    assert (end["status"], end["step"]) == ("preempted", run.events("checkpoint")[-1]["step"])


def test_importing_it_loads_neither_pytorch_nor_numpy(lockstep):
    code = "import sys; lockstep.fit, lockstep.save_model; print({'torch', 'numpy'} & set(sys.modules))"
    assert start_script(lockstep, code).finish().stdout == "set()\n"


def test_train_gives_the_command_lines_run(lockstep):
    expected = lockstep.config({"optimizer.lr": 0.05}, name="expected")
    lockstep.train(expected)
    (lockstep.folder / "net.json").write_text('// "run_dir": "no"\n' + json.dumps(TINY_CONFIG))

    run = package.train("net.json", ranks=2, set={"optimizer.lr": np.float64(0.05)})

    assert run.path == lockstep.folder / "runs/net"
    assert run.metrics[0]["ranks"] == 2
    losses = {event["step"]: event["loss"] for event in run.metrics if event["event"] == "step"}
    assert losses == pytest.approx(expected.losses(), rel=1e-4)
    assert package.Run("runs/net").verdict == expected.events("end")[0]["verdict"]


def test_a_dict_reads_from_the_working_directory_and_gets_a_new_folder_each_time(lockstep):
    inputs = np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)
    np.save("x.npy", inputs)
    np.save("y.npy", inputs.argmax(1))
    config = TINY_CONFIG | {
        "data": {"train": {"format": "npy", "inputs": "x.npy", "labels": "y.npy"}},
        "model": {"layers": [{"type": "linear", "name": "fc", "out_features": 3}]},
    }

    first, second = package.train(config), package.train(config)

    assert (first.path.name, second.path.name) == ("run-1", "run-2")
    weights = read_safetensors(second.path / "checkpoints/step-00000010/model.safetensors")
    expected = inputs @ weights["fc.weight"].T + weights["fc.bias"]
    np.testing.assert_allclose(second.predict(inputs), expected, atol=1e-5)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_refusal_is_an_error_with_its_message_and_exit_code(lockstep, capsys, ranks):
    with pytest.raises(package.Error, match=r"optimizer\.lrr") as raised:
        package.train(TINY_CONFIG, ranks=ranks, set={"optimizer.lrr": 1})
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.exit_code, copy.message, copy.run) == (2, str(raised.value), None)
    assert "lrr" not in capsys.readouterr().err
    assert not list(lockstep.folder.glob("runs/*"))


def test_a_run_that_a_guard_stops_comes_with_its_error():
    changes = {
        "optimizer": {"type": "sgd", "lr": 1e30},
        "guards.nonfinite.action": "stop",
        "guards.spike.action": "stop",
    }
    with pytest.raises(package.Error) as raised:
        package.train(TINY_CONFIG, set=changes)
    assert (raised.value.exit_code, raised.value.run.verdict) == (3, "diverged")


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["as a terminal", "to Python alone"])
def test_ctrl_c_saves(lockstep, ranks, send):
    run, job = start_training(lockstep, ranks)
    send(job.process.pid, signal.SIGINT)
    assert job.finish().stdout.endswith("code 75\n")
    assert_saved_at_the_end(run)


@pytest.mark.parametrize("ranks", [1, 2])
def test_pythons_death_saves_and_leaves_no_process(lockstep, ranks):
    run, job = start_training(lockstep, ranks)
    job.process.kill()
    wait_until(lambda: not job.pids(), "the job to end")
    assert_saved_at_the_end(run)


def test_a_terminal_shows_the_progress_bar(lockstep):
    lockstep.config(ENDLESS)
    record = lockstep.folder / "screen"
    on_terminal = ["env", "TERM=xterm", sys.executable, ROOT / "tests/jobs/on_terminal.py", 100, record]
    job = start_script(lockstep, "lockstep.train('run.json')", prefix=on_terminal)
    job.wait_until(lambda: record.exists() and "─".encode() in record.read_bytes(), "the bar")
