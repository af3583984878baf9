"""LoRA on a pretrained chat model, beside transformers with PEFT."""

import json
import random
import tempfile
from pathlib import Path

from bench import tables
from bench.race import Entrant, Race
from bench.speed import describe_setting

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GLOBAL_BATCH = 8
WORDS = "the order was sent on Monday and will come to your door this week if you tell us where it should go"


def conversation(rng: random.Random) -> dict[str, list[dict[str, str]]]:
    """One or two exchanges. As in real chats, a few answers are far longer than most. The mean is about 140 tokens."""

    def turn(role: str, usual_words: int) -> dict[str, str]:
        count = min(round(usual_words * rng.lognormvariate(0, 0.7)), 6 * usual_words)
        return {"role": role, "content": " ".join(rng.choices(WORDS.split(), k=count + 1))}

    exchanges = rng.choice([1, 1, 2])
    return {"messages": [one for _ in range(exchanges) for one in (turn("user", 16), turn("assistant", 48))]}


def compare_with_peft(device: str, ranks: int, precision: str, turns: int, model: str = MODEL) -> None:
    if not Path(model).is_dir():
        # Only here, since the other parts run without it.
        from huggingface_hub import snapshot_download

        snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.jinja", "model.safetensors"])
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        path, rng = Path(folder, "talks.jsonl"), random.Random(1)
        path.write_text("".join(json.dumps(conversation(rng)) + "\n" for _ in range(32 * GLOBAL_BATCH)))
        config = {
            "precision": precision,
            "data": {"train": {"format": "chat", "path": str(path), "context": 1024}, "shuffle": False},
            "model": {"init_from": model, "lora": {"r": 16, "alpha": 32, "target_modules": "all-linear"}},
            "optimizer": {"type": "adamw", "lr": 2e-4},
            "train": {"global_batch": GLOBAL_BATCH, "threads": 1},
        }
        race = Race(config, device, ranks, turns, turn_steps=1)
        entrants = [Entrant("lockstep"), Entrant("PEFT", "eager")]
        results = race.run(entrants)
    speed = {"workload": "lora"} | tables.speed_row([entrant.name for entrant in entrants], results)
    print(describe_setting(race, with_pytorch=True))
    print("\nTime per step: median (quartiles). Peak resident host memory per rank.\n")
    print(tables.markdown([speed | tables.memory_row(results)]))
