"""Fine-tunes an encoder by lockstep's init, train and predict, and by the same recipe in transformers.

    python -m bench.text_classifier

It fails if their accuracies on new texts are more than a point apart, or if transformers' pipeline does not predict
from the export as lockstep does.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.job import EXECUTABLE
from bench.reviews import make_reviews, write_csv

Reviews = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Comparison:
    model: str = "distilbert/distilbert-base-uncased"
    rows: int = 640
    new_rows: int = 500
    seed: int = 0
    threads: int = 1
    overrides: Sequence[str] = ()
    executable: str = EXECUTABLE


def run_lockstep(comparison: Comparison, folder: Path) -> tuple[dict[str, Any], list[str]]:
    """Returns the run's config, and its class for each new text."""

    def lockstep(*arguments: str) -> None:
        subprocess.run([comparison.executable, *arguments], cwd=folder, check=True, stdout=sys.stderr)

    lockstep("init", "train.csv", "--from", comparison.model, "--out", "reviews.json")
    # Both train on all rows.
    settings = ["data.holdout=0", f"seed={comparison.seed}", f"train.threads={comparison.threads}"]
    lockstep("train", "reviews.json", *(f"--set={setting}" for setting in [*settings, *comparison.overrides]))
    lockstep("predict", "runs/reviews", "new.csv", "--out", "predictions.csv")
    lockstep("export", "runs/reviews", "export")
    with (folder / "predictions.csv").open(newline="") as file:
        predictions = [row["prediction"] for row in csv.DictReader(file)]
    return json.loads((folder / "runs/reviews/config.json").read_text()), predictions


def run_transformers(comparison: Comparison, config: dict[str, Any], reviews: Reviews, new: Reviews) -> list[str]:
    """Trains as `Trainer` does, with the settings of lockstep's config."""
    torch.manual_seed(comparison.seed)
    classes = sorted({label for _, label in reviews})
    tokenizer = transformers.AutoTokenizer.from_pretrained(comparison.model)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(comparison.model, num_labels=len(classes))

    def scores(rows: Reviews) -> torch.Tensor:
        texts, context = [text for text, _ in rows], config["data"]["train"]["context"]
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=context, return_tensors="pt")
        return torch.as_tensor(model(**inputs).logits)

    train, recipe = config["train"], config["optimizer"]
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": recipe["weight_decay"]},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=recipe["lr"], fused=True)
    steps = train["epochs"] * math.ceil(len(reviews) / train["global_batch"])
    warmup = config["schedule"]["warmup_steps"]
    # lockstep counts steps from 1, so its first has a rate above 0.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda done: min((done + 1) / max(warmup, 1), (steps - done - 1) / (steps - warmup))
    )
    model.train()
    for _ in range(train["epochs"]):
        order = torch.randperm(len(reviews)) if config["data"]["shuffle"] else torch.arange(len(reviews))
        for batch in torch.split(order, train["global_batch"]):
            rows = [reviews[index] for index in batch.tolist()]
            labels = torch.tensor([classes.index(label) for _, label in rows])
            torch.autograd.backward(torch.nn.functional.cross_entropy(scores(rows), labels))
            torch.nn.utils.clip_grad_norm_(model.parameters(), train["clip_grad_norm"])
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    model.eval()
    with torch.no_grad():
        best = torch.cat([scores(new[start : start + 64]).argmax(1) for start in range(0, len(new), 64)])
    return [classes[index] for index in best.tolist()]


def compare(comparison: Comparison, folder: Path) -> dict[str, float]:
    torch.set_num_threads(comparison.threads)
    reviews = make_reviews(comparison.rows, comparison.seed)
    seen = {text for text, _ in reviews}
    new = [row for row in make_reviews(3 * comparison.new_rows, comparison.seed + 1) if row[0] not in seen]
    new = new[: comparison.new_rows]
    write_csv(folder / "train.csv", reviews)
    write_csv(folder / "new.csv", [row[:1] for row in new], ["review"])

    start = time.perf_counter()
    config, ours = run_lockstep(comparison, folder)
    middle = time.perf_counter()
    theirs = run_transformers(comparison, config, reviews, new)
    end = time.perf_counter()

    def agreement(some: Sequence[str], others: Sequence[str]) -> float:
        return sum(a == b for a, b in zip(some, others, strict=True)) / len(some)

    pipeline = transformers.pipeline("text-classification", str(folder / "export"), device="cpu")
    piped = [answer["label"] for answer in pipeline([text for text, _ in new[:50]], batch_size=50)]
    truth = [label for _, label in new]
    return {
        "lockstep": agreement(ours, truth),
        "transformers": agreement(theirs, truth),
        "pipeline_agrees": agreement(piped, ours[:50]),
        "lockstep_seconds": middle - start,
        "transformers_seconds": end - middle,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=Comparison.model, help="a hub name, or a folder's absolute path")
    for name in "rows", "new_rows", "seed", "threads":
        parser.add_argument("--" + name.replace("_", "-"), type=int, default=getattr(Comparison, name))
    with tempfile.TemporaryDirectory() as folder:
        result = compare(Comparison(**vars(parser.parse_args())), Path(folder))
    print(json.dumps(result, indent=2))
    is_close = round(abs(result["lockstep"] - result["transformers"]), 6) <= 0.01
    return 0 if is_close and result["pipeline_agrees"] == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
