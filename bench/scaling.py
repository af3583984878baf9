"""How lockstep's own time grows with ranks, threads, depth, batch and the rows of an embedding table."""

import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import tables, workloads
from bench.job import Job
from bench.race import Entrant, Race, Result
from bench.workloads import Config, changed

TURNS = 10
STARTS = 7


def times_as_long(results: Mapping[str, Result], name: str, baseline: str, scale: float = 1) -> str:
    pairs = zip(results[name].step_ms, results[baseline].step_ms, strict=True)
    return tables.median_and_quartiles([scale * own / base for own, base in pairs])


def race_alone(config: Config, entrants: list[Entrant], turn_steps: int) -> dict[str, Result]:
    return Race(config, "cpu", 1, TURNS, turn_steps).run([Entrant("base"), *entrants])


def ranks_and_threads(config: Config) -> dict[str, str]:
    batch = config["train"]["global_batch"]
    share = changed(config, train={"global_batch": batch // 2})
    entrants = [
        Entrant("ranks", changes={"train": {"global_batch": batch}}, ranks=2),
        Entrant("threads", changes={"train": {"threads": 2}}),
        Entrant("shared", has_neighbour=True),
    ]
    results = race_alone(share, entrants, workloads.steps_in_a_turn(config, "cpu"))
    return {
        "two ranks, share of twice one's throughput": times_as_long(results, "base", "ranks"),
        "two unrelated jobs, the same": times_as_long(results, "base", "shared"),
        "two threads, times as fast": times_as_long(results, "base", "threads"),
    }


def depth_and_batch() -> list[dict[str, str]]:
    rows = []
    gpt = changed(workloads.load("gpt"), model={"n_layer": 2}, train={"global_batch": 2})
    results = race_alone(gpt, [Entrant("deep", changes={"model": {"n_layer": 20}})], turn_steps=4)
    rows.append({"change": "`gpt`, 2 blocks to 20", "times as long": times_as_long(results, "deep", "base")})
    for name, batch, turn_steps in ("cnn", 64, 10), ("gpt", 4, 2), ("mlp", 128, 10), ("resnet18", 8, 1):
        config = changed(workloads.load(name), train={"global_batch": batch})
        large = Entrant("large", changes={"train": {"global_batch": 10 * batch}})
        ratio = times_as_long(race_alone(config, [large], turn_steps), "large", "base")
        rows.append({"change": f"`{name}`, batch {batch} to {10 * batch}", "times as long": ratio})
    return rows


def write_graph(path: Path, nodes: int) -> dict[str, object]:
    """Each node has an edge, and both graphs have as many edges."""
    dice = random.Random(1)
    path.write_text("".join(f"{edge % nodes} {dice.randrange(nodes)}\n" for edge in range(10**6)))
    return {"train": {"format": "edges", "path": str(path), "negatives": 5}}


def table_rows(folder: Path) -> dict[str, str]:
    config = {
        "data": write_graph(folder / "small.txt", 10**4),
        "model": {"type": "node_embedding", "dim": 64},
        "loss": {"type": "negative_sampling"},
        "optimizer": {"type": "sgd", "lr": 10},
        "train": {"global_batch": 512, "threads": 1},
        # So few steps teach a million nodes too little for the guard's liking.
        "guards": {"stall": {"action": "warn"}},
    }
    large = Entrant("large", changes={"data": write_graph(folder / "large.txt", 10**6)})
    results = Race(config, "cpu", 2, TURNS, turn_steps=100).run([Entrant("base"), large])
    change = "`node_embedding` with SGD on two ranks, 10,000 nodes to a million"
    return {"change": change, "times as long": times_as_long(results, "large", "base")}


def seconds_to_first_step(folder: Path, attempt: int) -> float:
    run_dir = folder / f"start-{attempt}"
    config = run_dir.with_suffix(".json")
    config.write_text(json.dumps({**changed(workloads.load("cnn"), train={"steps": 1000}), "run_dir": str(run_dir)}))
    start = time.perf_counter()
    command = [
        "scripts/lockstep-run",
        "--host=localhost",
        "--nproc-per-node=2",
        "train",
        str(config),
        "--set",
        "device=cpu",
    ]
    with contextlib.closing(Job([command], os.environ, run_dir)) as job:
        job.warm_up(1)
        return time.perf_counter() - start


def measure_scaling(names: Sequence[str]) -> None:
    print("Timing more ranks and threads", file=sys.stderr)
    rows = [{"workload": name} | ranks_and_threads(workloads.load(name)) for name in names]
    print(f"\nAgainst one rank of one thread, at the same batch per rank.\n\n{tables.markdown(rows)}", flush=True)
    print("Timing larger models and batches", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        rows = [*depth_and_batch(), table_rows(Path(folder))]
        starts = [seconds_to_first_step(Path(folder), attempt) for attempt in range(STARTS)]
    print(f"\nGrowth of a step's time.\n\n{tables.markdown(rows)}")
    print(f"\nFrom launch to the end of `cnn`'s first step, on two ranks: {statistics.median(starts):.2f} s.")
