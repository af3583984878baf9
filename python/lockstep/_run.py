"""`train`, and the run folder that it leaves."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockstep._arrays import is_tensor, to_arrays
from lockstep._error import Error
from lockstep._process import execute

if TYPE_CHECKING:
    import torch

PathLike = str | os.PathLike[str]


class Run:
    """A run folder. It is read anew each time, so it may be one that is still training."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        if not (self.path / "metrics.jsonl").is_file():
            raise Error(f"{path} is not a run folder: it has no metrics.jsonl")

    def __repr__(self) -> str:
        return f"lockstep.Run({str(self.path)!r})"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The events of metrics.jsonl, in order. Each has its kind under "event"."""
        lines = (self.path / "metrics.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines[:-1]]  # The last may be half written.

    @property
    def verdict(self) -> str:
        """Such as "improving", "converged" or "stalled". Until the run has ended, it is "undecided"."""
        marks = [event for event in self.metrics if event["event"] in ("start", "end")]
        return str(marks[-1].get("verdict", "undecided")) if marks else "undecided"

    def state_dict(self, *, best: bool = False) -> dict[str, torch.Tensor]:
        """The weights for `load_state_dict`, from the newest checkpoint or the one with the lowest evaluation loss.

        With `optimizer.ema_decay`, they are the moving average.
        """
        from lockstep._torch.weights import read_safetensors

        with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
            execute(["export", self.path, folder, *_flag("--best", best)], quiet=True)
            return read_safetensors(Path(folder, "model.safetensors"))

    def predict(self, inputs: Any, *, best: bool = False) -> Any:
        """The model's raw outputs in evaluation mode: a tensor for tensors, and otherwise a NumPy array.

        `inputs` is an array or a tensor, a dict or a tuple of them, or a path as `lockstep predict` takes it. A tuple
        is in the order of the config's inputs, which after `fit` is that of forward's arguments.
        """
        import numpy as np

        with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
            source = inputs if isinstance(inputs, str | os.PathLike) else self._write(inputs, Path(folder))
            out = Path(folder, "outputs.npy")
            execute(["predict", self.path, Path(source).absolute(), "--out", out, *_flag("--best", best)], quiet=True)
            outputs = np.load(out)
        given = inputs.values() if isinstance(inputs, Mapping) else inputs if isinstance(inputs, tuple) else [inputs]
        if not any(map(is_tensor, given)):
            return outputs
        import torch

        return torch.from_numpy(outputs)

    def generate(
        self,
        prompt: str | None = None,
        *,
        chat: str | None = None,
        system: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        seed: int | None = None,
        best: bool = False,
    ) -> str:
        """As `lockstep generate`: `prompt` with its continuation, or the answer alone to the user's turn `chat`."""
        options: dict[str, object] = {
            "--prompt": prompt,
            "--chat": chat,
            "--system": system,
            "--max-tokens": max_tokens,
        }
        options |= {"--temperature": temperature, "--top-k": top_k, "--seed": seed}
        flags = [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
        return execute(["generate", self.path, *flags, *_flag("--best", best)], quiet=True).removesuffix("\n")

    def _write(self, inputs: Any, folder: Path) -> Path:
        import numpy as np

        arrays = to_arrays(inputs)
        trained_on = json.loads((self.path / "config.json").read_bytes())["data"]["train"].get("inputs")
        names = list(trained_on) if isinstance(trained_on, dict) else []
        if len(arrays) == 1 and not names:
            np.save(folder / "inputs.npy", arrays[0] if isinstance(arrays, list) else next(iter(arrays.values())))
            return folder / "inputs.npy"
        if isinstance(arrays, list):
            if len(arrays) > len(names):
                raise Error(f"predict got {len(arrays)} inputs, but the run has {max(len(names), 1)}")
            arrays = dict(zip(names, arrays, strict=False))
        members: dict[str, Any] = arrays
        np.savez(folder / "inputs.npz", **members)
        return folder / "inputs.npz"


def train(
    config: PathLike | Mapping[str, Any],
    *,
    ranks: int | str = 1,
    set: Mapping[str, Any] | None = None,
    run_dir: PathLike | None = None,
    fresh: bool = False,
) -> Run:
    """As `lockstep train`: trains a config, or goes on from its run folder's newest checkpoint.

    config: a JSON file, or a dict, whose paths are relative to the working directory. A dict that names no run folder
        gets a new one under runs/.
    ranks: a number, or "gpu" for one on each GPU.
    set: values that replace the config's, such as {"optimizer.lr": 0.01}.
    fresh: moves an old run aside, and starts at step 0.
    """
    changes = dict(set or {})
    if run_dir is not None:
        changes["run_dir"] = run_dir
    if not isinstance(config, Mapping):
        file = Path(config).absolute()
        return train_file(file, changes.get("run_dir") or _run_dir_of(file), changes, ranks=ranks, fresh=fresh)

    with contextlib.ExitStack() as stack:
        folder = changes.get("run_dir") or config.get("run_dir") or stack.enter_context(new_run_folder("run"))
        file = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lockstep-")), "config")
        file.write_text(to_json(config), encoding="utf-8")
        # Paths that come by --set are relative to the working directory.
        with_paths = {key: config[key] for key in ("data", "model") if key in config}
        return train_file(file, folder, with_paths | changes, ranks=ranks, fresh=fresh)


def train_file(config: Path, run_dir: PathLike, changes: Mapping[str, Any], *, ranks: int | str, fresh: bool) -> Run:
    folder = Path(run_dir).absolute()
    settings = {**changes, "run_dir": folder}
    flags = [word for key, value in settings.items() for word in ("--set", f"{key}={to_json(value)}")]
    before = _last_logged(folder)
    try:
        execute(["train", config, *flags, *_flag("--fresh", fresh)], ranks=ranks)
    except Error as error:
        if _last_logged(folder) not in (None, before):
            error.run = Run(folder)
        raise
    return Run(folder)


@contextlib.contextmanager
def new_run_folder(name: str) -> Iterator[Path]:
    """The first of runs/NAME-1, runs/NAME-2, ... that is free. If it stays empty, it is removed."""
    for number in itertools.count(1):
        folder = Path("runs", f"{name}-{number}").absolute()
        try:
            folder.parent.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
        except OSError as error:
            raise Error(f"cannot make the run folder {folder}: {error.strerror}\n  Give another as run_dir.") from None
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


def to_json(value: Any, indent: int | None = None) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Mapping):
            return dict(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise Error(f"a config holds numbers, text, lists and dicts, but this one holds a {type(item).__name__}")

    return json.dumps(value, default=plain, indent=indent)


def _run_dir_of(config: Path) -> PathLike:
    """A config may have comments, so Python cannot parse it. Its mistakes are the executable's to tell."""
    with contextlib.suppress(OSError, ValueError):
        tokens = re.findall(r'"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/|:', config.read_text(encoding="utf-8"), re.DOTALL)
        tokens = [token for token in tokens if not token.startswith("/")]
        for key, colon, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if (key, colon) == ('"run_dir"', ":"):
                return str(json.loads(value))
    return Path("runs", config.stem)


def _last_logged(run_dir: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = (run_dir / "metrics.jsonl").stat()
        return status.st_mtime_ns, status.st_size
    return None


def _flag(name: str, given: bool) -> list[str]:
    return [name] if given else []
