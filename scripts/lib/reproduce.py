"""Trains recipes from configs/ into runs/reproduce/, and says whether each has met its target."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
EXECUTABLE = os.environ.get("LOCKSTEP_BIN", ROOT / "build/lockstep")

Events = list[dict[str, Any]]
Outcome = tuple[str, bool]


def evaluations(events: Events) -> Events:
    return [event for event in events if event["event"] == "eval"]


def reaches(metric: str, target: float) -> Callable[[Events], Outcome]:
    def judge(events: Events) -> Outcome:
        value = evaluations(events)[-1][metric]
        return (
            f"held-out {metric} {value:.3f}, target {target}",
            value <= target if metric == "loss" else value >= target,
        )

    return judge


def loss_falls(events: Events) -> Outcome:
    first, last = evaluations(events)[0], evaluations(events)[-1]
    text = f"held-out loss {first['loss']:.3f} at step {first['step']}, {last['loss']:.3f} at step {last['step']}"
    return text, last["loss"] < first["loss"]


def names_the_tower(events: Events) -> Outcome:
    stalls = [event["message"] for event in events if event.get("guard") == "stall"]
    return (" ".join(stalls[-1].split()), "tower.1" in stalls[-1]) if stalls else ("no stall was reported", False)


def train_on(data: Path) -> list[str]:
    return [f"data.train.path={data}"]


def idx_files_in(folder: Path) -> list[str]:
    return [
        f"data.{part}.{key}={folder}/{prefix}-{name}-ubyte.gz"
        for part, prefix in (("train", "train"), ("eval", "t10k"))
        for key, name in (("inputs", "images-idx3"), ("labels", "labels-idx1"))
    ]


@dataclass(frozen=True)
class Recipe:
    data: str  # Absolute or under data/, unless the command line names it.
    judge: Callable[[Events], Outcome]
    pretrained: tuple[str, str] | None = None  # Its name on the hub, and its folder under models/.
    exit_code: int = 0
    settings: Callable[[Path], list[str]] = train_on


RECIPES = {
    "fashion_cnn": Recipe("/usr/share/datasets/fashion-mnist", reaches("accuracy", 0.91), settings=idx_files_in),
    "nanogpt_cpu": Recipe("tinyshakespeare.txt", reaches("loss", 1.95)),
    "nanogpt_muon": Recipe("tinyshakespeare.txt", reaches("loss", 1.88)),
    "cora": Recipe("cora.cites", reaches("mrr", 0.65)),
    "cora_tower": Recipe("cora.cites", names_the_tower, exit_code=3),
    "distilgpt2_finetune": Recipe("tinyshakespeare.txt", loss_falls, ("distilbert/distilgpt2", "distilgpt2")),
    "resnet18_finetune": Recipe("images", reaches("accuracy", 0.8), ("timm/resnet18.a1_in1k", "resnet18")),
}


def run(name: str, data: Path, ranks: int, settings: Sequence[str]) -> Outcome:
    recipe, folder = RECIPES[name], ROOT / "runs/reproduce" / name
    if recipe.pretrained:
        hub_name, weights = recipe.pretrained[0], ROOT / "models" / recipe.pretrained[1]
        fetch = [ROOT / "scripts/fetch-model", hub_name, weights]
        if not (weights / "model.safetensors").exists() and subprocess.call(list(map(str, fetch))) != 0:
            return f"{hub_name} could not be fetched", False

    train = ["train", ROOT / f"configs/{name}.json", "--run-dir", folder, "--fresh"]
    train += [word for setting in (*recipe.settings(data), *settings) for word in ("--set", setting)]
    # One rank needs no MPI.
    several = [ROOT / "scripts/lockstep-run", "--host=localhost", "--nproc-per-node", ranks]
    launcher = several if ranks > 1 else [EXECUTABLE]
    start = time.monotonic()
    exit_code = subprocess.call(list(map(str, [*launcher, *train])))
    if exit_code != recipe.exit_code:
        return f"exit code {exit_code}, not {recipe.exit_code}", False
    text, met = recipe.judge([json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()])
    return f"{text} ({time.monotonic() - start:.0f} s)", met


def main(arguments: Sequence[str]) -> int:
    defaults = "\n".join(f"  {name:22}{Path('data', recipe.data)}" for name, recipe in RECIPES.items())
    parser = argparse.ArgumentParser(
        prog="scripts/reproduce",
        description=__doc__,
        epilog=f"recipes, and where their data is looked for:\n{defaults}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("recipes", nargs="*", metavar="RECIPE[=DATA]", help="by default, all whose data is there")
    parser.add_argument("--data", type=Path, default=ROOT / "data", metavar="DIR", help="in place of data/")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], help="default: the recipe's")
    parser.add_argument("--ranks", type=int, help="default: 2, or 1 with --device cuda")
    options = parser.parse_args(arguments)
    ranks = options.ranks or (1 if options.device == "cuda" else 2)
    settings = [f"device={options.device}", *([f"precision={options.precision}"] if options.precision else [])]

    chosen: dict[str, Path] = {}
    for word in options.recipes or RECIPES:
        name, _, given = word.partition("=")
        if name not in RECIPES:
            parser.error(f"there is no recipe {name}. Choose from {', '.join(RECIPES)}.")
        data = (Path(given) if given else options.data / RECIPES[name].data).resolve()
        if data.exists():
            chosen[name] = data
        elif options.recipes:
            parser.error(f"{name} needs {data}. Put it there, or write {name}=PATH.")
        else:
            print(f"skipped  {name}: there is no {data}", flush=True)
    if not chosen:
        parser.error("no recipe has its data. docs/models.md says what each needs.")

    outcomes = {name: run(name, data, ranks, settings) for name, data in chosen.items()}
    for name, (text, met) in outcomes.items():
        print(f"{'met' if met else 'MISSED':9}{name}: {text}")
    return 0 if all(met for _, met in outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
