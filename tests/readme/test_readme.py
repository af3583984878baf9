"""Follows the README as a new user would. It trains for a minute, so scripts/test leaves it to .ci/run."""

import csv
import random
import re

from downloads import need_fashion_mnist
from harness import BUILD, ROOT, Run

SPECIES = {"Wren": (13, 9), "Robin": (21, 18), "Blackbird": (36, 100)}


def write_birds(path, count, columns):
    dice = random.Random(count)
    names = [dice.choice(list(SPECIES)) for _ in range(count)]
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        for name in names:
            span, mass = (round(dice.gauss(mean, mean / 30), 1) for mean in SPECIES[name])
            table.writerow({"species": name, "span_cm": span, "mass_g": mass, "site": dice.choice(["wood", "park"])})
    return names


def test_the_commands_work(lockstep):
    for name in "scripts", "configs":
        (lockstep.folder / name).symlink_to(ROOT / name)
    (lockstep.folder / "build").symlink_to(BUILD)
    write_birds(lockstep.folder / "birds.csv", 300, ["species", "span_cm", "mass_g", "site"])
    expected = write_birds(lockstep.folder / "new-birds.csv", 20, ["site", "mass_g", "span_cm"])

    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    lockstep.run("-euxc", commands, executable="bash", timeout=1200)

    (quickstart,) = lockstep.folder.glob("runs/*_cnn")
    assert Run(None, quickstart).events("eval")[-1]["accuracy"] > 0.9
    with (lockstep.folder / "answers.csv").open() as file:
        assert [row["prediction"] for row in csv.DictReader(file)] == expected
    birds = Run(None, lockstep.folder / "runs/birds")
    assert [event["step"] for event in birds.events("guard") if event["action"] == "skip"] == [20]
    assert (birds.dir / "report.html").exists()
    assert (lockstep.folder / "exported/model.safetensors").exists()
    # Without it, the quickstart has trained on synthetic data.
    need_fashion_mnist()
