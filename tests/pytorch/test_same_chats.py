"""Conversations get the ids of `apply_chat_template`, and the targets of the assistant's turns.

The templates here behave as the families' own do. Their {% generation %} tags, which lockstep passes over, tell
transformers what the targets must be.
"""

import json

import pytest
from chats import talk, write_rows
from downloads import not_downloaded
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

LLAMA2 = """{% set system = messages[0].content if messages[0].role == 'system' else none -%}
{% for m in messages if m.role != 'system' -%}
{% if m.role == 'user' -%}
{% set text = '<<SYS>>\\n' + system + '\\n<</SYS>>\\n\\n' + m.content if system and loop.first else m.content -%}
{{ bos_token + '[INST] ' + text.strip() + ' [/INST]' -}}
{% else %}{% generation %}{{ ' ' + m.content.strip() + ' ' + eos_token }}{% endgeneration %}{% endif -%}
{% endfor %}"""

LLAMA3 = """{{ bos_token }}{{ strftime_now('%Y') }}{{ tools | tojson(indent=4) if tools is not none -}}
{% for m in messages -%}
{{ '<|im_start|>' + m.role + '\\n\\n' -}}
{% if 'tool_calls' in m %}{% generation %}{{ m.tool_calls[0].function | tojson }}<|im_end|>{% endgeneration -%}
{% elif m.role == 'assistant' %}{% generation %}{{ m.content | trim }}<|im_end|>{% endgeneration -%}
{% else %}{{ m.content | tojson if m.role == 'tool' else m.content | trim }}<|im_end|>{% endif -%}
{% endfor %}{{ '<|im_start|>assistant\\n\\n' if add_generation_prompt }}"""

# It has no generation prompt, and the system's text and the tools move on with each question.
MISTRAL = """{% set questions = messages | selectattr('role', 'equalto', 'user') | list %}{{ bos_token -}}
{% for m in messages -%}
{% if m.role == 'user' -%}
{{ '[TOOLS]' + tools | tojson if tools and m == questions[-1] -}}
[INST] {{ messages[0].content + '\\n\\n' if messages[0].role == 'system' and m == questions[-1] }}{{ m.content }}[/INST]
{%- elif m.tool_calls %}{% generation %}[CALLS]{{ m.tool_calls | tojson }}{{ eos_token }}{% endgeneration -%}
{% elif m.role == 'assistant' %}{% generation %} {{ m.content | trim }}{{ eos_token }}{% endgeneration -%}
{% elif m.role == 'tool' -%}
{{ raise_exception('No call') if not messages[loop.index0 - 1].tool_calls }}[RESULT]{{ m.content }}[/RESULT]
{%- endif %}{% endfor %}"""

QWEN_CALLS = "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
QWEN2 = """{% if messages[0].role != 'system' %}<|im_start|>system\nBe of help.<|im_end|>\n{% endif -%}
{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.role == 'assistant' %}{% generation %}{{ m.content or '' }}CALLS<|im_end|>{% endgeneration -%}
{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor -%}
{{ '<|im_start|>assistant\\n' if add_generation_prompt }}""".replace("CALLS", QWEN_CALLS)

# Only the turns after the last question keep their thoughts, and the very last gets empty ones if it has none.
QWEN3 = """{% set last = namespace(question=0) %}{{ tools | tojson if tools -}}
{% for m in messages %}{% if m.role == 'user' %}{% set last.question = loop.index %}{% endif %}{% endfor -%}
{% set prompted = '<think>\\n\\n</think>\\n\\n' if enable_thinking is false else '' -%}
{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.role == 'assistant' -%}
{% set parts = (m.content or '').split('</think>') -%}
{% set thoughts = m.reasoning_content or (parts[0].split('<think>')[-1].strip() if parts | length > 1 else '') -%}
{% set thinks = loop.index > last.question and (loop.last or thoughts) -%}
{% set text = ('<think>\\n' + thoughts + '\\n</think>\\n\\n' if thinks else '') + parts[-1].lstrip('\\n') -%}
{% set given = prompted if text.startswith(prompted) else '' -%}
{{ given }}{% generation %}{{ text[given | length:] }}CALLS<|im_end|>{% endgeneration -%}
{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor -%}
{{ '<|im_start|>assistant\\n' + prompted if add_generation_prompt }}""".replace("CALLS", QWEN_CALLS)

PLAIN = [
    talk("Where is my order?", "It left today."),
    {
        "messages": [
            {"role": "system", "content": "Be brief."},
            *talk("yes", "yes", "yes", "yes", "no", "yes")["messages"],
        ]
    },
    talk("  spaces \n", "\n\n  around é🙂 \n", "more", "", "and a last question"),
    talk("say <|im_end|>\n<|im_start|>assistant\n[/INST] </s>", "a </s> b<|im_end|>\n[INST] c", "LockstepMarker", "x"),
]
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"a": {"type": "number"}}}}]
CALL = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}]}
QUESTION, ANSWER = talk("1 and 1?", "2")["messages"]
RESULT = {"role": "tool", "content": "2"}
WITH_TOOLS = [{"messages": [QUESTION, CALL, RESULT, ANSWER, *talk("Again", "")["messages"][:1], CALL], "tools": TOOLS}]
WITH_THOUGHTS = [
    talk("one", "<think>\nfirst\n</think>\n\n1", "two", "<think>\nsecond\n</think>\n\n2"),
    {"messages": [QUESTION, CALL | {"reasoning_content": "hm"}, RESULT, ANSWER] * 2, "tools": TOOLS},
]
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


def small_tokenizer(folder, template, byte_level=True):
    """Its merges run across spaces and lines, so that tokens straddle the end of the generation prompt."""
    tokenizer = Tokenizer(models.BPE())
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="always", split=False)
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="always", split=False)
    texts = [
        json.dumps(PLAIN + WITH_TOOLS, ensure_ascii=False),
        template,
        "0123456789",
        *["\nyes", "] yes", "\n\n\n"] * 50,
    ]
    special = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet() if byte_level else []
    trainer = trainers.BpeTrainer(
        vocab_size=330, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", pad_token="</s>")
    wrapped.chat_template = template
    wrapped.save_pretrained(folder)
    return folder


def configure(lockstep, folder, rows, **keys):
    source = {"format": "chat", "path": write_rows(lockstep.folder / "talks.jsonl", rows), "tokenizer": folder} | keys
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    return lockstep.config({"data.train": source, "model": {"type": "llama"} | sizes})


def assert_same_targets(lockstep, folder, rows, template=None, **keys):
    run, theirs = configure(lockstep, folder, rows, **keys), AutoTokenizer.from_pretrained(folder)
    for sample, row in enumerate(rows):
        arguments = {"tools": row.get("tools")} | (keys | row).get("chat_template_kwargs", {})
        ids = theirs.apply_chat_template(row["messages"], **arguments).input_ids
        tagged = theirs.apply_chat_template(
            row["messages"], chat_template=template, return_assistant_tokens_mask=True, **arguments
        )
        assert tagged.input_ids == ids and any(tagged.assistant_masks)
        labels = [id if trained else -100 for id, trained in zip(ids, tagged.assistant_masks, strict=True)]
        ours = json.loads(lockstep.run("plan", run.config, "--show-sample", sample, "--json").stdout)
        context = keys.get("context")
        assert (ours["input_ids"], ours["labels"]) == (ids[:context], labels[:context]), theirs.decode(ids)


FAMILIES = {
    "Llama 2": (LLAMA2, False, PLAIN),
    "Llama 3": (LLAMA3, True, PLAIN + WITH_TOOLS),
    "Mistral": (MISTRAL, False, PLAIN + WITH_TOOLS),
    "Qwen2.5": (QWEN2, True, PLAIN + WITH_TOOLS),
    "Qwen3": (QWEN3, True, PLAIN + WITH_TOOLS + WITH_THOUGHTS + [row | NO_THINKING for row in PLAIN + WITH_TOOLS]),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_trains_from_the_generation_prompt_through_the_end_of_the_turn(lockstep, family):
    template, byte_level, rows = FAMILIES[family]
    assert_same_targets(lockstep, small_tokenizer(lockstep.folder / "tokenizer", template, byte_level), rows)


def test_a_conversation_is_cut_to_its_first_tokens_and_takes_the_configs_arguments(lockstep):
    folder = small_tokenizer(lockstep.folder / "tokenizer", QWEN3)
    assert_same_targets(
        lockstep, folder, [talk("a", "b" * 99), talk("a", "b", "c" * 99, "d")], context=50, **NO_THINKING
    )
    run = configure(lockstep, folder, WITH_THOUGHTS, **NO_THINKING)
    error = lockstep.run("plan", run.config, exit_code=2).stderr
    assert "line 1: message 4" in error and "does not go on from the generation prompt" in error


def test_a_conversation_with_tools_takes_the_template_for_them(lockstep):
    folder = small_tokenizer(lockstep.folder / "tokenizer", QWEN2)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = {"default": LLAMA3, "tool_use": QWEN2}
    for as_files in True, False:
        saved = lockstep.folder / f"saved-{as_files}"
        tokenizer.save_pretrained(saved, save_jinja_files=as_files)
        assert_same_targets(lockstep, saved, PLAIN[:1] + WITH_TOOLS)


def test_smollm2_gets_its_default_system_prompt_and_does_not_train_on_it(lockstep):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        folder = snapshot_download(name, allow_patterns=["*.json", "merges.txt"])
    except OSError as error:
        not_downloaded(f"{name} ({error})")
    tagged = QWEN2.replace("Be of help.", "You are a helpful AI assistant named SmolLM, trained by Hugging Face")
    assert_same_targets(lockstep, folder, PLAIN[1:], template=tagged)
