"""Samples on which lockstep may differ from PyTorch. The manual lists each reason."""

from typing import NamedTuple


class Difference(NamedTuple):
    entries: str  # A regular expression for an entry's whole name.
    where: str  # One that is searched for in the failing sample's name, text and fault.
    reason: str


EXCEPTIONS = [
    Difference("half", r"grad\.", "a cast to float16 rounds its values, and leaves its gradient in float32"),
]
