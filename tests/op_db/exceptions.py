"""Samples on which lockstep may differ from PyTorch. The manual lists each reason."""

from typing import NamedTuple


class Difference(NamedTuple):
    entries: str  # A regular expression for an entry's whole name.
    where: str  # One that is searched for in the failing sample's name, text and fault.
    reason: str


EXCEPTIONS = [
    Difference(".*empty.*", " differs in ", "PyTorch gives whatever was in memory"),
    Difference("topk|kthvalue", r"^int64.*output\.1 ", "PyTorch does not say which of equal elements it picks"),
    Difference(
        "logcumsumexp", r"grad\.", "beside an element of 10,000, PyTorch's own gradient keeps only three digits"
    ),
    Difference("half", r"grad\.", "a cast to float16 rounds its values, and leaves its gradient in float32"),
    Difference(
        "nn.functional.layer_norm",
        r"size=\(1,\).*grad\.t1 ",
        "over a single element, the weight's gradient is 0, and PyTorch's is its rounding error",
    ),
]
