"""A table's column of text, through init, train, eval, predict and export."""

import csv
import json
import re

import numpy as np
import pytest
from flowers import read_csv

from bench.reviews import make_reviews, write_csv

REVIEWS = make_reviews(60, 0)
TINY_BERT = {"type": "bert", "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY_BERT |= {"intermediate_size": 16}


def configure(lockstep, rows=REVIEWS, keys=None, changes=None, name="run", header=("review", "verdict")):
    path = write_csv(lockstep.folder / f"{name}.csv", rows, header)
    source = {"format": "csv", "path": path, "label": "verdict", "text": "review"} | (keys or {})
    return lockstep.config({"data.train": source, "model": TINY_BERT, "train.steps": 4} | (changes or {}), name=name)


def predict(lockstep, run, file, *args, **options):
    lockstep.run("predict", run.dir, file, "--out", "out.csv", *args, **options)
    rows = read_csv(lockstep.folder / "out.csv")
    (lockstep.folder / "out.csv").unlink()
    return rows


def init(lockstep, file, *args):
    said = lockstep.run("init", file, "--out", "net.json", "--force", *args).stdout
    return said, json.loads(re.sub(r"// .*", "", (lockstep.folder / "net.json").read_text()))


def test_init_writes_a_model_that_learns_texts_from_scratch(lockstep):
    write_csv(lockstep.folder / "t.csv", make_reviews(800, 0))
    new = make_reviews(200, 1)
    write_csv(lockstep.folder / "new.csv", new)
    assert 'texts in the column "review"' in init(lockstep, "t.csv")[0]
    small = ["--set", "model.hidden_size=32", "--set", "model.intermediate_size=32", "--set", "optimizer.lr=0.002"]
    lockstep.run("train", "net.json", "--set", "device=cpu", "--set", "train.threads=1", *small)
    lockstep.run("predict", "runs/net", "new.csv", "--out", "out.csv")

    rows = read_csv(lockstep.folder / "out.csv")
    # Words without their order give about 0.7.
    assert np.mean([row["prediction"] == label for row, (_, label) in zip(rows, new, strict=True)]) > 0.8
    assert ">good<" in (lockstep.folder / "runs/net/report.html").read_text()


def test_the_summary_counts_cut_and_empty_texts_and_names_the_columns_that_are_left_out(lockstep):
    rows = [(1, "fine", "good"), (2, "", "bad"), (3, "a\nlong one", "good"), (4, "NA", "bad"), (5, "Average", "")]
    keys = {"tokenizer": "bytes", "context": 6, "missing": "drop"}
    run = configure(lockstep, rows, keys, header=("id", "review", "verdict"))
    said = lockstep.train(run).stdout
    assert "dropped: 1 row of 5" in said
    assert "cut: 1 text of 4 at the context of 6 tokens, the first in line 4" in said
    assert "empty: 1 text, kept as such, the first in line 3" in said
    assert 'reads only the text: "id"' in said

    assert "does not run in a pipeline" in lockstep.run("export", run.dir, "export").stderr
    again = configure(lockstep, changes={"model": {"init_from": lockstep.folder / "export"}}, name="again")
    assert "(256 ids)" in lockstep.train(again).stdout


def test_predict_gives_each_row_its_own_answer_in_order_however_the_file_is_written(lockstep):
    run = configure(lockstep, changes={"model.initializer_range": 0.3})
    lockstep.train(run)
    texts = ["Très bon, merci", "", 'The "plot"\nwas dull', "a\ttab", *(text for text, _ in REVIEWS[:20]), "Average"]
    write_csv(lockstep.folder / "alone.csv", [[text] for text in texts], ["Review"])
    expected = [float(row["p_good"]) for row in predict(lockstep, run, "alone.csv")]
    assert len(set(expected)) == len(set(texts))

    with (lockstep.folder / "other.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("id", "review"), *reversed(list(enumerate(texts)))])
    keep = ["--keep", "id", "--keep", "review", "--set", "data.train.encoding=cp1252"]
    rows = predict(lockstep, run, "other.csv", *keep, ranks=3)
    assert [(int(row["id"]), row["review"]) for row in rows] == list(reversed(list(enumerate(texts))))
    assert [float(row["p_good"]) for row in reversed(rows)] == pytest.approx(expected, abs=1e-5)


def test_texts_that_the_tokenizer_cannot_spell_get_a_warning(lockstep):
    run = configure(lockstep)
    assert "[UNK]" not in lockstep.train(run).stderr
    write_csv(lockstep.folder / "greek.csv", [["πολύ καλό"]], ["review"])
    assert "50% of the tokens are [UNK]" in lockstep.run("predict", run.dir, "greek.csv", "--out", "out.csv").stderr


@pytest.mark.parametrize("packing", [True, False])
def test_evaluation_data_takes_the_training_datas_keys_and_scores_as_predict_does(lockstep, packing):
    new = make_reviews(25, 1)
    path = write_csv(lockstep.folder / "new.csv", [row[::-1] for row in new], ["verdict", "review"])
    keys = {"context": 9, "packing": packing}
    run = configure(lockstep, keys=keys, changes={"data.eval": {"format": "csv", "path": path}})
    lockstep.train(run, ranks=2)

    rows = predict(lockstep, run, "new.csv")
    loss = -np.mean([np.log(float(row["p_" + label])) for row, (_, label) in zip(rows, new, strict=True)])
    assert run.events("eval")[-1]["loss"] == pytest.approx(loss, abs=1e-4)
    assert json.loads(lockstep.run("eval", run.dir, "--data", path).stdout)["loss"] == pytest.approx(loss, abs=1e-4)


def test_the_holdout_keeps_equal_texts_together_and_out_of_the_vocabulary(lockstep):
    words = [letter * 4 for letter in "abcdefghijklmnopqrstuvwxyz"]
    rows = [(spell(word), "ab"[index % 2]) for spell in (str, str.upper, str.title) for index, word in enumerate(words)]
    run = configure(lockstep, rows, changes={"data.holdout": 0.25})
    lockstep.train(run)
    vocabulary = json.loads((run.checkpoint() / "tokenizer.json").read_text())["model"]["vocab"]
    assert run.events("eval")[-1]["samples"] == 3 * sum(word not in vocabulary for word in words) > 0


def test_a_run_with_dropout_resumes_on_other_ranks_to_the_same_bits(lockstep):
    changes = {"train.reproducible": True, "train.micro_batch": 4, "train.steps": 6, "data.holdout": 0.2}
    whole, halves = (configure(lockstep, changes=changes, name=name) for name in ("whole", "halves"))
    lockstep.train(whole)
    lockstep.train(halves, "--set", "train.steps=3", ranks=2)
    lockstep.train(halves, ranks=3)
    assert halves.losses() == whole.losses()


def test_lora_trains_the_head_and_merges_into_the_export(lockstep):
    base = configure(lockstep, changes={"model.initializer_range": 0.3}, name="base")
    lockstep.train(base)
    lockstep.run("export", base.dir, "base-model")
    run = configure(lockstep, changes={"model": {"init_from": lockstep.folder / "base-model", "lora": {}}})
    lockstep.train(run)
    lockstep.run("export", run.dir, "merged")
    still = {"model": {"init_from": lockstep.folder / "merged"}, "optimizer.lr": 0}
    merged = configure(lockstep, changes=still, name="merged-run")
    lockstep.train(merged)

    before, after, again = (
        [float(row["p_good"]) for row in predict(lockstep, one, "run.csv")] for one in (base, run, merged)
    )
    assert after != pytest.approx(before, abs=1e-2)
    assert again == pytest.approx(after, abs=1e-4)


MISTAKES = {
    "no such column": ({"text": "reviw"}, 'Did you mean "review"'),
    "the label": ({"text": "verdict"}, "both name the column"),
    "no room": ({"context": 2}, "no room for a text"),
    "a context without a text": ({"text": None, "context": 8}, 'Name that with "text"'),
    "two tokenizers": ({"tokenizer": "bytes", "vocab_size": 99}, "vocab_size"),
    "an encoder without a text": ({"text": None}, '"text" column'),
}


@pytest.mark.parametrize(("keys", "message"), MISTAKES.values(), ids=MISTAKES.keys())
def test_a_mistake_is_refused_by_name(lockstep, keys, message):
    assert message in lockstep.train(configure(lockstep, keys=keys), exit_code=2).stderr


TABLES = {
    "the label first": (["topic", "said"], lambda i, text, label: [label, text], [], ("said", "topic")),
    "among others": (
        ["id", "title", "review", "year", "stars"],
        lambda i, text, label: [i, text[:12], text, 2000 + i % 7, 1 + i % 5],
        [],
        ("review", "stars"),
    ),
    "a telling name among others": (
        ["id", "airline_sentiment", "text", "time_zone"],
        lambda i, text, label: [i, label, text, ("Quito", "Oslo")[i % 2]],
        [],
        ("text", "airline_sentiment"),
    ),
    "a date last": (
        ["said", "n", "on"],
        lambda i, text, label: [text, i % 3, f"2024-01-{10 + i % 9}"],
        [],
        ("said", "n"),
    ),
    "a number": (["said", "score"], lambda i, text, label: [text, i / 7], [], ("said", "score")),
    "Chinese": (
        ["label", "x"],
        lambda i, text, label: [i % 2, "".join(chr(0x4E00 + ord(c)) for c in text)],
        [],
        ("x", "label"),
    ),
    "by the flag": (["x", "y", "z"], lambda i, text, label: [text, label, f"w{i}"], ["--text", "z"], ("z", "y")),
    "notes beside measurements": (
        ["a", "b", "c", "notes", "y"],
        lambda i, text, label: [i / 7, i / 9, i / 11, text, label],
        [],
        (None, "y"),
    ),
    "not by the flag": (["a", "text", "y"], lambda i, text, label: [i / 7, text, label], ["--no-text"], (None, "y")),
    "no header": (["good", "It was all very good"], lambda i, text, label: [label, text], [], ("2", "1")),
}


@pytest.mark.parametrize(("header", "row", "flags", "expected"), TABLES.values(), ids=TABLES.keys())
def test_init_finds_the_text_and_the_label(lockstep, header, row, flags, expected):
    write_csv(lockstep.folder / "t.csv", [row(i, *review) for i, review in enumerate(REVIEWS)], header)
    source = init(lockstep, "t.csv", *flags)[1]["data"]["train"]
    assert (source.get("text"), source["label"]) == expected


def test_init_says_that_it_reads_only_one_text_of_a_pair(lockstep):
    rows = [[text, text + " And so on.", label] for text, label in REVIEWS]
    write_csv(lockstep.folder / "t.csv", rows, ["premise", "hypothesis", "label"])
    assert 'The column "premise" holds texts too' in init(lockstep, "t.csv")[0]


def test_an_adapters_export_says_how_to_load_it_over_another_head(lockstep):
    base = configure(lockstep, [(text, f"kind{i % 5}") for i, (text, _) in enumerate(REVIEWS)], name="base")
    lockstep.train(base)
    lockstep.run("export", base.dir, "five")
    rows = [(text, ("no", "yes")[i % 2]) for i, (text, _) in enumerate(REVIEWS)]
    run = configure(lockstep, rows, changes={"model": {"init_from": "five", "lora": {}}})
    lockstep.train(run)
    assert "num_labels=2, ignore_mismatched_sizes=True" in lockstep.run("export", run.dir, "two", "--adapter").stderr
