"""Reads what a run writes, with numpy alone and none of lockstep's own code."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "U8": "|u1"}


def read_safetensors(path):
    """Returns {name: array}."""
    content = Path(path).read_bytes()
    (size,) = struct.unpack_from("<Q", content)
    header, data = json.loads(content[8 : 8 + size]), content[8 + size :]
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], DTYPES[entry["dtype"]]).reshape(entry["shape"]).copy()
        for name, entry in header.items()
    }


def write_safetensors(path, tensors):
    """Writes {name: array}, and returns the path."""
    dtype_names = {code: name for name, code in DTYPES.items()}
    header, data = {}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype_names[array.dtype.str], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


@dataclass(frozen=True)
class Run:
    """A config file and its run folder, which can be read while the job runs."""

    config: Path
    dir: Path

    def events(self, kind=None):
        """The finished lines of metrics.jsonl, or those of one kind, voided ones included."""
        path = self.dir / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if kind in (None, event["event"])]

    def steps(self):
        """The `step` lines that no later start or rollback has voided, as {step: line}."""
        steps = {}
        for event in self.events():
            if event["event"] == "step":
                steps[event["step"]] = event
            elif event["event"] == "start" or event.get("action") == "rollback":
                kept = event.get("to_step", event["step"])
                steps = {step: line for step, line in steps.items() if step <= kept}
        return steps

    def losses(self):
        return {step: line["loss"] for step, line in self.steps().items()}

    def saved_steps(self):
        return sorted(int(path.name[len("step-") :]) for path in self.dir.glob("checkpoints/step-" + "[0-9]" * 8))

    def checkpoint(self, step=None):
        """The folder of a step's checkpoint, by default the newest."""
        return self.dir / f"checkpoints/step-{self.saved_steps()[-1] if step is None else step:08}"

    def weights(self, step=None):
        return read_safetensors(self.checkpoint(step) / "model.safetensors")
