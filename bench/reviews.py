"""Made-up reviews with a label, from a seed.

The label is that of the clause after a "but", a "not" turns a clause around, and some labels are wrong. So no list of
words gets them right, and nothing gets all of them.
"""

import csv
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

WRONG_LABELS = 0.06
THINGS = "plot,food,service,battery,room,screen,ending,music,staff,delivery,cast,view".split(",")  # noqa: SIM905
WORDS = {
    "good": "great,lovely,excellent,superb,good,wonderful,pleasant,brilliant,charming,perfect,splendid,delightful",
    "bad": "awful,poor,terrible,dull,bad,dreadful,horrible,boring,miserable,useless,nasty,disappointing",
}
DEGREES = ["", "", "really ", "very ", "quite "]
OPENINGS = ["", "", "", "Honestly, ", "I thought ", "Last week ", "For the price, "]


def clause(source: random.Random, label: str) -> str:
    negated = source.random() < 0.2
    words = WORDS[other(label) if negated else label].split(",")
    word = source.choices(words, [1 / (rank + 2) for rank in range(len(words))])[0]
    return f"the {source.choice(THINGS)} was {'not ' if negated else source.choice(DEGREES)}{word}"


def other(label: str) -> str:
    return "bad" if label == "good" else "good"


def make_reviews(count: int, seed: int) -> list[tuple[str, str]]:
    source = random.Random(seed)
    reviews = []
    for _ in range(count):
        label = source.choice(["good", "bad"])
        aside = f"{clause(source, other(label))}, but " if source.random() < 0.25 else ""
        text = source.choice(OPENINGS) + aside + clause(source, label) + source.choice(".!")
        reviews.append((text[0].upper() + text[1:], other(label) if source.random() < WRONG_LABELS else label))
    return reviews


def write_csv(path: Path, rows: Iterable[Sequence[object]], header: Sequence[str] = ("review", "verdict")) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path
