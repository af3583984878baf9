"""The manual's page of ops says what a whole comparison found, and a quick one is held to that."""

import re
from collections import Counter, defaultdict
from importlib.metadata import version
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/ops.md"
HEADING = "### Results\n"
NOT_RUN = "cannot be exported with static shapes: "


def short(entry):
    return entry.removeprefix("nn.functional.")


def names_in(text):
    return set(re.findall(r"`([\w.]+)`", text))


def quoted(names):
    return " ".join(f"`{name}`" for name in sorted(names))


def table_rows(text):
    return re.findall(r"^\|.*", text, re.MULTILINE)


def entries_said_to_pass(entries):
    not_run = names_in(PAGE.read_text().split(NOT_RUN)[1])
    return [entry for entry in entries if entry not in not_run]


def is_refusal_listed(entry):
    rows = table_rows(PAGE.read_text().split(HEADING)[1])
    return any(row.startswith("| refused") and short(entry) in names_in(row) for row in rows)


def reason_for(outcome):
    if outcome.verdict == "left out":
        return outcome.reason
    if not outcome.sample.startswith("float"):
        return "refused by name: a form on integers or bools"
    return "refused by name: a form on floats"


def write_report(results):
    introduction = PAGE.read_text().split(HEADING)[0]
    listed = names_in("".join(table_rows(introduction)))
    passed, left_out, reached, not_run = Counter(), defaultdict(Counter), set(), set()
    for entry, outcomes in results.items():
        if not any(outcome.verdict == "passed" or outcome.reason == "it is random" for outcome in outcomes):
            not_run.add(entry)
            continue
        for outcome in outcomes:
            if outcome.verdict == "passed":
                passed[entry] += 1
                reached |= {*outcome.ops, *(op.removesuffix("_") for op in outcome.ops)}
            else:
                left_out[reason_for(outcome)][short(entry)] += 1

    rows = "".join(f"| {reason} | {count.total()} | {quoted(count)} |\n" for reason, count in sorted(left_out.items()))
    PAGE.write_text(
        f"{introduction}{HEADING}\n"
        f"With PyTorch {version('torch')}, **{passed.total():,} samples of {len(passed)} entries pass**, and none is "
        f"wrong. These samples were left out:\n\n| why | samples | entries |\n|---|---|---|\n{rows}\n"
        f"No passing sample reaches these listed ops: {quoted(listed - reached)}\n\n"
        f"The other {len(not_run)} entries use an op that is not listed, give no dense, real tensor, or "
        f"{NOT_RUN}{quoted(not_run)}\n"
    )
