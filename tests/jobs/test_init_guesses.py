"""init tells a header from a row, a table from edges or text, and a category from a gap. Its config trains."""

import json
import random
import re

import pytest
from flowers import read_csv

JOBS = ["baker", "clerk", "nurse"]
WORDS = ["the", "red", "fox", "saw", "one", "old", "dog", "and", "ran", "far", "off", "home"]


def lines(row, count=60):
    """`row` makes a line from its number and a source of random numbers."""
    source = random.Random(0)
    return "".join(row(i, source) + "\n" for i in range(count))


def sentence(source):
    return " ".join(source.choices(WORDS, k=7))


def init(lockstep, name, content, *args, steps=("--set", "train.steps=1")):
    """Returns what init said and the config's `data.train`, which has trained."""
    (lockstep.folder / name).write_text(content)
    said = lockstep.run("init", name, "--out", "net.json", *args).stdout
    lockstep.run("train", "net.json", "--set", "device=cpu", "--set", "train.threads=1", *steps)
    return said, json.loads(re.sub(r"// .*", "", (lockstep.folder / "net.json").read_text()))["data"]["train"]


def refusal(lockstep, name, content, *args):
    (lockstep.folder / name).write_text(content)
    error = lockstep.run("init", name, "--out", "net.json", *args, exit_code=2).stderr
    assert not (lockstep.folder / "net.json").exists()
    return error


MIXED = lines(lambda i, r: f"{r.randrange(20, 60)},{r.choice(JOBS)},{r.choice(JOBS)},{r.choice('ab')}")
ALL_WORDS = lines(lambda i, r: f"{r.choice(JOBS)},{r.choice('uv')},{r.choice(['yes', 'no'])}")
FRACTIONS = lines(lambda i, r: ",".join(f"{r.random():.2f}" for _ in range(4)))

HEADERS = {
    "few numbers": ("", MIXED),
    "words alone": ("", ALL_WORDS),
    "a gap in the first row": ("", "?,baker,clerk,a\n" + MIXED.split("\n", 1)[1]),
    "a rare word in the first row": ("", "31,judge,clerk,a\n" + MIXED.split("\n", 1)[1]),
    "dates": ("", lines(lambda i, r: f"2024-01-{i % 28 + 1:02},{r.choice(JOBS)},{r.choice('ab')}")),
    "a gap at the end of the first row": ("", "31,baker,clerk,\n" + MIXED.split("\n", 1)[1]),
    "a curve from 0": ("", lines(lambda i, r: f"{i / 100:g},{0.5 + i / 1000:g}")),
    "uneven wavelengths": ("400,450,550,700\n", FRACTIONS),
    "pandas' two numbers": ("0,1\n", lines(lambda i, r: f"{r.random():.2f},{i % 2}")),
    "names": ("age,job,was,kind\n", MIXED),
    "names over words": ("job,shift,stays\n", ALL_WORDS),
    "a name that is also a value": ("baker,shift,stays\n", ALL_WORDS),
    "years": ("2021,2022,2023,2024\n", FRACTIONS),
    "pandas' numbers": ("0,1,2,3\n", FRACTIONS),
    "numbers and one name": ("450,520,610,yield\n", FRACTIONS),
}


@pytest.mark.parametrize("case", HEADERS)
def test_the_first_line_is_a_row_if_it_is_like_the_others(lockstep, case):
    header, rows = HEADERS[case]
    said, source = init(lockstep, "t.csv", header + rows)
    assert "a table of 60 rows" in said
    assert source.get("header", True) == bool(header)


def test_no_header_overrules_the_guess(lockstep):
    said, source = init(lockstep, "t.csv", "1,2,3,4\n" + FRACTIONS, "--no-header")
    assert "61 rows" in said
    assert source["header"] is False
    edges = "here there\n" + lines(lambda i, r: f"n{i} n{i // 2}")
    assert "61 edges" in init(lockstep, "g.txt", edges, "--no-header", "--force", steps=["--fresh"])[0]


FORMATS = {
    "aligned numbers": ("csv", lines(lambda i, r: "".join(f"{100 * r.random():9.3f}" for _ in range(7)))),
    "two aligned numbers": ("csv", lines(lambda i, r: f"{r.random():.3f}  {r.random():.3f}")),
    "aligned words under names": ("csv", "age job was kind\n" + MIXED.replace(",", "   ")),
    "numpy.savetxt": ("csv", "# a b c d\n" + FRACTIONS.replace(",", " ")),
    "spaces and decimal commas": ("csv", FRACTIONS.replace(",", " ").replace(".", ",")),
    "spaces and a tab": ("csv", lines(lambda i, r: f'{i % 7}  {i % 5} {r.random():.2f}\t"{r.choice(JOBS)} jr"')),
    "tabs and names with spaces": ("csv", "who\tx\ty\n" + lines(lambda i, r: f"no {i % 3}\t{r.random():.2f}\t{i % 2}")),
    "a number and a word": ("csv", lines(lambda i, r: f"{r.random():.2f},{r.choice(JOBS)}")),
    "a count and a class": ("csv", lines(lambda i, r: f"{r.randrange(100)} {i % 2}")),
    "a source and a target": ("csv", "source,x,target\n" + lines(lambda i, r: f"{r.choice(JOBS)},{i % 7},{i % 2}")),
    "two counts and a class": ("csv", lines(lambda i, r: f"{r.randrange(30)} {r.randrange(30)} {i % 2}")),
    "remarks above": ("csv", "# made by hand\n# a b c d\n" + FRACTIONS.replace(",", " ")),
    "heights and weights": ("csv", lines(lambda i, r: f"{150 + i * 7 % 50} {50 + i * 7 % 50 + r.randrange(15)}")),
    "nodes as floats": ("edges", lines(lambda i, r: f"{r.randrange(30):.18e} {r.randrange(30):.18e}")),
    "counts and a class as floats": ("csv", lines(lambda i, r: f"{r.randrange(30)}.0 {r.randrange(30)}.0 {i % 2}.0")),
    "ends in reverse": ("edges", "node_2,node_1\n" + lines(lambda i, r: f"{i // 5},{r.randrange(9000)}")),
    "flights": (
        "csv",
        "origin,dest,distance,delay\n" + lines(lambda i, r: f"a{i % 17},a{i % 13},{300 + i % 9},{i / 7}"),
    ),
    "rated links": (
        "edges",
        "source,target,rating,time\n" + lines(lambda i, r: f"a{i % 17},a{i % 13},{i % 9 + 1},{i}"),
    ),
    "a chain": ("edges", lines(lambda i, r: f"{i} {i + 1}")),
    "numbered ends": ("edges", "id_1,id_2\n" + lines(lambda i, r: f"{i // 5},{r.randrange(9000)}")),
    "Gephi": (
        "edges",
        "Source,Target,Type,Id,Label,timeset,Weight\n"
        + lines(lambda i, r: f"{r.randrange(30)},{r.randrange(30)},Undirected,{i},,,1"),
    ),
    "a sparse graph": ("edges", lines(lambda i, r: f"{r.randrange(900)} {r.randrange(900)}")),
    "a star": ("edges", lines(lambda i, r: f"hub n{i}")),
    "numbered verses": ("text", lines(lambda i, r: f"{i}\t{sentence(r)}.")),
    "numbered nodes": ("edges", lines(lambda i, r: f"{r.randrange(30)} {r.randrange(30)}")),
    "a tree": ("edges", lines(lambda i, r: f"n{i + 1},n{i // 2}")),
    "users and items": ("edges", lines(lambda i, r: f"u{r.randrange(20)}\ti{r.randrange(20)}\t{1 + i % 5}")),
    "lines with a comma": ("text", lines(lambda i, r: f"{sentence(r)}, {sentence(r)}.")),
    "lines with two commas": ("text", lines(lambda i, r: f"{sentence(r)}, {sentence(r)}, {sentence(r)}")),
    "lines with a number": ("text", lines(lambda i, r: f"line {i} says {sentence(r)}")),
    "a refrain": ("text", "Frost and sun; a wondrous day!\n" * 20),
}


@pytest.mark.parametrize("case", FORMATS)
def test_the_format_is_told_from_the_content(lockstep, case):
    expected, content = FORMATS[case]
    said, source = init(lockstep, "data.txt", content)
    assert source["format"] == expected
    assert expected == "text" or re.search(r"60 (rows|edges)", said)


def test_a_category_called_na_is_learnt_though_na_also_marks_gaps(lockstep):
    sales = {"NA": 50, "EU": 10, "APAC": 20}
    regions = [["EU", "APAC"][i % 2] if i % 30 else "NA" for i in range(300)]
    rows = lines(lambda i, r: f"{regions[i]},{'NA' if i == 7 else r.random()},{sales[regions[i]] + r.random()}", 300)
    init(lockstep, "t.csv", "region,x,sales\n" + rows, "--label", "sales", steps=[])
    (lockstep.folder / "new.csv").write_text("region,x\nNA,0.5\n")
    lockstep.run("predict", "runs/net", "new.csv", "--out", "out.csv")
    assert float(read_csv(lockstep.folder / "out.csv")[0]["prediction"]) == pytest.approx(50.5, abs=1)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["EU", "APAC", "NA"], 3),
        (["Europe", "Asia", "NA"], 3),
        (["yes", "no", "NA"], 2),
        (["0", "1", "NA"], 2),
        (["1", "2", "None"], 3),
        (["null", "other", "other"], 2),
        (["1.5", "absent", "late"], 3),
    ],
)
def test_the_model_has_an_output_for_each_class_that_training_finds(lockstep, labels, classes):
    said, _ = init(lockstep, "t.csv", "x,y\n" + lines(lambda i, r: f"{r.random():.2f},{labels[i % 3]}"))
    assert f"one of {classes} classes" in said
    (encoding,) = lockstep.folder.glob("runs/net/checkpoints/step-*/encoding.json")
    assert len(json.loads(encoding.read_text())["class_names"]) == classes


@pytest.mark.parametrize(
    ("labels", "every", "classes"),
    [(["LOW", "HIGH"], 20, 2), (["Europe", "Asia"], 20, 3), (['"cat"', '"dog"'], 3, 2), (['"EU"', '"AS"'], 3, 2)],
)
def test_a_label_na_is_a_gap_unless_it_is_common_or_among_regions_and_quoted_alike(lockstep, labels, every, classes):
    rows = lines(lambda i, r: f"{r.random():.2f},{labels[i % 2] if i % every else 'NA'}")
    assert f"one of {classes} classes" in init(lockstep, "t.csv", "x,y\n" + rows)[0]


def test_the_flag_decimal_settles_ambiguous_numbers(lockstep):
    content = "x;y\n" + lines(lambda i, r: f"1,{r.randrange(100, 999)};{'ab'[i % 2]}")
    assert "--decimal" in refusal(lockstep, "t.csv", content)
    assert "must be" in refusal(lockstep, "t.csv", content, "--decimal", "comma")
    init(lockstep, "t.csv", content, "--decimal", ",")
    (columns,) = lockstep.folder.glob("runs/net/checkpoints/step-*/columns.json")
    assert 1 < json.loads(columns.read_text())["inputs"][0]["mean"] < 2


@pytest.mark.parametrize("notes", [['"def f():\n\treturn 1"'], ['"a\nb\nc\td"'], ['"a\nb"', '"to\nfrom\tme"']])
def test_quoted_lines_with_tabs_in_them_are_one_cell(lockstep, notes):
    rows = lines(lambda i, r: f"{'ab'[i % 2]}\t{notes[i] if i < len(notes) else 'plain'}")
    assert "a table of 60 rows" in init(lockstep, "t.tsv", "label\tnote\n" + rows, "--label", "label")[0]


def test_free_text_is_ignored_though_it_repeats_and_long_names_of_categories_are_not(lockstep):
    def row(i, source):
        note = sentence(source) if i % 4 == 0 else "N/A"
        return f"{sentence(random.Random(i % 120))},{note},head of the unit {i % 8},town{i % 30},{i % 2}"

    _, source = init(lockstep, "t.csv", "review,note,post,town,y\n" + lines(row, 400))
    assert source["ignore"] == ["review", "note"]


@pytest.mark.parametrize(
    ("rows", "gaps", "ignored"),
    [(60, [0], ["id"]), (300, [7, 299], ["id"]), (3000, range(200), ["id"]), (300, range(0, 300, 2), None)],
)
def test_a_row_id_is_ignored_though_a_few_rows_lack_it(lockstep, rows, gaps, ignored):
    content = lines(lambda i, r: f"{'' if i in gaps else i},{r.random():.3f},{r.choice('ab')}", rows)
    _, source = init(lockstep, "t.csv", "id,x,y\n" + content, "--label", "y")
    assert source.get("ignore") == ignored


@pytest.mark.parametrize(
    ("cell", "cause"),
    [(lambda i, r: f"{2015 + i // 12}-{i % 12 + 1:02}", "like 2024-01-31"), (lambda i, r: f"user-{i}", "row id")],
)
def test_a_table_whose_only_input_is_of_no_use_is_refused(lockstep, cell, cause):
    assert cause in refusal(lockstep, "t.csv", "x,y\n" + lines(lambda i, r: f"{cell(i, r)},{i % 2}"), "--label", "y")


def test_what_only_training_would_find_is_refused(lockstep):
    assert "only one node" in refusal(lockstep, "g.csv", "source,target\n" + "a,a\n" * 20)


def test_data_that_cannot_be_split_gets_no_holdout(lockstep):
    assert "not evaluated" in init(lockstep, "g.csv", "source,target\n" + "a,b\n" * 20)[0]


@pytest.mark.parametrize("name", ["d.jsonl", "d.json"])
def test_json_lines_are_trained_on_their_longest_text(lockstep, name):
    content = lines(lambda i, r: json.dumps({"title": "No. 1", "body": sentence(r), "scores": [i] * 200}), 12)
    said, source = init(lockstep, name, content)
    assert source["field"] == "body"
    assert "--field" in said


def test_json_lines_without_a_text_are_refused(lockstep):
    assert "--field" in refusal(lockstep, "d.jsonl", lines(lambda i, r: json.dumps({"x": i, "y": r.choice(JOBS)})))
