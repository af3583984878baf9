"""Passes the executable's output on to Python's streams, which may be a notebook's."""

import re
import sys
import time
from typing import TextIO

ERASE = "\x1b[J"
NOTEBOOK_COLUMNS = 100
NOTEBOOK_FRAME_S = 0.5


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_terminal(stream: TextIO | None) -> bool:
    try:
        return stream is not None and stream.isatty() and stream.fileno() >= 0
    except (OSError, ValueError):
        return False


class Console:
    """Shows lines and the progress bar. It holds an error back, since that becomes an exception."""

    def __init__(self, *, quiet: bool) -> None:
        self.error = ""
        self.output = ""  # All of stdout, if it is not shown.
        self._quiet = quiet
        self._in_warning = False
        self._unfinished = {"stdout": "", "stderr": ""}
        self._bar_columns = 0
        self._next_frame = 0.0

    def receive(self, stream: str, text: str) -> None:
        if self._quiet and stream == "stdout":
            self.output += text
            return
        *pieces, self._unfinished[stream] = re.split(r"(?<=[\r\n])", self._unfinished[stream] + text)
        for piece in pieces:
            plain = piece.replace(ERASE, "")
            if stream == "stdout" and plain.endswith("\r"):
                self._draw_bar(plain.rstrip())
            elif stream == "stderr" and (self.error or plain.startswith("error: ")):
                self.error += plain
            elif plain.strip("\r"):
                # A message goes on in indented lines.
                self._in_warning = plain.startswith("warning: ") or (self._in_warning and plain.startswith(" "))
                if self._in_warning or not self._quiet:
                    self._print(plain, getattr(sys, stream))

    def finish(self) -> None:
        for stream, text in self._unfinished.items():
            if text.replace(ERASE, ""):
                self.receive(stream, "\n")
        self._erase_bar()

    def _print(self, text: str, stream: TextIO | None) -> None:
        self._erase_bar()
        # On a terminal the executable draws the bar itself, and leaves the cursor at its start.
        _write(stream, ERASE + text if is_terminal(stream) else text)

    def _draw_bar(self, bar: str) -> None:
        """A notebook knows the carriage return, but cannot erase. Each frame is a message to the browser."""
        if bar and time.monotonic() >= self._next_frame:
            _write(sys.stdout, "\r" + bar.ljust(self._bar_columns))
            self._bar_columns = len(bar)
            self._next_frame = time.monotonic() + NOTEBOOK_FRAME_S

    def _erase_bar(self) -> None:
        if self._bar_columns:
            _write(sys.stdout, "\r" + " " * self._bar_columns + "\r")
            self._bar_columns = 0


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    stream.flush()
