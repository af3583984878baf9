"""Models of torchvision and transformers, as torch.export writes them, beside the presets."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import tables
from bench.race import Entrant, Race


def compare_with_presets(races: dict[str, Race]) -> None:
    rows = []
    for workload, race in races.items():
        preset = race.config["model"]
        if "type" not in preset:
            continue
        print(f"Timing {workload} as a preset and imported", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
            config, archive = Path(folder, "config.json"), Path(folder, "net.pt2")
            config.write_text(json.dumps(race.config))
            # In a process of its own, so that this one stays small.
            subprocess.run([sys.executable, "-m", "bench.archives", config, archive], check=True)
            models = {"preset": preset, "imported": {"type": "exported", "path": str(archive)}}
            entrants = [Entrant(name, changes={"model": model}) for name, model in models.items()]
            results = replace(race, config={**race.config, "model": {}}).run(entrants)
        ratios = [a / b for a, b in zip(results["imported"].step_ms, results["preset"].step_ms, strict=True)]
        times = {f"{name}, ms": tables.median_and_quartiles(result.step_ms) for name, result in results.items()}
        rows.append({"workload": workload} | times | {"times as long": tables.median_and_quartiles(ratios)})
    if rows:
        print(f"\nTime per step: median (quartiles).\n\n{tables.markdown(rows)}")
