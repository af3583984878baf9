"""Text gets the token ids that Hugging Face's libraries give it."""

import json
import random

import numpy as np
import pytest
from downloads import not_downloaded
from huggingface_hub import snapshot_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

DOCUMENTS = [
    "It's naïve, they'RE façades; e\u0301 isn't é. 1,234.5 ²½ ٣٤",
    "🙂 👩‍👩‍👧🇳🇿  你好\uff0c世界。 привет  שלום",
    "   leading, then     five, a tab\t\tand lines \n\n\n  \r\nend   ",
    "no-break\u00a0 \u00a0 wide\u3000\u3000a \u180e\u180e a \x85\x85a \x1c\x1c \u2028\u2028a \u200b \ufeff\0",
    "one<|endoftext|>two <|endoftext|> <|endoftext|\n<|endoftext|><|endoftext|>",
    "a" * 5000 + "=" * 3000 + " " * 2000 + "abc" * 1000,
    "<|im_start|>user\nİSTANBUL ΟΔΟΣ ǅ ﬁn Å ㈱ 각 \u1100\u1161 a\u0323\u0307\u0316 a_b-c Ⅷ ⓐ"
    " 2024  12...\n\n<|im_end|>\n",
    "<s> a <mask> b<mask>\t\n<pad></s><unk> <|padding|> shop shops the_shop Shop \x04\x1d <a><a>b <b>  <a> $+<=>^`|~",
]
PIECES = [*"".join(DOCUMENTS[:5] + DOCUMENTS[6:]), "'s", "'LL", "the", "ing", "shop", "  ", "123", "\n\n"]
PIECES += ["<|endoftext|>", "<|im_end|>", "<mask>", "<s>", "<a>", "<a>b", "<b>"]


def shuffled(count):
    dice = random.Random(0)
    return ["".join(dice.choices(PIECES, k=40)) for _ in range(count)]


def fetched(name):
    files = ["config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt"]
    try:
        return snapshot_download(name, allow_patterns=files)
    except OSError as error:
        not_downloaded(f"{name} ({error})")


def assert_same_ids(lockstep, folder, documents, encode, end, dtype="<u2"):
    (lockstep.folder / "ids.bin").unlink(missing_ok=True)
    (lockstep.folder / "documents.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    lockstep.run("tokenize", "documents.jsonl", "--tokenizer", folder, "--out=ids.bin")
    ours = np.fromfile(lockstep.folder / "ids.bin", dtype).tolist()
    ends_itself = encode("")[-1:] == [end]
    at = 0
    for number, text in enumerate(documents):
        theirs = ([] if number == 0 or ends_itself else [end]) + encode(text)
        assert ours[at : at + len(theirs)] == theirs, text
        at += len(theirs)
    assert at == len(ours)


def end_of(tokenizer):
    return tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id


def assert_as_transformers(lockstep, folder, documents):
    theirs = AutoTokenizer.from_pretrained(folder)
    assert_same_ids(lockstep, folder, documents, lambda text: theirs(text).input_ids, end_of(theirs))


SERVED = ["distilbert/distilgpt2", "EleutherAI/pythia-70m", "FacebookAI/roberta-base"]
SERVED += ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilbert-base-uncased"]


@pytest.mark.parametrize("name", SERVED)
def test_accents_emoji_and_runs_of_spaces_get_the_same_ids(lockstep, name):
    assert_as_transformers(lockstep, fetched(name), DOCUMENTS + shuffled(2000))


def test_a_tokenizer_that_transformers_saved_as_one_file_gives_the_same_ids(lockstep):
    folder = lockstep.folder / "saved"
    tokenizer = AutoTokenizer.from_pretrained(fetched("distilbert/distilgpt2"), add_prefix_space=True)
    tokenizer.add_tokens(["shop", "\n", "façades"])
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "pad_token": "<pad>"})
    tokenizer.save_pretrained(folder)
    for name in "vocab.json", "merges.txt":
        (folder / name).unlink(missing_ok=True)
    assert_as_transformers(lockstep, folder, DOCUMENTS)


def words(*steps, **options):
    return pre.Sequence([*steps, pre.ByteLevel(**{"add_prefix_space": False, "use_regex": False} | options)])


def split(pattern, behavior="isolated", invert=False):
    return pre.Split(Regex(pattern), behavior, invert)


def trained(alphabet=True, **options):
    """Its merges run across words, so that any other split gives other ids."""
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer, tokenizer.decoder = words(), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        special_tokens=["<|endoftext|>", "<s>"],
        initial_alphabet=pre.ByteLevel.alphabet() if alphabet else [],
        max_token_length=8,
        show_progress=False,
    )
    tokenizer.train_from_iterator(DOCUMENTS + shuffled(300) if alphabet else DOCUMENTS[:1], trainer)
    tokenizer.pre_tokenizer = words(use_regex=True)
    return tokenizer


def with_byte_fallback(last_byte=255):
    """As Llama 2's, with some tokens that run across spaces."""
    tokenizer = Tokenizer(models.BPE(unk_token="<s>", fuse_unk=True, byte_fallback=True))
    trainer = trainers.BpeTrainer(
        vocab_size=500, max_token_length=5, special_tokens=["<|endoftext|>", "<s>"], show_progress=False
    )
    tokenizer.train_from_iterator([text.replace(" ", "▁") for text in DOCUMENTS[:3] + DOCUMENTS[7:]], trainer)
    description = json.loads(tokenizer.to_str())
    vocabulary = description["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(last_byte + 1)}
    return Tokenizer.from_str(json.dumps(description))


def with_word_pieces():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    special = ["<|endoftext|>", "[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
    trainer = trainers.WordPieceTrainer(vocab_size=800, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator([form for text in DOCUMENTS for form in (text, text.lower())], trainer)
    return tokenizer


def saved(tokenizer, folder, **files):
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
TEMPLATE = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
ADDED = [
    AddedToken("shop", single_word=True),
    AddedToken("<a>", lstrip=True, normalized=False),
    AddedToken("<a>b", rstrip=True, normalized=False),
    AddedToken("<b>", lstrip=True, rstrip=True, special=True),
    AddedToken("Å ㈱"),
    AddedToken("\n\n"),
]
STAGES = {
    "Llama 3": {
        "pre_tokenizer": words(split(LLAMA3)),
        "post_processor": processors.Sequence([processors.ByteLevel(), TEMPLATE]),
        "model": {"ignore_merges": True},
    },
    "Falcon": {
        "pre_tokenizer": pre.Sequence(
            [pre.Punctuation("contiguous"), pre.ByteLevel(False), pre.Digits(), split("[0-9][0-9][0-9]")]
        )
    },
    "BLOOM": {"pre_tokenizer": words(split(r" ?[^(\s|[.,!?…。、])]+"))},
    "prefix space": {"pre_tokenizer": words(pre.Digits(True), add_prefix_space=True, use_regex=True)},
    "whitespace": {"pre_tokenizer": words(pre.Whitespace())},
    "whitespace split": {"pre_tokenizer": words(pre.WhitespaceSplit(), pre.Split("a.", "isolated"))},
    "classes": {"pre_tokenizer": words(split(r"\p{Han}+|\b\w\w|[\w\u0020]{3}|^\W|[^\S\n]+$"))},
    "empty matches": {"pre_tokenizer": words(split(r"(?=\d)|s*", "merged_with_next"))},
    "fives": {"pre_tokenizer": words(split(r"[\s\S]{1,5}"))},
    **{name: {"pre_tokenizer": words(split(r"[\se]", name))} for name in BEHAVIORS},
    **{f"inverted {name}": {"pre_tokenizer": words(split(r"\p{L}", name, True))} for name in BEHAVIORS},
    **{name: {"normalizer": getattr(norm, name)()} for name in ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Strip"]},
    "rewriting": {
        "normalizer": norm.Sequence(
            [
                norm.NFD(),
                norm.StripAccents(),
                norm.Replace(Regex(" {2,}"), "_"),
                norm.Replace(".", ""),
                norm.Prepend("^"),
            ]
        )
    },
    "added tokens": {"added": ADDED, "normalizer": norm.Sequence([norm.NFKC(), norm.Lowercase()])},
    "RoBERTa": {"post_processor": processors.RobertaProcessing(("<|endoftext|>", 0), ("<s>", 1))},
    "unknown": {"model": {"alphabet": False, "unk_token": "<s>"}},
    "fused unknown": {"model": {"alphabet": False, "unk_token": "<s>", "fuse_unk": True}},
    "no unknown": {"model": {"alphabet": False}},
    **{
        f"Metaspace {scheme} {splits}": {"spelling": "characters", "pre_tokenizer": pre.Metaspace("▁", scheme, splits)}
        for scheme, splits in [("always", True), ("always", False), ("first", False), ("never", True)]
    },
    "first after stripping": {
        "spelling": "characters",
        "added": ADDED[:5],
        "normalizer": norm.Strip(),
        "pre_tokenizer": pre.Sequence([pre.Digits(), pre.Metaspace("▁", "first")]),
    },
    "Llama 2": {
        "spelling": "characters",
        "added": ADDED,
        "normalizer": norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        "post_processor": TEMPLATE,
    },
    "half the bytes": {"spelling": "characters", "model": {"last_byte": 0xB0}},
    "BERT": {"spelling": "pieces", "normalizer": norm.BertNormalizer(), "added": ADDED},
    "cased BERT": {"spelling": "pieces", "normalizer": norm.BertNormalizer(False, False, None, False)},
    "BERT with accents": {"spelling": "pieces", "normalizer": norm.BertNormalizer(strip_accents=False)},
}


def built(name):
    stages = dict(STAGES[name])
    train = {"bytes": trained, "characters": with_byte_fallback, "pieces": with_word_pieces}
    tokenizer = train[stages.pop("spelling", "bytes")](**stages.pop("model", {}))
    added = stages.pop("added", [])
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    tokenizer.add_tokens(added)
    return tokenizer


@pytest.mark.parametrize("name", STAGES)
def test_each_stage_of_the_pipeline_is_followed(lockstep, name):
    theirs = built(name)
    theirs.enable_truncation(5)
    theirs.enable_padding(length=50)
    folder = saved(theirs, lockstep.folder / "tokenizer")
    theirs.no_truncation()
    theirs.no_padding()
    assert_same_ids(lockstep, folder, DOCUMENTS + shuffled(300), lambda text: theirs.encode(text).ids, 0)


@pytest.mark.parametrize(
    "name", ["Llama 3", "prefix space", "fives", "Strip", "added tokens", "RoBERTa", "Llama 2", "Metaspace first False"]
)
def test_a_long_file_gets_the_ids_of_the_whole(lockstep, name):
    theirs = built(name)
    # The first places to cut at are within words of one tokenizer or another.
    text = ("ab " * 2**18)[: 2**19 - 4] + "<a>b x.\n\ny <a> z\n" + "ab " * 1000
    (lockstep.folder / "long.txt").write_text(text)
    lockstep.run("tokenize", "long.txt", "--tokenizer", saved(theirs, lockstep.folder / "tokenizer"), "--out=ids.bin")
    np.testing.assert_array_equal(np.fromfile(lockstep.folder / "ids.bin", "<u2"), theirs.encode(text).ids)


def test_ids_past_65535_are_written_as_uint32(lockstep):
    description = json.loads(trained().to_str())
    vocabulary = description["model"]["vocab"]
    vocabulary |= {f"unused{id}": id for id in range(len(vocabulary), 70_000)}
    theirs = Tokenizer.from_str(json.dumps(description))
    theirs.add_tokens(["shop"])
    folder = saved(theirs, lockstep.folder / "tokenizer")
    assert_same_ids(lockstep, folder, DOCUMENTS, lambda text: theirs.encode(text).ids, 0, "<u4")


END = {"content": "<|im_end|>", "lstrip": True, "rstrip": False, "normalized": False, "single_word": False}
GPT2 = {"tokenizer_class": "GPT2Tokenizer"}
BESIDE = {
    "nothing": {"config": {"model_type": "gpt2"}},
    "GPT-NeoX": {"config": {"model_type": "gpt_neox"}},
    "Qwen2": {"tokenizer_config": {"tokenizer_class": "Qwen2Tokenizer"}},
    "RoBERTa": {"config": {"model_type": "roberta"}},
    "options": {"tokenizer_config": GPT2 | {"add_prefix_space": True, "add_bos_token": True, "bos_token": "<s>"}},
    "split": {"tokenizer_config": GPT2 | {"split_special_tokens": True}},
    "list": {
        "tokenizer_config": GPT2
        | {
            "added_tokens_decoder": {"1501": END | {"special": True}, "1500": {"content": "shop"}},
            "eos_token": "<|im_end|>",
            "additional_special_tokens": ["<b>", "<a>"],
        },
        "special_tokens_map": {"eos_token": "<s>"},
    },
    "older files": {
        "tokenizer_config": GPT2 | {"eos_token": "<s>", "pad_token": "<pad>"},
        "special_tokens_map": {"eos_token": END, "additional_special_tokens": ["<mask>"]},
        "added_tokens": {"<a>": 1501, "shop": 1500},
    },
}


@pytest.mark.parametrize("name", BESIDE)
def test_the_files_beside_a_vocabulary_are_followed_and_exported(lockstep, name):
    tokenizer = trained()
    folder = saved(tokenizer, lockstep.folder / "tokenizer", **BESIDE[name])
    (folder / "tokenizer.json").unlink()
    tokenizer.model.save(str(folder))
    assert_as_transformers(lockstep, folder, DOCUMENTS + shuffled(100))
    assert_exports_alike(lockstep, folder)


LLAMA = {"tokenizer_class": "LlamaTokenizer", "eos_token": "<|endoftext|>", "unk_token": "<s>"}
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>"}
CLASSES = {
    "TinyLlama": ("Llama 2", "llama", LLAMA | {"legacy": False, "add_eos_token": True}),
    "legacy": ("Llama 2", "llama", LLAMA | {"legacy": True}),
    "no prefix space": ("Llama 2", "llama", LLAMA | {"add_prefix_space": False}),
    "Mistral": ("Llama 2", "mistral", LLAMA | {"legacy": False}),
    "Llama 3": ("Llama 3", "llama", GENERIC),
    "Qwen2": ("Llama 3", "qwen2", GENERIC),
    "Qwen3": ("Llama 3", "qwen3", GENERIC),
    "unnamed Qwen3": ("Llama 3", "qwen3", {}),
    "BERT": ("cased BERT", "bert", {}),
    "cased DistilBERT": ("BERT", "distilbert", {"tokenizer_class": "DistilBertTokenizer", "do_lower_case": False}),
}


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_takes_the_place_of_the_files_rules_where_it_does_in_transformers(lockstep, name):
    stages, model_type, config = CLASSES[name]
    files = {"config": {"model_type": model_type}, "tokenizer_config": config}
    folder = saved(built(stages), lockstep.folder / "tokenizer", **files)
    assert_as_transformers(lockstep, folder, DOCUMENTS + shuffled(100))
    assert_exports_alike(lockstep, folder)


def test_a_class_for_another_kind_of_tokenizer_is_passed_over(lockstep):
    # As in DeepSeek's models, for which transformers makes an exception by their names.
    theirs = built("Llama 3")
    folder = saved(theirs, lockstep.folder / "tokenizer", config={"model_type": "llama"}, tokenizer_config=LLAMA)
    assert_same_ids(lockstep, folder, DOCUMENTS, lambda text: theirs.encode(text).ids, 0)


@pytest.mark.parametrize(
    "config", [{}, {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False}]
)
def test_a_vocab_txt_is_enough(lockstep, config):
    tokenizer = with_word_pieces()
    folder = saved(tokenizer, lockstep.folder / "tokenizer", config={"model_type": "bert"}, tokenizer_config=config)
    (folder / "tokenizer.json").unlink()
    tokenizer.model.save(str(folder))
    assert_as_transformers(lockstep, folder, DOCUMENTS + shuffled(100))
    assert_exports_alike(lockstep, folder)


@pytest.mark.parametrize("config", [{"model_type": "qwen2"}, {"model_type": "llama"}])
def test_an_export_warns_if_transformers_will_tokenize_in_another_way(lockstep, config):
    folder = saved(built("Llama 3"), lockstep.folder / "tokenizer", config=config, tokenizer_config=GENERIC)
    (lockstep.folder / "a.txt").write_text(DOCUMENTS[0])
    source = {"format": "text", "path": "a.txt", "context": 4, "tokenizer": folder}
    model = {
        "type": "qwen2",
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    run = lockstep.config({"data.train": source, "model": model, "train.steps": 1, "train.global_batch": 2})
    lockstep.train(run)
    warns = "AutoTokenizer" in lockstep.run("export", run.dir, "export").stderr
    exported, original = (AutoTokenizer.from_pretrained(path) for path in (lockstep.folder / "export", folder))
    assert warns == (exported(DOCUMENTS).input_ids != original(DOCUMENTS).input_ids) == ("llama" in config.values())


def test_an_export_keeps_every_chat_template(lockstep):
    folder = saved(trained(), lockstep.folder / "tokenizer", tokenizer_config=GENERIC | {"chat_template": "unused"})
    (folder / "chat_template.jinja").write_text("{{ 1 }}")
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text("{{ 2 }}")
    assert_exports_alike(lockstep, folder)


@pytest.mark.parametrize("name", ["Llama 3", "Falcon", "added tokens"])
def test_an_export_keeps_rules_that_are_not_gpt2s(lockstep, name):
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": "{{ 1 }}"}
    assert_exports_alike(lockstep, saved(built(name), lockstep.folder / "tokenizer", tokenizer_config=config))


def assert_exports_alike(lockstep, folder):
    (lockstep.folder / "a.txt").write_text(DOCUMENTS[0])
    source = {"format": "text", "path": "a.txt", "context": 4, "tokenizer": folder}
    model = {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 4}
    run = lockstep.config({"data.train": source, "model": model, "train.steps": 1, "train.global_batch": 2})
    lockstep.train(run)
    export = lockstep.folder / "export"
    lockstep.run("export", run.dir, export)
    original, exported = AutoTokenizer.from_pretrained(folder), AutoTokenizer.from_pretrained(export)
    assert exported(DOCUMENTS).input_ids == original(DOCUMENTS).input_ids
    assert (exported.special_tokens_map, len(exported)) == (original.special_tokens_map, len(original))
    assert exported.chat_template == original.chat_template
    assert json.loads((export / "config.json").read_text())["eos_token_id"] == end_of(original)
    assert_as_transformers(lockstep, export, DOCUMENTS)
