"""The format `chat`: its layouts, what it says of a file, and a run on it."""

import gzip
import json

import pytest
from chats import CHATML, SPECIAL, chat_run, talk, write_chat_model, write_rows

HELLO = talk("Hi", "Hello")
USER, ASSISTANT = HELLO["messages"]
SHOWN = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n⟦Hello<|im_end|>⟧\n"
SYSTEM = "<|im_start|>system\nBe brief.<|im_end|>\n"
TALKS = [talk(f"What is {n} and one?", f"It is {n + 1}." + "!" * (n % 5)) for n in range(12)]


def shown(lockstep, run, sample=0):
    return lockstep.run("plan", run.config, "--show-sample", sample).stdout.split("\n\n", 1)[1]


def refusal(lockstep, run, command="plan"):
    return lockstep.run(command, run.config, exit_code=2).stderr


def test_every_layout_gives_the_same_conversation(lockstep):
    parts = [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]
    sharegpt = [{"from": "human", "value": "Hi", "weight": None}, {"from": "gpt", "value": "Hello", "weight": 1.0}]
    rows = [
        (HELLO | {"id": 7, "tools": None}, SHOWN),
        (HELLO["messages"], SHOWN),
        ({"prompt": "Hi", "completion": "Hello"}, SHOWN),
        ({"prompt": [USER], "completion": [ASSISTANT]}, SHOWN),
        ({"question": "Hi", "context": "you", "answer": "Hello"}, SHOWN.replace("Hi", "Hi\n\nyou")),
        ({"input": "Hi", "output": "Hello"}, SHOWN),
        ({"instruction": "Hi", "input": "", "output": "Hello", "system": "Be brief."}, SYSTEM + SHOWN),
        ({"instruction": "Hi", "input": "you", "output": "Hello"}, SHOWN.replace("Hi", "Hi\n\nyou")),
        ({"instruction": "Hi", "output": "Hello", "history": [["Hi", "Hello"]]}, SHOWN * 2),
        ({"conversations": [{"from": "system", "value": "Be brief."}, *sharegpt]}, SYSTEM + SHOWN),
        ({"messages": [USER, ASSISTANT | {"content": parts, "tool_calls": None}]}, SHOWN),
        (
            {"messages": [USER, ASSISTANT | {"weight": 0}, USER, ASSISTANT]},
            SHOWN.replace("⟦", "").replace("⟧", "") + SHOWN,
        ),
    ]
    run = chat_run(lockstep, [row for row, _ in rows])
    assert [shown(lockstep, run, sample) for sample in range(len(rows))] == [text for _, text in rows]


LINES = "".join(json.dumps(row) + "\n" for row in (TALKS[0], HELLO))
FILES = {
    "from Windows": (("\ufeff\n" + LINES.replace("\n", "\n \n")).replace("\n", "\r\n").encode(), "line 4"),
    "gzipped": (gzip.compress(LINES.rstrip().encode()), "line 2"),
    "UTF-16": (LINES.encode("utf-16"), "line 2"),
    "a list": (json.dumps([TALKS[0] | {"id": '"],{\\'}, HELLO]).encode(), "line 1 (item 2)"),
    "an indented list": (json.dumps([TALKS[0], HELLO], indent=1).encode(), "line 14 (item 2)"),
    "indented objects": ("\n".join(json.dumps(row, indent=1) for row in (TALKS[0], HELLO)).encode(), "line 13"),
}


@pytest.mark.parametrize("kind", FILES)
def test_files_are_read_as_people_save_them(lockstep, kind):
    content, place = FILES[kind]
    (lockstep.folder / "talks.jsonl").write_bytes(content)
    output = lockstep.run("plan", chat_run(lockstep, None).config, "--show-sample", 1).stdout
    assert f"talks.jsonl, {place}, has 28 tokens, of which 6 are trained on" in output and output.endswith(SHOWN)


CALL = {"type": "function", "function": {"name": "add", "arguments": {}}}
BAD_ROWS = {
    'its role "bot" is unknown': {"messages": [USER, ASSISTANT | {"role": "bot"}]},
    'message 2: it has no "content"': {"messages": [USER, ASSISTANT | {"content": None}]},
    '"content" must be a text': {"messages": [USER, ASSISTANT | {"content": 4}]},
    'its "weight" is 0.5': {"messages": [USER, ASSISTANT | {"weight": 0.5}]},
    "only the assistant's turns can be trained on": {"messages": [USER | {"weight": 1}, ASSISTANT]},
    'a part of type "image"': {"messages": [USER | {"content": [{"type": "image"}]}, ASSISTANT]},
    "no message of the assistant": {"messages": [USER]},
    'it has "tools", which the chat template leaves out': HELLO | {"tools": [CALL]},
    'leaves out its "tool_calls"': {"messages": [USER, ASSISTANT | {"tool_calls": [CALL]}]},
    "a pair of preferences": {"prompt": "Hi", "chosen": "Hello", "rejected": "Go"},
    'its "choices" would be left out': {"question": "Which?", "choices": ["this", "that"], "answer": "A"},
    "marks a bad answer": {"prompt": "Hi", "completion": "Go", "label": False},
    "it has no conversation": {"text": "Hi"},
    "not one whole, valid JSON value": HELLO | {"score": float("nan")},
}


@pytest.mark.parametrize("problem", BAD_ROWS)
def test_a_bad_conversation_is_refused_by_its_line(lockstep, problem):
    error = refusal(lockstep, chat_run(lockstep, [HELLO, HELLO, BAD_ROWS[problem], {}]))
    assert "talks.jsonl, line 3: " in error and problem in error


def test_bad_conversations_can_be_skipped(lockstep):
    rows = [{}, TALKS[0], {"messages": [USER]}, HELLO]
    assert "2 conversations (lines 1 and 3) cannot be used" in refusal(lockstep, chat_run(lockstep, rows))
    run = chat_run(lockstep, rows, {"data.on_corrupt": "skip"})
    job = lockstep.run("plan", run.config, "--show-sample", 1)
    assert "skipped 2 conversations (lines 1 and 3)" in job.stderr
    assert "line 4" in job.stdout and job.stdout.endswith(SHOWN)


def test_cut_conversations_are_counted_and_those_without_targets_are_named(lockstep):
    rows = [HELLO, talk("Hi", "o" * 20), talk("i" * 20, "Hello"), HELLO, talk("i" * 30, "Hello")]
    run = chat_run(lockstep, rows, {"data.train.context": 30, "train.global_batch": 5, "train.steps": 1})
    warning = lockstep.train(run).stderr
    assert '3 conversations were cut at the "context" of 30 (lines 2, 3 and 5)' in warning
    assert "2 lost every target (lines 3 and 5)" in warning and "the longest has 56 tokens" in warning
    # The prompt "Hi" takes 21 tokens.
    assert run.steps()[1]["targets"] == 6 + 9 + 6
    assert "all 5 conversations lost every target" in refusal(
        lockstep, chat_run(lockstep, rows, {"data.train.context": 21})
    )


def test_what_would_keep_a_model_from_stopping_is_refused(lockstep):
    ignores_padding = {"loss": {"type": "cross_entropy", "ignore_index": SPECIAL["<|im_end|>"]}}
    assert "must learn to write that token" in refusal(lockstep, chat_run(lockstep, [HELLO], ignores_padding))
    endless = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    assert "could not learn to stop" in refusal(lockstep, chat_run(lockstep, [HELLO], template=endless))
    ends_once = endless + "{{ 'assistant: ' if add_generation_prompt else eos_token }}"
    run = chat_run(lockstep, [HELLO, talk("a", "b", "c", "d")], template=ends_once)
    assert "line 2: message 2: the tokens to train on cannot be told exactly" in refusal(lockstep, run)


def test_a_base_model_takes_a_template_and_its_export_stops_where_that_ends_a_turn(lockstep):
    base = {"template": None, "end": "<|endoftext|>"}
    assert '"data.train.chat_template"' in refusal(lockstep, chat_run(lockstep, TALKS, **base))
    template = lockstep.folder / "chatml.jinja"
    template.write_text(CHATML)
    run = chat_run(lockstep, TALKS, {"data.train.chat_template": template}, **base)
    assert "at which this model does not stop yet" in lockstep.train(run).stderr
    template.write_text("Now: " + CHATML)
    assert '"data.train.chat_template" is not what' in lockstep.train(run, "--set", "train.steps=3", exit_code=2).stderr
    template.unlink()
    lockstep.run("export", run.dir, "out")
    assert (lockstep.folder / "out/chat_template.jinja").read_text() == CHATML
    assert json.loads((lockstep.folder / "out/generation_config.json").read_text())["eos_token_id"] == [256, 258]


def test_a_run_resumes_exactly_on_another_day(lockstep):
    dated = {"template": "{{ strftime_now('%A %d %b %Y') }}" + CHATML}
    whole, parts = (chat_run(lockstep, TALKS, {"train.steps": 4}, name, **dated) for name in ("whole", "parts"))
    # These zones are 26 hours apart, so they never have the same date.
    lockstep.train(whole, env={"TZ": "WEST+12"})
    lockstep.train(parts, "--set", "train.steps=2", env={"TZ": "WEST+12"})
    lockstep.train(parts, env={"TZ": "EAST-14"})
    assert parts.losses() == whole.losses()
    lockstep.train(parts, "--fresh", env={"TZ": "EAST-14"})
    assert parts.losses()[1] != whole.losses()[1]


def test_ranks_whose_dates_differ_take_that_of_the_first(lockstep):
    dated = {"template": "{{ strftime_now('%A %d %b %Y') }}" + CHATML}
    alone, pair = (chat_run(lockstep, TALKS, name=name, **dated) for name in ("alone", "pair"))
    lockstep.train(alone, env={"TZ": "WEST+12"})
    in_zones = '[ "$OMPI_COMM_WORLD_RANK" = 0 ] && export TZ=WEST+12 || export TZ=EAST-14; exec "$0" "$@"'
    lockstep.run("-c", in_zones, lockstep.executable, "train", pair.config, ranks=2, executable="sh")
    assert pair.losses() == pytest.approx(alone.losses(), rel=1e-5)


def test_an_export_is_prompted_with_the_arguments_that_it_was_trained_with(lockstep):
    picky = CHATML + "{{ raise_exception('Not as in training') if enable_thinking is not false }}"
    run = chat_run(lockstep, TALKS, {"data.train.chat_template_kwargs": {"enable_thinking": False}}, template=picky)
    lockstep.train(run)
    lockstep.run("export", run.dir, "out")
    ours, exported = (lockstep.run("generate", model, "--chat", "Hi", "--max-tokens=4") for model in (run.dir, "out"))
    assert exported.stdout == ours.stdout


def test_a_resume_refuses_other_targets_in_the_same_text(lockstep):
    run = chat_run(lockstep, [{"messages": [USER, ASSISTANT, USER, ASSISTANT]}, *TALKS])
    lockstep.train(run)
    write_rows(
        lockstep.folder / "talks.jsonl", [{"messages": [USER, ASSISTANT | {"weight": 0}, USER, ASSISTANT]}, *TALKS]
    )
    assert "data.train" in lockstep.train(run, "--set", "train.steps=3", exit_code=2).stderr


def test_eval_scores_a_file_as_the_run_did_and_predict_points_to_generate(lockstep):
    write_rows(lockstep.folder / "test.jsonl", TALKS[:3])
    run = chat_run(lockstep, TALKS[3:], {"data.eval": {"format": "chat", "path": "test.jsonl", "context": 128}})
    lockstep.train(run)
    scores = json.loads(lockstep.run("eval", run.dir, "--data", "test.jsonl").stdout)
    assert scores["loss"] == pytest.approx(run.events("eval")[-1]["loss"], rel=1e-5)
    assert "--chat" in lockstep.run("predict", run.dir, "test.jsonl", "--out", "a.npy", exit_code=2).stderr


def test_the_holdout_keeps_equal_conversations_on_one_side(lockstep):
    run = chat_run(lockstep, TALKS * 3, {"data.holdout": 0.25, "train.global_batch": 36})
    plan = json.loads(lockstep.run("plan", run.config, "--json").stdout)
    trained = set(plan["sample_ids"][0][0])
    assert len(trained) == 27 and len({sample % 12 for sample in trained}) == 9
    held_out = min(set(range(36)) - trained)
    assert "it is held out" in lockstep.run("plan", run.config, "--show-sample", held_out).stdout


def test_a_shown_sample_cannot_drive_the_terminal_or_fake_a_mark(lockstep):
    run = chat_run(lockstep, [talk("\x1b[2J\r⟦é", "Hello")])
    assert shown(lockstep, run) == SHOWN.replace("Hi", "\\x1b[2J\\x0d\\u27e6é")
    assert "count from 0 to 0" in lockstep.run("plan", run.config, "--show-sample", 1, exit_code=2).stderr


def test_a_sample_of_text_shows_every_token_but_the_first_as_trained(lockstep):
    (lockstep.folder / "a.txt").write_text("abcdefghijklmnopq")
    model = {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 4, "n_positions": 4}
    run = lockstep.config({"data.train": {"format": "text", "path": "a.txt", "context": 4}, "model": model})
    assert shown(lockstep, run, 1) == "e⟦fghi⟧\n"
    assert "has none" in lockstep.run("plan", lockstep.config().config, "--show-sample", 0, exit_code=2).stderr


def test_init_writes_a_recipe_that_cuts_nothing_and_takes_enough_steps(lockstep):
    write_rows(lockstep.folder / "talks.jsonl", [*TALKS * 3, talk("Hi", "o" * 300)])
    assert "--from" in lockstep.run("init", "talks.jsonl", "--out", "talks.json", exit_code=2).stderr
    write_chat_model(lockstep.folder / "model")
    output = lockstep.run("init", "talks.jsonl", "--from", "model", "--out", "talks.json").stdout
    assert "37 conversations" in output and "generate runs/talks --chat" in output
    job = lockstep.run("plan", "talks.json", "--json")
    assert "none cut" in job.stderr and json.loads(job.stdout)["total_steps"] >= 80


def test_init_holds_out_none_of_a_few_facts_however_often_they_are_told(lockstep):
    write_chat_model(lockstep.folder / "model")
    for rows, holds_out in (TALKS * 10, False), ([talk(str(n), "Yes") for n in range(120)], True):
        write_rows(lockstep.folder / "talks.jsonl", [row | {"system": "Be brief."} for row in rows])
        job = lockstep.run("init", "talks.jsonl", "--from", "model", "--out", "talks.json", "--force")
        assert ('"holdout"' in (lockstep.folder / "talks.json").read_text()) == holds_out
        assert "--system" in job.stdout


def test_init_without_a_model_reads_rows_that_have_a_text_as_text(lockstep):
    text = "It left today, and will be there by Friday. " * 9
    for row, field in (HELLO | {"text": text}, None), ({"prompt": "Where is it?", "completion": text}, "completion"):
        write_rows(lockstep.folder / "talks.jsonl", [row] * 20)
        job = lockstep.run("init", "talks.jsonl", "--out", "talks.json", "--force")
        assert '"format": "text"' in (lockstep.folder / "talks.json").read_text()
        assert (f'"{field}" alone' in job.stdout and "--from" in job.stdout) == bool(field)


def test_init_asks_for_the_template_of_a_base_model(lockstep):
    write_rows(lockstep.folder / "talks.jsonl", TALKS)
    write_chat_model(lockstep.folder / "base", template=None)
    command = ["init", "talks.jsonl", "--from", "base", "--out", "talks.json"]
    assert "--chat-template" in lockstep.run(*command, exit_code=2).stderr
    lockstep.run(*command, "--chat-template", write_chat_model(lockstep.folder / "instruct"))
    assert "⟦It is 1.<|im_end|>⟧" in lockstep.run("plan", "talks.json", "--show-sample", 0).stdout
