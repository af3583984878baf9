"""Compares lockstep's ops with PyTorch's on the samples of `op_db`. Run it through scripts/op-db."""

import argparse
import os
import re
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from op_db.compare import outcomes_of

# Exporting takes far longer than comparing, so the archives are kept.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lockstep"
CACHE /= f"op_db-{version('torch').split('+')[0]}"


def entry_names():
    index = CACHE / "entries.txt"
    if not index.exists():
        from op_db.export import ENTRIES

        CACHE.mkdir(parents=True, exist_ok=True)
        index.write_text("\n".join(ENTRIES))
    return index.read_text().split()


def exported(name):
    if not (CACHE / name / "samples.json").exists():
        from op_db.export import write_entry

        write_entry(name, CACHE / name)
    return CACHE / name


def show(name, outcomes, most):
    counts = Counter(outcome.verdict for outcome in outcomes)
    print(
        f"{name}: {', '.join(f'{count} {verdict}' for verdict, count in sorted(counts.items())) or 'no samples'}",
        flush=True,
    )
    for verdict in "wrong", "refused":
        for outcome in [each for each in outcomes if each.verdict == verdict][:most]:
            print(f"    {verdict}: {outcome.sample} {outcome.text}\n      {' '.join(outcome.reason.split())[:400]}")


def main():
    parser = argparse.ArgumentParser(prog="scripts/op-db", description=__doc__)
    parser.add_argument(
        "entries", nargs="*", default=[".*"], help="regular expressions, such as 'nn.functional.conv.*'"
    )
    parser.add_argument("--show", type=int, default=2, metavar="N", help="how many failing samples to print for each")
    parser.add_argument("--cached", action="store_true", help="skip the entries that are not exported yet")
    options = parser.parse_args()

    results = {}
    for name in entry_names():
        if options.cached and not (CACHE / name / "samples.json").exists():
            continue
        if any(re.fullmatch(pattern, name) for pattern in options.entries):
            results[name] = outcomes_of(exported(name))
            show(name, results[name], options.show)
    return not results or any(outcome.verdict == "wrong" for outcomes in results.values() for outcome in outcomes)


sys.exit(main())
