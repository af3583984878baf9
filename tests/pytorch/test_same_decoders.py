"""Llama, Mistral, Qwen2 and Qwen3 follow transformers, whatever their config.json says."""

import copy
import json
import shutil

import pytest
import tokenizers
import torch
import transformers
from harness import Run
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pad_sequence
from twins import SGD, assert_twins, cross_entropy, sgd, train_in_pytorch

SIZES = {
    "vocab_size": 37,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}
STEPS, BATCH, CONTEXT, RATE = 3, 4, 12, 0.03
ABSENT = object()


def load(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return model


def write_config(folder, family, keys):
    config = {key: value for key, value in ({"model_type": family} | SIZES | keys).items() if value is not ABSENT}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))


def pretrained(lockstep, family, keys):
    """A folder whose config.json has just these keys, and whose norms and biases matter."""
    folder = lockstep.folder / "pretrained"
    write_config(folder, family, keys)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(folder)).float()
    tensors = {name: 0.3 * torch.randn_like(tensor) + ("norm" in name) for name, tensor in model.named_parameters()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def configure(lockstep, model, changes=None, **options):
    tokens = torch.randint(30, (STEPS * BATCH, CONTEXT + 1), generator=torch.Generator().manual_seed(0))
    inputs, labels = tokens[:, :-1], tokens[:, 1:]
    setting = {
        "data": {"train": lockstep.npy(inputs, labels), "shuffle": False},
        "model": model,
        "optimizer": SGD | {"lr": RATE},
        "train.global_batch": BATCH,
        "train.steps": STEPS,
    }
    return lockstep.config(setting | (changes or {}), **options), inputs, labels


def assert_follows(lockstep, folder, changes=None, *, ranks=None, frozen=(), tolerance=1e-4):
    """Training, and then the export as transformers loads it. Returns the export's config."""
    run, inputs, labels = configure(lockstep, {"init_from": folder}, changes)
    assert "0 missing, 0 unused" in lockstep.train(run, ranks=ranks).stdout
    model = load(folder).train()
    trained = [tensor for name, tensor in model.named_parameters() if not name.endswith(frozen)]
    batches = zip(inputs.split(BATCH), labels.split(BATCH), strict=True)
    losses = train_in_pytorch(model, sgd(trained, lr=RATE), batches, cross_entropy)
    assert run.losses() == pytest.approx(losses, abs=tolerance)

    shutil.rmtree(folder)
    lockstep.run("export", run.dir, "export")
    exported = load(lockstep.folder / "export")
    assert exported.dtype == torch.float32
    close = {"rtol": 0, "check_dtype": False}
    torch.testing.assert_close(exported.state_dict(), model.state_dict(), atol=tolerance, **close)
    torch.testing.assert_close(exported(inputs).logits, model(inputs).logits, atol=10 * tolerance, **close)
    return json.loads((lockstep.folder / "export/config.json").read_text())


WINDOW = {"use_sliding_window": True, "sliding_window": 5}
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"]}
MODELS = {
    "llama": ("llama", {"num_key_value_heads": ABSENT}),
    "llama, tied and padded": ("llama", {"tie_word_embeddings": True, "pad_token_id": 2, "rms_norm_eps": 0.1}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 6, "pad_token_id": -30}),
    "llama with gelu": ("llama", {"hidden_act": "gelu_pytorch_tanh", "sliding_window": 3}),
    "mistral": ("mistral", {"sliding_window": 5, "head_dim": 16}),
    "mistral without a window": ("mistral", {"sliding_window": None, "head_dim": None}),
    "mistral, alternating": ("mistral", {"sliding_window": 5, "head_dim": 8} | ALTERNATING),
    "qwen2 with an unused window": (
        "qwen2",
        {"sliding_window": 5, "max_window_layers": 0, "num_key_value_heads": None},
    ),
    "qwen2 with a late window": ("qwen2", WINDOW | {"max_window_layers": 1, "tie_word_embeddings": True}),
    "qwen3": ("qwen3", {}),
    "qwen3, alternating": ("qwen3", WINDOW | ALTERNATING | {"head_dim": 10, "attention_bias": True}),
}


@pytest.mark.parametrize(("family", "keys"), MODELS.values(), ids=MODELS.keys())
def test_a_family_trains_and_exports_as_in_transformers(lockstep, family, keys):
    assert_follows(lockstep, pretrained(lockstep, family, keys))


LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = {"original_max_position_embeddings": 32}
LONGROPE = {"type": "longrope", "short_factor": [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5], "long_factor": [9] * 8}
YARN = {"rope_type": "yarn", "factor": 4.0}
SCALINGS = {
    "a base": {"rope_parameters": {"rope_type": "default", "rope_theta": 50}, "rope_theta": 7},
    "linear": {"rope_scaling": {"type": "linear", "factor": 3.0}, "rope_theta": 50},
    "dynamic": {"rope_scaling": {"type": "dynamic", "factor": 3.0}},
    "llama3": {"rope_scaling": LLAMA3 | ORIGINAL, "rope_theta": 100.0},
    "llama3, nested": {"rope_parameters": LLAMA3 | {"rope_theta": 100.0}},
    "yarn": {"rope_scaling": YARN, "rope_theta": 100} | ORIGINAL,
    "yarn with options": {
        "rope_parameters": YARN
        | {"rope_theta": 20, "beta_fast": 4, "beta_slow": 0.8, "truncate": False, "mscale": 2.0, "mscale_all_dim": 0.5}
    },
    "yarn from two contexts": {"rope_scaling": YARN | ORIGINAL | {"factor": None, "attention_factor": 0.7}},
    "longrope": {"rope_scaling": LONGROPE | ORIGINAL},
}


@pytest.mark.parametrize("keys", SCALINGS.values(), ids=SCALINGS.keys())
def test_a_rotary_scaling_is_that_of_transformers(lockstep, keys):
    assert_follows(lockstep, pretrained(lockstep, "llama", keys | {"head_dim": 16}))


WAYS = {
    "ranks and micro-batches": ({"train.micro_batch": 1}, {"ranks": 2}),
    "reproducible": ({"train.micro_batch": 1, "train.reproducible": True}, {}),
    "frozen norms": ({"optimizer.freeze": ["*norm.weight"]}, {"frozen": "norm.weight"}),
    "the reference": ({"device": "reference"}, {}),
    "bf16": ({"precision": "bf16"}, {"tolerance": 0.05}),
}


@pytest.mark.parametrize(("changes", "options"), WAYS.values(), ids=WAYS.keys())
def test_every_way_to_train_follows_transformers(lockstep, changes, options):
    folder = pretrained(lockstep, "qwen3", {"head_dim": 16, "pad_token_id": 3})
    assert_follows(lockstep, folder, changes, **options)


def test_an_export_keeps_the_originals_other_keys_but_not_its_dtype(lockstep):
    others = {"eos_token_id": [5, 6], "bos_token_id": None, "use_cache": False, "notes": {"by": "us"}}
    folder = pretrained(lockstep, "llama", others | {"torch_dtype": "bfloat16", "transformers_version": "4.42.3"})
    run, *_ = configure(lockstep, {"init_from": folder})
    lockstep.train(run)
    shutil.rmtree(folder)
    shutil.move(run.dir, lockstep.folder / "moved")
    for _ in range(2):
        lockstep.run("export", "moved", "export")
    assert json.loads((lockstep.folder / "export/config.json").read_text()).items() >= others.items()
    assert load(lockstep.folder / "export").dtype == torch.float32


REFUSED = [
    ("gemma", {}, 'the type "gemma", which is not supported.\n  The presets are resnet, gpt2, llama'),
    ("llama", {"hidden_act": "relu2"}, "hidden_act"),
    ("llama", {"hidden_size": "32"}, "hidden_size"),
    ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ("llama", {"rope_scaling": {"type": "mrope", "mrope_section": [1, 1, 2]}}, "mrope"),
    ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}, "max_position_embeddings": 8}, "context to 8"),
    ("llama", {"rope_scaling": LONGROPE, "original_max_position_embeddings": 8, "head_dim": 16}, "context to 8"),
    ("qwen3", {"rope_parameters": {"full_attention": {"rope_theta": 5}}}, "rope_parameters"),
    ("qwen2", ALTERNATING, "no sliding window"),
    ("qwen2", {"layer_types": ["linear_attention"] * 2}, "linear_attention"),
    ("qwen2", {"is_causal": False}, "is_causal"),
    ("llama", {"pad_token_id": 37}, "pad_token_id 37"),
    ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
    ("llama", {"auto_map": {"AutoModel": "own.Own"}}, "auto_map"),
    ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
]


def test_a_key_that_cannot_be_followed_is_refused_by_name(lockstep):
    folder = pretrained(lockstep, "llama", {})
    run, *_ = configure(lockstep, {"init_from": folder})
    for family, keys, named in REFUSED:
        write_config(folder, family, keys)
        assert named in lockstep.train(run, exit_code=2).stderr


def test_a_choice_against_the_weights_is_pointed_out(lockstep):
    folder = pretrained(lockstep, "llama", {"max_position_embeddings": 8})
    run, *_ = configure(lockstep, {"init_from": folder, "rope_parameters": {"rope_theta": 500}})
    job = lockstep.train(run)
    assert "rope_theta is used, 500.0, though the weights were trained with 10000" in job.stdout + job.stderr
    assert "beyond the model's max_position_embeddings, 8" in job.stderr
    heads = ["--set", "model.num_attention_heads=2", "--set", "model.num_key_value_heads=1"]
    assert "are for 4" in lockstep.train(run, "--fresh", *heads, exit_code=2).stderr


def test_a_new_model_starts_as_in_transformers_and_its_checkpoint_gives_its_keys(lockstep):
    keys = SIZES | {"pad_token_id": 4, "initializer_range": 0.5, "rope_theta": 50, "rope_scaling": YARN}
    first, inputs, labels = configure(lockstep, {"type": "qwen2"} | keys, {"optimizer": {"type": "sgd", "lr": 0}})
    lockstep.train(first)
    lockstep.run("export", first.dir, "export")
    theirs = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**copy.deepcopy(keys)))  # It adds to rope_scaling.
    ours = load_file(lockstep.folder / "export/model.safetensors")
    for name, tensor in theirs.state_dict().items():
        assert torch.equal(ours[name] == 0, tensor == 0)
        assert torch.stack(torch.std_mean(ours[name])).tolist() == pytest.approx(
            torch.stack(torch.std_mean(tensor)).tolist(), abs=0.1
        )
    theirs.load_state_dict(ours)
    assert first.losses()[1] == pytest.approx(
        cross_entropy(theirs(inputs[:BATCH]).logits, labels[:BATCH]).item(), abs=1e-4
    )

    second, *_ = configure(lockstep, {"init_from": first.checkpoint()}, name="second")
    lockstep.train(second)
    assert second.losses()[1] == first.losses()[1]


def test_generate_gives_the_greedy_text_of_transformers_beyond_the_window(lockstep):
    keys = WINDOW | ALTERNATING | {"head_dim": 8, "vocab_size": 256, "rope_scaling": YARN, "initializer_range": 0.3}
    (lockstep.folder / "text.txt").write_text("the quick brown fox jumps over a lazy dog\n" * 20)
    changes = {
        "data.train": {"format": "text", "path": "text.txt", "context": 32},
        "model": {"type": "qwen3"} | SIZES | keys,
        "optimizer.lr": 0.03,
        "train.steps": 20,
    }
    run = lockstep.config(changes)
    lockstep.train(run)
    lockstep.run("export", run.dir, "export")
    prompt = torch.tensor([list(b"a lazy fox")])
    theirs = load(lockstep.folder / "export").generate(prompt, max_new_tokens=20, do_sample=False)
    ours = lockstep.run("generate", run.dir, "--prompt", "a lazy fox", "--max-tokens", 20, "--temperature", 0).stdout
    assert ours == bytes(theirs[0].tolist()).decode() + "\n"


CHATML = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<|im_end|>{% endgeneration -%}
{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor -%}
{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"""


def add_chat_tokenizer(folder):
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: id for id, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=CHATML
    )
    wrapped.save_pretrained(folder)
    return transformers.AutoTokenizer.from_pretrained(folder)


def padded_chats(tokenizer, chats):
    rows = [tokenizer.apply_chat_template(chat, return_assistant_tokens_mask=True) for chat in chats]
    ids = pad_sequence([torch.tensor(row.input_ids) for row in rows], batch_first=True)
    trained = pad_sequence([torch.tensor(row.assistant_masks) for row in rows], batch_first=True)
    return ids[:, :-1], ids.where(trained == 1, -100)[:, 1:]


CHATS = {
    "llama": ({"rope_scaling": LLAMA3 | ORIGINAL, "tie_word_embeddings": True, "pad_token_id": 257}, True, None),
    "mistral": ({"sliding_window": 9}, True, 3),
    "qwen2": ({"rope_scaling": YARN}, False, None),
    "qwen3": (WINDOW | ALTERNATING | {"head_dim": 16}, True, None),
}


@pytest.mark.parametrize("family", CHATS)
def test_a_family_follows_transformers_on_chats_of_uneven_length(lockstep, family):
    keys, packing, ranks = CHATS[family]
    folder = pretrained(lockstep, family, keys | {"vocab_size": 264, "max_position_embeddings": 128})
    tokenizer = add_chat_tokenizer(folder)
    turns = [("user", "why?" * (n % 3)) if n % 2 == 0 else ("assistant", "so" * (n % 7 + 1)) for n in range(40)]
    chats = [
        [{"role": role, "content": text} for role, text in turns[2 * n : 2 * n + 2 + 2 * (n % 2)]]
        for n in range(STEPS * BATCH)
    ]
    (lockstep.folder / "talks.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    source = {"format": "chat", "path": "talks.jsonl", "context": 128, "packing": packing}
    run, *_ = configure(lockstep, {"init_from": folder}, {"data.train": source})
    lockstep.train(run, ranks=ranks)
    lockstep.run("export", run.dir, "export")

    model = load(folder)
    batches = [padded_chats(tokenizer, chats[first : first + BATCH]) for first in range(0, len(chats), BATCH)]
    losses = train_in_pytorch(model, sgd(model.parameters(), lr=RATE), batches, cross_entropy)
    assert run.losses() == pytest.approx(losses, abs=1e-4)
    ours = load(lockstep.folder / "export").state_dict()
    torch.testing.assert_close(ours, model.state_dict(), rtol=0, atol=1e-4, check_dtype=False)


def test_a_run_resumes_without_its_folder(lockstep):
    folder = pretrained(lockstep, "qwen3", WINDOW | ALTERNATING | {"rope_scaling": YARN, "attention_dropout": 0.2})
    whole, *_ = configure(lockstep, {"init_from": folder}, name="whole")
    run, *_ = configure(lockstep, {"init_from": folder})
    lockstep.train(whole)
    lockstep.train(run, "--set", "train.steps=1")
    without_dropout = load(folder).eval()
    shutil.rmtree(folder)
    lockstep.train(run)
    assert run.losses() == whole.losses()
    _, inputs, labels = configure(lockstep, {}, name="unused")
    assert abs(run.losses()[1] - cross_entropy(without_dropout(inputs[:BATCH]).logits, labels[:BATCH]).item()) > 1e-3


def test_init_writes_a_config_that_fine_tunes_a_folder_on_a_text(lockstep):
    folder = pretrained(lockstep, "qwen2", {"vocab_size": 264, "max_position_embeddings": 24})
    add_chat_tokenizer(folder)
    (lockstep.folder / "corpus.txt").write_text("".join(f"{n} squared is {n * n}.\n" for n in range(300)))
    lockstep.run("init", "corpus.txt", "--from", folder, "--out", "tune.json")
    job = lockstep.run("train", "tune.json", "--set", "train.log_every=1", "--set", "train.epochs=1")
    assert "max_position_embeddings" not in job.stderr
    losses = list(Run(lockstep.folder / "tune.json", lockstep.folder / "runs/tune").losses().values())
    assert losses[-2] < losses[0] - 0.1


def test_gates_that_are_shut_for_every_token_are_named_as_dead(lockstep):
    folder = pretrained(lockstep, "llama", {"mlp_bias": True})
    tensors = load_file(folder / "model.safetensors")
    tensors["model.layers.1.mlp.gate_proj.bias"][:38] = -50
    save_file(tensors, folder / "model.safetensors")
    changes = {"train.steps": 20, "guards.stall.window": 10, "optimizer.lr": 1e-4}
    run, *_ = configure(lockstep, {"init_from": folder}, changes)
    assert (
        "38 of the 40 units of layer model.layers.1.mlp.act_fn (silu) are dead"
        in lockstep.train(run, exit_code=None).stderr
    )


def test_the_padding_row_of_an_embedding_layer_is_not_trained(lockstep):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(5, 4, padding_idx=-2), torch.nn.Linear(4, 5))
    layers = [{"type": "embedding", "embedding_dim": 4, "padding_idx": -2}, {"type": "linear", "out_features": 5}]
    assert_twins(lockstep, {"model.layers": layers}, model, (torch.randint(5, (40, 3)), torch.randint(5, (40, 3))))
