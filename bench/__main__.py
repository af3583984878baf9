"""Times lockstep beside PyTorch DDP, and prints Markdown tables. docs/performance.md gives the method."""

import argparse
import sys
from collections.abc import Callable, Sequence

from lockstep.gpu_check.benchmark.workloads import WORKLOADS as LARGE

from bench import workloads
from bench.audit import measure_audits
from bench.chats import compare_with_peft
from bench.costs import measure_costs
from bench.images import compare_image_loaders
from bench.imported import compare_with_presets
from bench.job import JobError
from bench.large import time_large_models
from bench.links import measure_links
from bench.loading import measure_loading
from bench.race import Race
from bench.scaling import measure_scaling
from bench.speed import compare_with_pytorch
from bench.workloads import WORKLOADS

# The other files in configs/bench/ are there to show that nothing is tuned to these four.
STANDARD = ("mlp", "cnn", "gpt", "resnet18")
# A fixed cost shows most where a step is short.
SHORT = ("mlp", "cnn")


def races(args: argparse.Namespace, default: Sequence[str], turns: int) -> dict[str, Race]:
    result = {}
    for name in args.workload or default:
        config = workloads.load(name) | {"precision": args.precision}
        turn_steps = workloads.steps_in_a_turn(config, args.device)
        if args.smoke:
            turns, turn_steps = 2, -(-turn_steps // 5)
        result[name] = Race(config, args.device, args.ranks, turns, turn_steps, from_files=args.device == "cuda")
    return result


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "pytorch": lambda args: compare_with_pytorch(races(args, list(WORKLOADS), turns=10)),
    # Long enough for the guards' probes and a comparison of the replicas.
    "costs": lambda args: measure_costs(races(args, SHORT, turns=20), args.repeats),
    "audit": lambda args: measure_audits(races(args, STANDARD, turns=20)),
    "imported": lambda args: compare_with_presets(races(args, ("gpt", "resnet18"), turns=20)),
    "lora": lambda args: compare_with_peft(args.device, args.ranks, args.precision, turns=2 if args.smoke else 12),
    "scaling": lambda args: measure_scaling(args.workload or STANDARD),
    "links": lambda args: measure_links(args.workload or STANDARD),
    "images": lambda args: compare_image_loaders(turns=2 if args.smoke else 7, batches=2 if args.smoke else 8),
    "loading": lambda args: measure_loading(args.repeats, args.smoke),
    "large": lambda args: time_large_models(args.large or list(LARGE), args.device, tiny=args.smoke),
}


def default_parts(args: argparse.Namespace) -> list[str]:
    """The large models run on one rank in bf16, so asking for anything else means the small ones."""
    small = [part for part in PARTS if part != "large"] if args.device == "cpu" else ["pytorch", "costs"]
    if args.large or args.workload:
        return (["large"] if args.large else []) + (small if args.workload else [])
    return ["large"] if args.device == "cuda" and args.ranks == 1 and args.precision == "bf16" else small


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--workload", choices=[*WORKLOADS, *LARGE], action="append", help="default: all")
    parser.add_argument("--only", choices=PARTS, action="append", help="default: all that suit the device")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], help="default: fp32, or bf16 with --device cuda")
    parser.add_argument("--ranks", type=int, help="default: 2, or 1 with --device cuda")
    parser.add_argument("--repeats", type=int, default=5, help="runs from which the costs are taken (default: 5)")
    parser.add_argument("--smoke", action="store_true", help="take a few steps only; the figures mean nothing")
    args = parser.parse_args(arguments)
    asks_for_other = args.ranks not in (None, 1) or args.precision == ("fp32" if args.device == "cuda" else "bf16")
    args.precision = args.precision or ("bf16" if args.device == "cuda" else "fp32")
    if args.ranks is None:
        args.ranks = 1 if args.device == "cuda" else 2
    if min(args.ranks, args.repeats) < 1:
        parser.error("--ranks and --repeats must be at least 1")
    args.large = [name for name in args.workload or [] if name in LARGE]
    args.workload = [name for name in args.workload or [] if name not in LARGE]
    args.only = args.only or default_parts(args)
    if args.large and "large" not in args.only:
        parser.error(f"{args.large[0]} is timed by the part large alone")
    if "large" in args.only and asks_for_other:
        parser.error("the large models run on one rank, in bf16 on a GPU and in fp32 on the CPU")
    return args


def main() -> None:
    args = parse()
    try:
        for part in args.only:
            PARTS[part](args)
    except JobError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
