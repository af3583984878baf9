"""LoRA trains as PEFT does, and adapters go both ways between the two."""

import json
import shutil
import warnings

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from twins import SGD, STEPS, cross_entropy, sgd, train_in_pytorch

VOCABULARY, TOKENS, BATCH, CLASSES = 37, 8, 4, 3
COMMON = {"vocab_size": VOCABULARY, "initializer_range": 0.3, "bos_token_id": 0, "eos_token_id": 0}
BLOCKS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = BLOCKS | {"num_key_value_heads": 2, "max_position_embeddings": 16}
ENCODER = BLOCKS | {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "max_position_embeddings": 16}
FAMILIES = {
    "gpt2": {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 16, "resid_pdrop": 0, "embd_pdrop": 0}
    | {"attn_pdrop": 0},
    "llama": DECODER | {"tie_word_embeddings": True},
    "mistral": DECODER | {"sliding_window": 4},
    "qwen2": DECODER,
    "qwen3": DECODER | {"head_dim": 8},
    "bert": ENCODER,
    "roberta": ENCODER,
    "distilbert": {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2, "dropout": 0, "attention_dropout": 0}
    | {"seq_classif_dropout": 0, "max_position_embeddings": 16},
}


class Base:
    """A tiny random model in a folder, and STEPS batches for it."""

    def __init__(self, lockstep, family="gpt2", dtype=torch.float32):
        torch.manual_seed(0)
        self.lockstep, self.folder, self.classifies = lockstep, lockstep.folder / "base", "bert" in family
        config = transformers.AutoConfig.for_model(family, **COMMON, **FAMILIES[family])
        config.num_labels = CLASSES if self.classifies else 2
        kind = "SequenceClassification" if self.classifies else "CausalLM"
        self.auto, self.auto_peft = (
            getattr(transformers, f"AutoModelFor{kind}"),
            getattr(peft, f"AutoPeftModelFor{kind}"),
        )
        self.auto.from_config(config).to(dtype).save_pretrained(self.folder)
        self.inputs = torch.randint(5, VOCABULARY, (STEPS * BATCH, TOKENS))
        self.labels = torch.arange(len(self.inputs)) % CLASSES if self.classifies else self.inputs.roll(-1, 1)
        self.source = self.as_table() if self.classifies else lockstep.npy(self.inputs, self.labels)

    def as_table(self):
        words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *(f"w{index}" for index in range(5, VOCABULARY))]
        tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
        tokenizer.save_pretrained(self.folder)
        self.inputs[:, 0], self.inputs[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
        texts = [" ".join(words[token] for token in ids[1:-1]) for ids in self.inputs]
        path = self.lockstep.folder / "texts.csv"
        path.write_text("text,label\n" + "".join(f"{t},class {y}\n" for t, y in zip(texts, self.labels, strict=True)))
        return {"format": "csv", "path": path, "label": "label", "text": "text", "context": TOKENS}

    def adapt(self, **options):
        """PEFT's model with an adapter whose B is not zero, and the folder that holds it."""
        task = "SEQ_CLS" if self.classifies else "CAUSAL_LM"
        options = {"r": 3, "lora_alpha": 5, "target_modules": "all-linear", "task_type": task} | options
        with warnings.catch_warnings(action="ignore"):
            model = self.auto.from_pretrained(self.folder, dtype=torch.float32)
            model = peft.get_peft_model(model, peft.LoraConfig(**options, init_lora_weights=False))
            model.save_pretrained(self.lockstep.folder / "adapter")
        return model, self.lockstep.folder / "adapter"

    def config(self, model, changes=None, name="run"):
        data = {"train": self.source, "shuffle": False}
        setting = {"data": data, "model": model, "optimizer": SGD, "train.global_batch": BATCH, "train.steps": STEPS}
        return self.lockstep.config(setting | (changes or {}), name=name)

    def train(self, model, optimizer=None):
        batches = zip(self.inputs.split(BATCH), self.labels.split(BATCH), strict=True)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        return train_in_pytorch(model, optimizer or sgd(trained), batches, cross_entropy)

    @torch.no_grad()
    def logits(self, model):
        return model.eval()(self.inputs).logits.float()

    def export(self, run, *flags, name="export"):
        self.lockstep.run("export", run.dir, self.lockstep.folder / name, *flags)
        return self.lockstep.folder / name

    def load_merged(self, folder):
        model, report = self.auto.from_pretrained(folder, output_loading_info=True)
        assert not any(report.values())
        return model


def assert_follows_peft(base, changes=None, *, ranks=None, peft_warns=False, **options):
    model, adapter = base.adapt(**options)
    run = base.config({"init_from": adapter}, changes)
    assert "0 missing, 0 unused" in base.lockstep.train(run, ranks=ranks).stdout
    assert run.losses() == pytest.approx(base.train(model), abs=1e-4)

    ours = base.export(run, "--adapter", name="ours")
    with warnings.catch_warnings(action="ignore" if peft_warns else "error"):
        loaded = base.auto_peft.from_pretrained(ours, dtype=torch.float32)
    torch.testing.assert_close(base.logits(loaded), base.logits(model), rtol=0, atol=1e-3)
    torch.testing.assert_close(base.logits(base.load_merged(base.export(run))), base.logits(model), rtol=0, atol=1e-3)
    return run, model


@pytest.mark.parametrize("family", FAMILIES)
def test_from_the_same_adapter_ten_steps_and_both_exports_follow_peft(lockstep, family):
    run, model = assert_follows_peft(Base(lockstep, family))
    theirs = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    ours = load_file(lockstep.folder / "ours/adapter_model.safetensors")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4, check_dtype=False)
    plan = json.loads(lockstep.run("plan", run.config, "--json", "--fresh").stdout)
    assert plan["trained_parameters"] == model.get_nb_trainable_parameters()[0]


OPTIONS = {
    "a list with a name of another model": {"target_modules": ["v_proj", "mlp.up_proj", "c_attn"], "use_rslora": True},
    "a regex": {"target_modules": r".*\.1\.self_attn\.(q|o)_proj", "modules_to_save": ["norm", "layers.0.mlp"]},
    "some blocks": {"target_modules": ["q_proj", "k_proj"], "layers_to_transform": [1], "exclude_modules": ["k_proj"]},
    "a tied head": {"target_modules": ["down_proj", "lm_head"], "peft_warns": True},
    "a tied table": {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS.keys())
def test_pefts_options_are_followed(lockstep, options):
    assert_follows_peft(Base(lockstep, "llama"), **options)


@pytest.mark.parametrize("reproducible", [False, True])
def test_a_bf16_base_follows_peft_on_three_ranks_with_micro_batches(lockstep, reproducible):
    changes = {"train.micro_batch": 1, "train.reproducible": reproducible}
    assert_follows_peft(Base(lockstep, "llama", torch.bfloat16), changes, ranks=3)


def test_a_new_adapter_starts_as_pefts_and_its_small_update_survives_the_merge(lockstep):
    base = Base(lockstep, dtype=torch.bfloat16)
    run = base.config({"init_from": base.folder, "lora": {}}, {"train.steps": 1, "optimizer.lr": 1e-4})
    assert "warning" not in lockstep.train(run).stderr
    original = base.auto.from_pretrained(base.folder, dtype=torch.float32)
    assert run.losses()[1] == pytest.approx(cross_entropy(base.logits(original)[:BATCH], base.labels[:BATCH]), abs=1e-4)

    adapter = base.export(run, "--adapter", name="ours")
    config = json.loads((adapter / "adapter_config.json").read_text())
    expected = {"r": 16, "lora_alpha": 32, "lora_dropout": 0, "base_model_name_or_path": str(base.folder)}
    assert {key: config[key] for key in expected} == expected
    assert config["target_modules"] == ["c_attn", "c_fc", "c_proj"]
    tensors = load_file(adapter / "adapter_model.safetensors")
    a, b = (tensors[f"base_model.model.transformer.h.1.mlp.c_proj.lora_{which}.weight"] for which in "AB")
    assert 0.95 < a.abs().max() * 64**0.5 <= 1

    merged = base.load_merged(base.export(run))
    before, after = (model.transformer.h[1].mlp.c_proj.weight.detach() for model in (original, merged))
    update = 2 * (b @ a).T
    assert ((before + update).bfloat16() == before).float().mean() > 0.9
    assert (after - before - update).norm() < 0.01 * update.norm()


def test_dropout_acts_on_the_adapters_input_and_only_in_training(lockstep):
    # With W = 0, A = B = I and inputs of 1, an output is 0 or 1 / (1 - p). Against 1, the mean square is p / (1 - p).
    width, p = 64, 0.2
    tensors = {"0.weight": torch.zeros(width, width)} | {f"0.lora_{one}.weight": torch.eye(width) for one in "AB"}
    save_file(tensors, lockstep.folder / "start.safetensors")
    samples = lockstep.npy(torch.ones(256, width), torch.ones(256, width))
    model = {
        "layers": [{"type": "linear", "out_features": width, "bias": False}],
        "init_from": "start.safetensors",
        "lora": {"r": width, "alpha": width, "dropout": p},
    }
    changes = {"data": {"train": samples, "eval": samples}, "model": model, "loss": {"type": "mse"}}
    run = lockstep.config(
        changes | {"optimizer": {"type": "sgd", "lr": 0}, "train.global_batch": 256, "train.steps": 1}
    )
    lockstep.train(run)
    assert run.losses()[1] == pytest.approx(p / (1 - p), abs=0.01)
    assert run.events("eval")[-1]["loss"] == 0


def test_the_backward_pass_drops_what_the_forward_pass_dropped(lockstep):
    # One sample of ones goes through a weight that trains, and then through W = 0 and A = B = I. Its target is 0.
    width, p = 64, 0.5
    tensors = {name: torch.eye(width) for name in ("0.weight", "1.lora_A.weight", "1.lora_B.weight")}
    save_file(tensors | {"1.weight": torch.zeros(width, width)}, lockstep.folder / "start.safetensors")
    model = {
        "layers": [{"type": "linear", "out_features": width, "bias": False}] * 2,
        "init_from": "start.safetensors",
        "lora": {"r": width, "alpha": width, "dropout": p, "modules_to_save": ["0"]},
    }
    changes = {"data.train": lockstep.npy(torch.ones(1, width), torch.zeros(1, width)), "model": model}
    changes |= {"loss": {"type": "mse"}, "optimizer": {"type": "sgd", "lr": 1}, "train.steps": 1}
    run = lockstep.config(changes | {"train.global_batch": 1})
    lockstep.train(run)

    ours = {name: torch.from_numpy(run.weights()[name]) for name in tensors}
    kept = ours["1.lora_B.weight"].diagonal() != 1  # B's gradient comes from what the forward pass stored.
    assert 0 < kept.sum() < width
    first, a, b = (tensor.requires_grad_() for tensor in tensors.values())
    (b @ a @ (first @ torch.ones(width) * kept / (1 - p))).square().mean().backward()
    torch.testing.assert_close(ours, {name: tensor.detach() - tensor.grad for name, tensor in tensors.items()})


def test_a_run_resumes_without_its_base_and_others_go_on_from_its_checkpoint_and_exports(lockstep):
    base = Base(lockstep)
    model = {"init_from": base.folder, "lora": {"r": 2, "dropout": 0.1, "target_modules": ["c_attn"]}}
    whole, halves = (base.config(model, {"optimizer.ema_decay": 0.5}, name) for name in ("whole", "halves"))
    lockstep.train(whole)
    adapter, merged = base.export(whole, "--adapter", name="ours"), base.export(whole)
    averaged = base.logits(base.auto_peft.from_pretrained(adapter))
    loss = cross_entropy(averaged[:BATCH], base.labels[:BATCH])
    for index, source in enumerate([adapter, whole.checkpoint(), merged]):
        further = base.config({"init_from": source}, {"train.steps": 1}, f"further-{index}")
        lockstep.train(further, *([] if source == merged else ["--set", "model.lora.dropout=0"]))
        assert further.losses()[1] == pytest.approx(loss, abs=1e-4)
        assert ("lora" in json.loads((further.dir / "config.json").read_text())["model"]) == (source != merged)

    lockstep.train(halves, "--set", "train.steps=5")
    for key in "r", "alpha":
        assert f"model.lora.{key}: was" in lockstep.train(halves, "--set", f"model.lora.{key}=4", exit_code=2).stderr
    shutil.rmtree(base.folder)
    lockstep.train(halves)
    assert halves.losses() == whole.losses()


def test_what_would_not_be_lora_as_asked_is_refused(lockstep):
    base = Base(lockstep)
    mistakes = [
        ({"target_modules": ["c_attn", "q_proj"]}, ['"q_proj"', '"transformer.h.0.mlp.c_fc"']),
        ({"target_modules": "c_attn"}, ["regex for the whole name"]),
        ({"target_modules": "c_(attn"}, ["no regex"]),
        ({"target_modules": ["wte"]}, ["only linear layers"]),
        ({"modules_to_save": ["norm"]}, ['"transformer.ln_f"']),
        ({"modules_to_save": ["lm_head"]}, ["tied"]),
        ({"use_dora": True}, ["use_dora", "not supported"]),
    ]
    for lora, words in mistakes:
        message = lockstep.train(base.config({"init_from": base.folder, "lora": lora}), exit_code=2).stderr
        assert all(word in message for word in words), message

    model = {"init_from": base.folder, "lora": {}}
    others = [
        (model | {"init_from": None, "type": "gpt2", "n_layer": 1, "n_embd": 12}, {}, "random"),
        (model | {"tie_word_embeddings": False}, {}, '"lm_head.weight"'),
        (model, {"optimizer.freeze": ["*", "!*lora*", "!*ln_f*"]}, "modules_to_save"),
    ]
    for model, changes, word in others:
        assert word in lockstep.train(base.config(model, changes), exit_code=2).stderr

    plain = base.config({"init_from": base.folder}, {"train.steps": 1})
    lockstep.train(plain)
    assert "model.lora" in lockstep.run("export", plain.dir, "out", "--adapter", exit_code=2).stderr


def test_an_adapter_that_would_not_be_followed_is_refused(lockstep):
    base = Base(lockstep)
    _, adapter = base.adapt()
    config = json.loads((adapter / "adapter_config.json").read_text())
    for lora, word in ({"alpha": 7}, "scale"), ({"target_modules": ["c_attn"]}, "c_fc.lora_A"):
        assert word in lockstep.train(base.config({"init_from": adapter, "lora": lora}), exit_code=2).stderr

    keys = {"use_dora": True, "rank_pattern": {"c_fc": 2}, "bias": "all", "init_lora_weights": "pissa"}
    keys |= {"peft_type": "IA3", "a_later_key": 1, "base_model_name_or_path": "/not/there"}
    for key, value in keys.items():
        (adapter / "adapter_config.json").write_text(json.dumps(config | {key: value}))
        assert key in lockstep.train(base.config({"init_from": adapter}), exit_code=2).stderr

    (adapter / "adapter_config.json").write_text(json.dumps(config))
    tensors = load_file(adapter / "adapter_model.safetensors")
    save_file(
        tensors | {"base_model.model.transformer.ln_f.bias": torch.ones(16)}, adapter / "adapter_model.safetensors"
    )
    assert "ln_f.bias" in lockstep.train(base.config({"init_from": adapter}), exit_code=2).stderr


def test_an_export_neither_mixes_with_another_kind_nor_overwrites_its_base(lockstep):
    base = Base(lockstep)
    first = base.config({"init_from": base.folder}, {"train.steps": 1}, "first")
    lockstep.train(first)
    own_base = base.export(first, name="own-base")
    run = base.config({"init_from": own_base, "lora": {}}, {"train.steps": 1})
    lockstep.train(run)
    assert "base model" in lockstep.run("export", run.dir, own_base, "--adapter", exit_code=2).stderr

    listings = [{path.name for path in base.export(run, *flags).iterdir()} for flags in ([], ["--adapter"], [])]
    merged = {"config.json", "model.safetensors"}
    assert listings == [merged, {"adapter_config.json", "adapter_model.safetensors", "lockstep.json"}, merged]

    base.export(run, name="own-base")
    assert "other weights" in lockstep.run("export", run.dir, "late", "--adapter").stderr


def test_groups_and_freeze_pick_adapters_by_their_names(lockstep):
    base = Base(lockstep, "llama")
    model, adapter = base.adapt()
    groups = [{"params": ["*.mlp.*.lora_B.weight"], "lr": 0.03}]
    run = base.config({"init_from": adapter}, {"optimizer.groups": groups, "optimizer.freeze": ["*.lora_A.*"]})
    lockstep.train(run)

    in_mlp = {name: weight for name, weight in model.named_parameters() if "lora_B" in name and ".mlp." in name}
    others = [weight for name, weight in model.named_parameters() if "lora_B" in name and name not in in_mlp]
    optimizer = sgd([{"params": list(in_mlp.values()), "lr": 0.03}, {"params": others}])
    assert run.losses() == pytest.approx(base.train(model, optimizer), abs=1e-4)
    loaded = base.auto_peft.from_pretrained(base.export(run, "--adapter"))
    torch.testing.assert_close(base.logits(loaded), base.logits(model), rtol=0, atol=1e-3)


def test_a_new_head_trains_and_goes_into_the_adapter(lockstep):
    base = Base(lockstep, "distilbert")
    body = base.auto.from_pretrained(base.folder).base_model
    body.config.num_labels = 2
    body.save_pretrained(base.folder)
    run = base.config({"init_from": base.folder, "lora": {"r": 2}})
    assert "warning" not in lockstep.train(run).stderr
    assert f"num_labels={CLASSES}" in lockstep.run("export", run.dir, "ours", "--adapter").stderr

    lockstep.run("predict", run.dir, base.source["path"], "--out", "logits.npy")
    loaded = base.auto_peft.from_pretrained(lockstep.folder / "ours", num_labels=CLASSES)
    torch.testing.assert_close(torch.from_numpy(np.load(lockstep.folder / "logits.npy")), base.logits(loaded))
