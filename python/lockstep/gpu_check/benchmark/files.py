"""Generates the files that both sides of a benchmark train on. The data can be learnt, so no guard sees a stall."""

import itertools
import math
import random
from array import array
from collections.abc import Sequence
from pathlib import Path

from lockstep.gpu_check.process import Json


def npy_header(element: str, shape: Sequence[int]) -> bytes:
    text = repr({"descr": element, "fortran_order": False, "shape": tuple(shape)}).ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def write_tokens(folder: Path, samples: int, context: int, vocabulary: int) -> Json:
    # By Zipf's law, as in real text: an embedding's gradient costs more where ids repeat.
    weights = list(itertools.accumulate(1 / rank for rank in range(1, vocabulary + 1)))
    tokens = random.Random(1).choices(range(vocabulary), cum_weights=weights, k=samples * context + 1)
    path = folder / "tokens.bin"
    path.write_bytes(array("H", tokens).tobytes())
    return {"format": "tokens", "path": str(path), "context": context}


def write_images(folder: Path, samples: int, shape: Sequence[int], classes: int) -> Json:
    """Half of an image's bytes follow from its class, and half are noise."""
    noise, size = random.Random(classes), math.prod(shape)
    labels = [noise.randrange(classes) for _ in range(samples)]
    source = {"format": "npy", "inputs": str(folder / "images.npy"), "labels": str(folder / "labels.npy")}
    with open(source["inputs"], "wb") as file:
        file.write(npy_header("|u1", [samples, *shape]))
        for label in labels:
            file.write(random.Random(label).randbytes(size // 2) + noise.randbytes(size - size // 2))
    Path(source["labels"]).write_bytes(npy_header("<i8", [samples]) + array("q", labels).tobytes())
    return source


def write_samples(folder: Path, data: Json) -> Json:
    """Takes the keys of the format "synthetic", and returns a value for data.train."""
    if data["task"] == "tokens":
        return write_tokens(folder, data["samples"], data["shape"][0], data["classes"])
    return write_images(folder, data["samples"], data["shape"], data["classes"])
