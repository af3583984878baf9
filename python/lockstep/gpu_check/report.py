"""Prints each result as it comes. With a folder, it keeps that up to date too, in case the machine is taken away."""

import enum
import json
import sys
import textwrap
import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


class Status(enum.Enum):
    """Those in capitals fail the run."""

    OK = "ok"
    FAILED = "FAILED"
    LATE = "CUT"
    CUT = "cut"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Finding:
    text: str
    figures: Mapping[str, object] = field(default_factory=dict)  # For results.jsonl.


class Report:
    def __init__(self, folder: Path | None = None) -> None:
        self.start = time.monotonic()
        self._folder = folder
        self._lock = threading.RLock()
        self._counts: Counter[Status] = Counter()

    def say(self, text: str) -> None:
        with self._lock:
            self._append("report.txt", text)
            print(text, flush=True)

    def abandon(self, error: str) -> None:
        self._append("report.txt", error)
        print(error, file=sys.stderr)

    def log(self, text: str) -> None:
        self._append("log.txt", text + "\n")

    def add(self, name: str, status: Status, finding: Finding, seconds: float = 0) -> None:
        first, _, rest = finding.text.partition("\n")
        line = {"check": name, "status": status.value, "text": finding.text, "seconds": round(seconds, 1)}
        with self._lock:
            self._counts[status] += 1
            self._append("results.jsonl", json.dumps(line | dict(finding.figures)))
            self.say(f"{status.value:9}{name}: {first}\n{textwrap.indent(rest, ' ' * 11)}".rstrip())

    def conclude(self) -> bool:
        """Prints the counts, and says whether the run has passed."""
        counts = self._counts
        passed = counts[Status.OK] > 0 and counts[Status.FAILED] + counts[Status.LATE] == 0
        self.say(
            f"\n{'PASSED' if passed else 'NOT PASSED'} after {time.monotonic() - self.start:.0f} s: "
            f"{counts[Status.OK]} ok, {counts[Status.FAILED]} failed, "
            f"{counts[Status.LATE] + counts[Status.CUT]} cut, {counts[Status.NOT_RUN]} not run"
        )
        return passed

    def _append(self, name: str, text: str) -> None:
        if self._folder:
            with self._lock, (self._folder / name).open("a", encoding="utf-8") as file:
                print(text, file=file)
