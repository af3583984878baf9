"""What the guards, logging and reproducible mode add to a step."""

import sys

from bench import tables
from bench.race import Entrant, Race

LOCKSTEP = Entrant("lockstep")
UNGUARDED = Entrant(
    "unguarded",
    changes={
        "guards": {guard: {"action": "off"} for guard in ("nonfinite", "spike", "stall")},
        "distributed": {"check_replicas_every": 0, "audit_every": 0},
    },
)
# At its default rate, logging costs less than a run's noise. So it is timed at every step, and scaled down.
DEFAULT_LOG_EVERY = 10
LOGGED = Entrant("logged", changes={"train": {"log_every": 1}})
# Has the launcher draw the progress bar, though its output is a file.
WATCHED = Entrant("watched", environment={"LOCKSTEP_STDOUT": "live"})


def measure_costs(races: dict[str, Race], repeats: int) -> None:
    rows = []
    for workload, race in races.items():
        print(f"Timing the guards, logging and reproducible mode on {workload}", file=sys.stderr)
        # Left to itself, a rank also takes its whole share as one micro-batch.
        share = -(-race.config["train"]["global_batch"] // race.ranks)
        reproducible = Entrant("reproducible", changes={"train": {"reproducible": True, "micro_batch": share}})
        results = [race.run([UNGUARDED, LOCKSTEP, LOGGED, WATCHED, reproducible]) for _ in range(repeats)]
        # The baseline itself logs once in a turn.
        default_share = 1 / DEFAULT_LOG_EVERY / (1 - 1 / max(race.turn_steps, 2))
        rows.append(
            {
                "workload": workload,
                "guards": tables.cost(results, LOCKSTEP.name, baseline=UNGUARDED.name),
                "logging": tables.cost(results, LOGGED.name, baseline=LOCKSTEP.name, scale=default_share),
                "progress bar": tables.cost(results, WATCHED.name, baseline=LOCKSTEP.name),
                "reproducible mode": tables.cost(results, reproducible.name, baseline=LOCKSTEP.name),
            }
        )
    print(f"\nTime added to a step (range over {repeats} runs).\n\n{tables.markdown(rows)}")
