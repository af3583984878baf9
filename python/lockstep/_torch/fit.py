"""`fit`: writes the module, the arrays and a config into a run folder, and trains that."""

import contextlib
import itertools
import re
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from lockstep._error import PREEMPTED, Error
from lockstep._run import PathLike, Run, new_run_folder, to_json, train_file
from lockstep._torch.archive import write_archive
from lockstep._torch.task import Task, find_task
from lockstep._torch.weights import put_back

BATCH = 64
EPOCHS = 10


def fit_module(
    module: nn.Module,
    inputs: Any,
    labels: Any,
    sections: dict[str, Any],
    *,
    changes: Mapping[str, Any],
    ranks: int | str,
    run_dir: PathLike | None,
) -> Run:
    config = _merged(sections, changes)
    for key in ("model", "type"), ("model", "path"), ("data", "train"):
        if key[1] in config[key[0]]:
            raise Error(f"fit sets {'.'.join(key)} itself\n  For a config of your own, use save_model and train.")
    held_out = config["data"].get("eval", {})
    if not isinstance(held_out, Mapping) or any(hasattr(value, "shape") for value in held_out.values()):
        raise Error(
            'data.eval names files, as in {"format": "npy", "inputs": "x.npy", "labels": "y.npy"}\n'
            '  To hold out a part of the inputs instead, pass data={"holdout": 0.1}.'
        )
    task = find_task(module, inputs, labels, config["loss"].get("type"))
    names_a_loss = re.search(r'[".]loss"', to_json([config["optimizer"], changes]))
    if len(task.scalars) > 1 and "loss" not in task.scalars and not names_a_loss:
        warnings.warn(
            f"forward returns the scalars {task.scalars}, and all weights descend the first. For a GAN, pass "
            'optimizer={"loss": NAME, "groups": [{"params": "critic.*", "loss": NAME}]}.',
            stacklevel=3,
        )

    with contextlib.ExitStack() as stack:
        run_dir = run_dir or config.pop("run_dir", None)
        name = re.sub(r"\W", "", type(module).__name__.lower())
        folder = Path(run_dir).absolute() if run_dir else stack.enter_context(new_run_folder(name))
        files = _new_subfolder(folder)
        # They are kept once training has begun, so that the run can be resumed.
        unused = stack.enter_context(contextlib.ExitStack())
        unused.callback(shutil.rmtree, files, ignore_errors=True)
        file = _write_files(module, task, {**config, "run_dir": folder}, files)
        with_paths = {key: config[key] for key in ("data", "model")}
        try:
            run = train_file(file, folder, with_paths | dict(changes), ranks=ranks, fresh=bool(run_dir))
        except Error as error:
            if error.run is not None:
                unused.pop_all()
            if error.run is not None and error.exit_code in (0, PREEMPTED):
                put_back(module, error.run.state_dict())
                print("The module has the weights that were saved. Call fit again to train on from them.", flush=True)
            raise
        unused.pop_all()
    put_back(module, run.state_dict())
    return run


def _merged(sections: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """With those `changes` that the defaults depend on. The executable applies them all."""
    config = {key: value for key, value in sections.items() if value is not None}
    for name in "model", "data", "loss", "optimizer", "train":
        given = changes.get(name, config.get(name, {}))
        if not isinstance(given, Mapping | str):
            raise Error(
                f"{name} must be a dict, as that section of a config, but is a {type(given).__name__}\n"
                '  For example: optimizer={"type": "sgd", "lr": 0.1}, loss={"type": "mse"}.'
            )
        config[name] = {"type": given} if isinstance(given, str) else dict(given)
    for key, value in changes.items():
        if key in ("train.steps", "train.epochs", "loss.type"):
            section, _, leaf = key.partition(".")
            config[section][leaf] = value
    if "run_dir" in changes:
        config["run_dir"] = changes["run_dir"]
    return config


def _new_subfolder(run_dir: Path) -> Path:
    """A run that was moved aside still needs its own. Only its owner may read it, since it holds a copy of the data."""
    for name in "checkpoints", "tensorboard":
        if any((run_dir / name).glob("*")) and not (run_dir / "metrics.jsonl").exists():
            raise Error(
                f"{run_dir / name} is not from a run, and the next fit would move it aside\n  Give another run_dir."
            )
    for number in itertools.count(1):
        try:
            (run_dir / f"fit-{number}").mkdir(mode=0o700, parents=True)
            break
        except OSError as error:
            if not (run_dir / f"fit-{number}").exists():
                raise Error(f"cannot write to the run folder {run_dir}: {error.strerror}") from None
    return run_dir / f"fit-{number}"


def _write_files(module: nn.Module, task: Task, config: dict[str, Any], folder: Path) -> Path:
    """Completes the sections of `config`, and returns its file."""

    def saved(array: Any, name: str) -> Path:
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
        return folder / f"{name}.npy"

    write_archive(module, task.example, folder / "model.pt2", warn_of_refusal=False)
    config["model"] |= {"type": "exported", "path": folder / "model.pt2"}
    config["loss"].setdefault("type", task.loss)
    config["optimizer"].setdefault("type", "adamw")
    config["train"].setdefault("global_batch", min(BATCH, len(next(iter(task.inputs.values())))))
    if "steps" not in config["train"]:
        config["train"].setdefault("epochs", EPOCHS)
    try:
        paths = {name: saved(array, f"input-{index}") for index, (name, array) in enumerate(task.inputs.items())}
        is_lone = len(paths) == 1 and isinstance(next(iter(task.example.args), None), torch.Tensor)
        source = {"format": "npy", "inputs": next(iter(paths.values())) if is_lone else paths}
        config["data"]["train"] = source | ({} if task.labels is None else {"labels": saved(task.labels, "labels")})
        (folder / "config.json").write_text(to_json(config, indent=2), encoding="utf-8")
    except OSError as error:
        raise Error(f"cannot write the data to {folder}: {error.strerror or error}") from None
    return folder / "config.json"
