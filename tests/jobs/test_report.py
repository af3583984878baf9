"""report.html: that every ending leaves one, what it holds, and that a browser shows it."""

import html
import json
import math
import re
import shutil
import subprocess

import pytest
from downloads import not_downloaded

SCORED = {"data.holdout": 0.25, "train.steps": 60, "train.eval_every": 20, "checkpoint.every": 20}
MARKUP = "<img src=x onerror=alert(1)>'\"&"


def page_of(run):
    return (run.dir / "report.html").read_text()


def text_of(page):
    """What a reader sees, in order."""
    body = page.partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def curves_of(page, label):
    """Each as {step: value}."""
    found = re.findall(f"""data-label=["']{label}["'] data-values=["']([^"']+)""", page)
    return [{int(step): float(value) for step, value in (pair.split(":") for pair in one.split())} for one in found]


def test_it_has_the_verdict_first_and_then_all_else(lockstep):
    run = lockstep.config(SCORED)
    lockstep.train(run, "--drill", "nan_grad@7", ranks=2)
    page, (guard,), evaluation = page_of(run), run.events("guard"), run.events("eval")[-1]
    assert text_of(page).startswith(f"run lockstep Verdict {run.events('end')[0]['verdict']} done at step 60")
    assert curves_of(page, "training") == [pytest.approx(run.losses(), rel=1e-3)]
    assert "<title>step 7: skip (nonfinite)</title>" in page
    assert " ".join(guard["message"].split()) in text_of(page)
    assert re.search(r"gradient norm .* 0 \S+ 2 \S+ dead units .* 1 \S+% .* rank 0 .* rank 1 ", text_of(page))
    counts = [int(count) for count in re.findall(r"<td class='(?:hit|miss)[^>]* title='(\d+)'", page)]
    assert counts == [count for row in evaluation["confusion"] for count in row if count]
    assert '"global_batch": 16' in text_of(page)
    assert not re.search(r"https?:|\bsrc=|url\(|@import", page)


@pytest.mark.parametrize(
    ("drill", "options", "words"),
    [
        ("preempt@5", {"exit_code": 75}, "preempted at step"),
        ("nan_grad@5", {"exit_code": 3}, "stopped by a guard at step 5"),
        ("hang@5", {"exit_code": 4}, "Verdict failed"),
        ("crash@5:1", {"exit_code": 4, "ranks": 2, "launcher": True}, "Verdict failed .* rank 1"),
        ("crash@5:0", {"exit_code": 4, "ranks": 2, "launcher": True}, "Verdict failed .* rank 0"),
    ],
)
def test_a_run_that_ends_early_leaves_one_too(lockstep, drill, options, words):
    timeout = {"distributed.timeout_s": 3} if drill.startswith("hang") else {}
    run = lockstep.config({"guards.nonfinite.action": "stop"} | timeout)
    lockstep.train(run, "--drill", drill, **options)
    assert re.search(words, text_of(page_of(run)))
    assert curves_of(page_of(run), "training")
    assert len(run.events("end")) == 1
    lockstep.run("report", run.dir)
    assert re.search(words, text_of(page_of(run)))


def test_a_million_steps_stay_small_and_keep_their_spike_but_not_what_was_voided(lockstep):
    run = lockstep.config()
    lockstep.train(run)
    start = run.events("start")[0]
    losses = {step: 1 + math.sin(step) / 2 for step in range(10, 1_000_001, 10)} | {654_320: 900.0, 999_990: 5000.0}
    lines = [start, *({"event": "step", "step": step, "loss": loss} for step, loss in losses.items())]
    lines.append(start | {"step": 999_000})
    (run.dir / "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)) + '\n{"event": "ste')
    assert lockstep.run("report", run.checkpoint()).stdout == f"{run.dir}/report.html\n"
    assert len(page_of(run)) < 100_000
    (curve,) = curves_of(page_of(run), "training")
    assert (max(curve), max(curve.values()), curve[654_320]) == (999_000, 900, 900)
    assert "still running, or it was killed" in text_of(page_of(run))


def test_several_runs_are_overlaid_with_what_differs(lockstep):
    runs = {name: lockstep.config({"optimizer.lr": lr}, name=name) for name, lr in [("slow", 0.001), ("fast", 0.1)]}
    for run in runs.values():
        lockstep.train(run)
    assert lockstep.run("report", "slow", "fast/").stdout == "report.html\n"
    lockstep.run("report", "slow", "fast", "--out", "both.html")
    page = (lockstep.folder / "both.html").read_text()
    assert page == (lockstep.folder / "report.html").read_text()
    for name, run in runs.items():
        assert curves_of(page, name)[0] == pytest.approx(run.losses(), rel=1e-3)
    assert "key slow fast optimizer.lr 0.001 0.1 slow" in text_of(page)


@pytest.mark.parametrize(("folder", "words"), [("absent", "is not a folder"), (".", "has no metrics.jsonl")])
def test_a_folder_without_a_run_is_refused(lockstep, folder, words):
    assert words in lockstep.run("report", folder, exit_code=2).errors[0]


def test_many_classes_are_in_the_report_and_not_in_the_metrics(lockstep):
    changes = {"data.train.classes": 40, "data.train.samples": 400, "data.holdout": 0.25}
    run = lockstep.config(changes | {"model.layers": [{"type": "linear", "out_features": 40}]})
    lockstep.train(run)
    assert "classes" not in run.events("eval")[0]
    assert "classes with the lowest recall" in text_of(page_of(run))
    assert len(json.loads(lockstep.run("eval", run.dir).stdout)["classes"]) == 40


def test_a_browser_shows_the_curves_and_users_text_without_an_error(lockstep):
    if not shutil.which("chromium"):
        not_downloaded("Chromium")
    rows = [f"{index % 7},{index % 2},{'plain' if index % 2 else '<b>bold</b>'}" for index in range(80)]
    (lockstep.folder / "table.csv").write_text("\n".join(["a,b,label", *rows]))
    source = {"format": "csv", "path": "table.csv", "label": "label"}
    model = [{"type": "linear", "out_features": 2}]
    run = lockstep.config(SCORED | {"data.train": source, "model.layers": model}, name=MARKUP)
    lockstep.train(run, "--drill", "nan_grad@7")

    # The probe points at the chart, and measures what the browser has laid out.
    probe = """<script>
      const plot = document.querySelector(".plot");
      plot.dispatchEvent(new PointerEvent("pointermove", {clientX: plot.getBoundingClientRect().right}));
      const widths = [...document.querySelectorAll("polyline.curve")].map(line => line.getBoundingClientRect().width);
      const found = {widths, readout: plot.querySelector(".readout").textContent, title: document.title,
                     injected: document.querySelectorAll("img, td b, th b").length};
      console.log("FOUND", JSON.stringify(found), "END");
    </script>"""
    (lockstep.folder / "page.html").write_text(page_of(run) + probe)
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--enable-logging=stderr",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={lockstep.folder / 'profile'}"]
    command = ["chromium", *flags, "--window-size=1200,900", "--dump-dom", (lockstep.folder / "page.html").as_uri()]
    log = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stderr

    (message,) = [line for line in log.splitlines() if ":CONSOLE" in line]
    found = json.loads(re.search(r"FOUND (.*) END", message)[1])
    assert len(found["widths"]) >= 6
    assert min(found["widths"]) > 100
    assert "step 60" in found["readout"]
    assert (found["title"], found["injected"]) == (f"{MARKUP} · lockstep", 0)
    assert "<b>bold</b>" in text_of(page_of(run))
