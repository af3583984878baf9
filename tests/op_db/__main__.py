"""Compares lockstep's ops with PyTorch's on the samples of op_db. A run of all entries rewrites docs/ops.md."""

import argparse
import os
import random
import re
import sys
import tempfile
import zlib
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from op_db import report
from op_db.compare import outcomes_of

# Exporting takes far longer than comparing, so the archives are kept. So is importing op_db, which is done only then.
EXPORTER = zlib.crc32(Path(__file__).with_name("export.py").read_bytes())
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), f"lockstep/op_db-{version('torch')}-{EXPORTER}")
QUICK_ENTRIES, QUICK_SAMPLES = 100, 4


def entry_names():
    index = CACHE / "entries.txt"
    if not index.exists():
        from op_db.export import ENTRIES

        CACHE.mkdir(parents=True, exist_ok=True)
        index.write_text("\n".join(ENTRIES))
    return index.read_text().split()


def compare(name, folder=CACHE, most=None):
    if not (folder / name / "samples.json").exists():
        from op_db.export import write_entry

        write_entry(name, folder / name, most)
    outcomes = outcomes_of(folder / name)
    counts = sorted(Counter(outcome.verdict for outcome in outcomes).items())
    print(f"{name}: {', '.join(f'{count} {verdict}' for verdict, count in counts) or 'no samples'}", flush=True)
    for verdict in "wrong", "refused":
        for outcome in [each for each in outcomes if each.verdict == verdict][:2]:
            print(f"    {verdict}: {outcome.sample} {outcome.text}\n      {' '.join(outcome.reason.split())[:400]}")
    return outcomes


def quick_failures():
    """Among a seeded draw, the entries that do worse than the manual says."""
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        for name in random.Random(0).sample(report.entries_said_to_pass(entry_names()), QUICK_ENTRIES):
            verdicts = {outcome.verdict for outcome in compare(name, Path(folder), QUICK_SAMPLES)}
            if "wrong" in verdicts or ("refused" in verdicts and not report.is_refusal_listed(name)):
                failures.append(name)
    return failures


def failures_among(patterns):
    names = [name for name in entry_names() if re.fullmatch("|".join(patterns) or ".*", name)]
    if not names:
        sys.exit("No entry of op_db has such a name.")
    results = {name: compare(name) for name in names}
    failures = [name for name in names if any(outcome.verdict == "wrong" for outcome in results[name])]
    if not patterns and not failures:
        report.write_report(results)
    return failures


parser = argparse.ArgumentParser(prog="scripts/op-db", description=__doc__)
parser.add_argument("entries", nargs="*", help="regular expressions, such as 'nn.functional.conv.*'")
parser.add_argument("--quick", action="store_true", help=f"a few samples each of {QUICK_ENTRIES} entries")
options = parser.parse_args()
if failed := quick_failures() if options.quick else failures_among(options.entries):
    sys.exit(f"These entries failed: {' '.join(failed)}")
