"""BERT, DistilBERT and RoBERTa on a table's texts, against transformers' ...ForSequenceClassification."""

import json
import re
import shutil
import string

import numpy as np
import peft
import pytest
import tokenizers
import torch
import transformers
from downloads import not_downloaded
from exported import assert_moved_alike
from flowers import read_csv
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

from bench.reviews import make_reviews, write_csv
from bench.text_classifier import Comparison, compare

CONTEXT = 16
ODD = ["", "NA", " Spaces  around ", 'A "quoted",\nbroken line', "So long " * 20, "A [PAD] or <pad> in it", "Crème 🙂"]
ROWS = [*make_reviews(17, 0), *((text, "mixed") for text in ODD)]
TEXTS = [text for text, _ in ROWS]
CLASSES = ["bad", "good", "mixed"]
LABELS = torch.tensor([CLASSES.index(label) for _, label in ROWS])

BERT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
BERT |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
DISTILBERT = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}
DISTILBERT |= {"dropout": 0, "attention_dropout": 0, "seq_classif_dropout": 0}
SIZES = {"bert": BERT, "roberta": BERT, "distilbert": DISTILBERT}


def make_tokenizer(family, **options):
    texts = [text for text, _ in make_reviews(200, 5)]
    if family == "roberta":
        trained = tokenizers.ByteLevelBPETokenizer()
        trained.train_from_iterator(texts, 400, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
        model = json.loads(trained.to_str())["model"]
        return transformers.RobertaTokenizer(model["vocab"], [tuple(pair) for pair in model["merges"]], **options)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(re.findall(r"\w\w+", " ".join(texts).lower())))]
    pieces += [*",.!", *(mark + letter for mark in ("", "##") for letter in string.ascii_lowercase)]
    return transformers.BertTokenizer({piece: index for index, piece in enumerate(pieces)}, **options)


def save_model(folder, family, head=transformers.AutoModelForSequenceClassification, tokenizer=None, **options):
    torch.manual_seed(0)
    tokenizer = tokenizer or make_tokenizer(family)
    defaults = {"vocab_size": len(tokenizer), "max_position_embeddings": 24, "initializer_range": 0.3}
    model = head.from_config(transformers.AutoConfig.for_model(family, **SIZES[family] | defaults | options))
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def scores(model, tokenizer, texts=TEXTS):
    return model(**tokenizer(texts, padding=True, truncation=True, max_length=CONTEXT, return_tensors="pt")).logits


def configure(lockstep, changes=None, rows=ROWS, name="run"):
    path = write_csv(lockstep.folder / "t.csv", rows)
    source = {"format": "csv", "path": path, "label": "verdict", "text": "review", "context": CONTEXT}
    base = {"data.train": source, "data.shuffle": False, "model": {"init_from": lockstep.folder / "model"}}
    base |= {"optimizer": {"type": "sgd", "lr": 0}, "train.steps": 1, "train.global_batch": 12}
    return lockstep.config(base | (changes or {}), name=name)


def outputs(lockstep, run):
    lockstep.run("predict", run.dir, "t.csv", "--out", "outputs.npy")
    return torch.from_numpy(np.load(lockstep.folder / "outputs.npy"))


def load_export(lockstep, run):
    lockstep.run("export", run.dir, "export")
    _, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        lockstep.folder / "export", output_loading_info=True
    )
    assert not any(report.values())
    return transformers.pipeline("text-classification", str(lockstep.folder / "export"), device="cpu")


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


MODELS = {
    "bert": ("bert", {"hidden_act": "gelu_new", "layer_norm_eps": 0.01, "type_vocab_size": 3}, None, True),
    "bert that trains its padding, not packed": ("bert", {"pad_token_id": None}, None, False),
    "distilbert": ("distilbert", {"activation": "relu"}, None, True),
    "roberta on 3 ranks": ("roberta", {"type_vocab_size": 1}, 3, True),
}


@pytest.mark.parametrize(("family", "options", "ranks", "packing"), MODELS.values(), ids=MODELS.keys())
def test_steps_scores_and_the_export_follow_transformers(lockstep, family, options, ranks, packing):
    model, tokenizer = save_model(lockstep.folder / "model", family, num_labels=3, **options)
    initial = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    changes = {"optimizer": {"type": "sgd", "lr": 0.05, "momentum": 0.9}, "train.steps": 4}
    run = configure(lockstep, changes | {"data.train.packing": packing})
    assert "0 missing, 0 unused" in lockstep.train(run, ranks=ranks).stdout

    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for step, start in enumerate([0, 12, 0, 12], 1):
        optimizer.zero_grad()
        batch = slice(start, start + 12)
        loss = torch.nn.functional.cross_entropy(scores(model, tokenizer, TEXTS[batch]), LABELS[batch])
        loss.backward()
        optimizer.step()
        assert run.losses()[step] == pytest.approx(loss.item(), abs=1e-4)
    trained = load_file(run.checkpoint() / "model.safetensors")
    # The keys' bias adds the same to all of a query's scores, which the softmax undoes.
    assert_moved_alike(trained, model.state_dict(), initial, noisy=("key.bias", "k_lin.bias"))
    for name in (name for name in trained if name.endswith("_embeddings.weight")):
        assert_close(trained[name], model.state_dict()[name])

    shutil.rmtree(lockstep.folder / "model")
    expected = scores(model.eval(), tokenizer).detach()
    assert_close(outputs(lockstep, run), expected)
    answers = load_export(lockstep, run)(TEXTS, truncation=True, max_length=CONTEXT)
    assert [answer["label"] for answer in answers] == [CLASSES[index] for index in expected.argmax(1)]
    assert_close(torch.tensor([answer["score"] for answer in answers]), expected.softmax(1).amax(1))


@pytest.mark.parametrize(
    ("family", "head", "missing"),
    [
        ("bert", transformers.AutoModelForPreTraining, 2),
        ("bert", transformers.AutoModel, 2),
        ("distilbert", transformers.AutoModelForMaskedLM, 4),
        ("roberta", transformers.AutoModelForMaskedLM, 4),
        ("roberta", transformers.AutoModel, 4),
    ],
)
def test_a_pretrained_body_loads_under_its_old_names_and_without_its_head(lockstep, family, head, missing):
    model, _ = save_model(lockstep.folder / "model", family, head)
    file = lockstep.folder / "model/model.safetensors"
    old = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): tensor
        for name, tensor in load_file(file).items()
    }
    save_file(old | {f"{family}.embeddings.position_ids": torch.arange(24)[None]}, file)
    run = configure(lockstep)

    assert f"{missing} missing, 0 unused" in lockstep.train(run).stdout
    weights = load_file(run.checkpoint() / "model.safetensors")
    for name, tensor in model.base_model.state_dict().items():
        if family != "roberta" or "pooler" not in name:
            assert torch.equal(weights[f"{family}.{name}"], tensor)


def test_a_fine_tuned_head_keeps_its_classes_by_name_and_a_tokenizer_its_side_to_cut(lockstep):
    names = {0: "MIXED", 1: "GOOD", 2: "SPAM", 3: "BAD"}
    tokenizer = make_tokenizer("bert", truncation_side="left")
    model, _ = save_model(lockstep.folder / "model", "distilbert", tokenizer=tokenizer, id2label=names)
    run = configure(lockstep)
    lockstep.train(run)
    assert_close(outputs(lockstep, run), scores(model.eval(), tokenizer)[:, [3, 1, 0]].detach())


def test_numbered_labels_keep_a_fine_tuned_head_as_in_transformers(lockstep):
    model, tokenizer = save_model(lockstep.folder / "model", "roberta", id2label={0: "SAD", 1: "GLAD", 2: "MAD"})
    run = configure(lockstep, rows=list(zip(TEXTS, LABELS.tolist(), strict=True)))
    assert 'labels 0 to 2 are taken for the head\'s classes "SAD", "GLAD" and "MAD"' in lockstep.train(run).stdout
    assert_close(outputs(lockstep, run), scores(model.eval(), tokenizer).detach())


@pytest.mark.parametrize("lora", [None, {"r": 2}], ids=["whole", "lora"])
def test_a_number_is_standardised_for_the_loss_and_has_the_labels_units_in_an_export(lockstep, lora):
    model, tokenizer = save_model(lockstep.folder / "model", "distilbert", num_labels=1)
    labels = torch.tensor([3 + len(text) / 10 for text in TEXTS])
    changes = {"loss": {"type": "mse"}, "optimizer.lr": 0.01, "train.steps": 4, "model.lora": lora}
    run = configure(lockstep, changes, list(zip(TEXTS, labels.tolist(), strict=True)))
    lockstep.train(run)
    standardised = (labels - labels.mean()) / labels.std(correction=0)
    expected = (scores(model, tokenizer)[:, 0] - standardised)[:12].square().mean()
    assert run.losses()[1] == pytest.approx(expected.item(), rel=1e-4)

    predicted = outputs(lockstep, run)
    answers = load_export(lockstep, run)(TEXTS, truncation=True, max_length=CONTEXT)
    assert_close(torch.tensor([[answer["score"]] for answer in answers]), predicted)
    assert answers[0]["label"] == "verdict"
    sources = [lockstep.folder / "export", run.checkpoint()]
    if lora:
        sources.append(lockstep.folder / "adapter")
        lockstep.run("export", run.dir, "adapter", "--adapter")
        assert_close(scores(peft.PeftModel.from_pretrained(model, sources[-1]).eval(), tokenizer).detach(), predicted)

    # These labels have another mean and deviation.
    rows = list(zip(TEXTS, (2 * labels).tolist(), strict=True))
    for index, source in enumerate(sources):
        again = configure(lockstep, {"loss": {"type": "mse"}, "model.init_from": source}, rows, f"again{index}")
        lockstep.train(again)
        assert_close(outputs(lockstep, again), predicted)


@pytest.mark.parametrize("family", SIZES)
def test_a_new_model_starts_as_in_transformers_and_exports_with_its_own_tokenizer(lockstep, family):
    sizes = SIZES[family] | ({"sinusoidal_pos_embds": True} if family == "distilbert" else {})
    rows = [(text, "good" if label == "good" else "other") for text, label in ROWS]
    run = configure(lockstep, {"model": {"type": family} | sizes, "loss": {"type": "bce_with_logits"}}, rows)
    lockstep.train(run)
    pipeline = load_export(lockstep, run)

    fresh = transformers.AutoModelForSequenceClassification.from_config(pipeline.model.config).state_dict()
    for name, ours in load_file(run.checkpoint() / "model.safetensors").items():
        if ours.dim() == 1 or (family == "distilbert" and "position" in name):
            assert_close(ours, fresh[name][: len(ours)])
        elif ours.numel() >= 256:
            assert ours.std().item() == pytest.approx(0.02, rel=0.2)
            assert torch.equal(ours.any(1), fresh[name].any(1))

    run = configure(
        lockstep,
        {"model": {"type": family, "initializer_range": 0.3} | sizes, "loss": {"type": "bce_with_logits"}},
        rows,
        "wide",
    )
    lockstep.train(run)
    answers = load_export(lockstep, run)(TEXTS, truncation=True, top_k=None)
    chances = [[one["score"] for one in answer if one["label"] == "other"] for answer in answers]
    assert_close(torch.tensor(chances), outputs(lockstep, run).sigmoid())


@pytest.mark.parametrize("family", SIZES)
def test_each_dropout_spreads_the_loss_as_in_transformers(lockstep, family):
    """Each step has one row, with the same text and a new mask."""
    keys = [key for key in SIZES[family] if "dropout" in key] + ["classifier_dropout"] * (family != "distilbert")
    for key in keys:
        model, tokenizer = save_model(lockstep.folder / "model", family, num_labels=3, **{key: 0.1})
        changes = {"train.global_batch": 1, "train.steps": 600, "guards.stall.action": "off"}
        run = configure(lockstep, changes, [(TEXTS[0], label) for label in CLASSES], key)
        lockstep.train(run)
        ours = torch.tensor(list(run.losses().values())).view(-1, 3)
        with torch.no_grad():
            theirs = -scores(model.train(), tokenizer, [TEXTS[0]] * 1000).log_softmax(1)
        spreads = [(losses - losses.mean(0)).abs().mean().item() for losses in (ours, theirs)]
        assert spreads[0] == pytest.approx(spreads[1], rel=0.15), key


@pytest.mark.parametrize(
    "keys",
    [
        {"position_embedding_type": "relative_key"},
        {"is_decoder": True},
        {"hidden_act": "mish"},
        {"auto_map": {"AutoModel": "modeling.JinaBertModel"}},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_config_with_other_arithmetic_is_refused_by_its_key(lockstep, keys):
    save_model(lockstep.folder / "model", "bert")
    file = lockstep.folder / "model/config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))
    assert next(iter(keys)) in lockstep.train(configure(lockstep), exit_code=2).stderr


def test_a_context_beyond_robertas_positions_is_refused(lockstep):
    save_model(lockstep.folder / "model", "roberta")
    assert "at most 22" in lockstep.train(configure(lockstep, {"data.train.context": 23}), exit_code=2).stderr


def test_inits_recipe_ends_within_a_point_of_transformers(lockstep):
    """Without dropout and shuffling, since a model so small depends on its luck."""
    save_model(lockstep.folder / "model", "distilbert", initializer_range=0.05, max_position_embeddings=32)
    comparison = Comparison(
        model=str(lockstep.folder / "model"),
        overrides=["data.shuffle=false", "optimizer.lr=0.005"],
        executable=str(lockstep.executable),
    )
    result = compare(comparison, lockstep.folder)
    assert 0.6 < result["lockstep"] < 0.97
    assert result["lockstep"] == pytest.approx(result["transformers"], abs=0.0101)
    assert result["pipeline_agrees"] == 1


def test_the_real_distilbert_goes_through_init_train_predict_and_the_pipeline(lockstep):
    name = "distilbert/distilbert-base-uncased"
    try:
        snapshot_download(name, allow_patterns=["config.json", "model.safetensors", "tokenizer*.json", "vocab.txt"])
    except OSError as error:
        not_downloaded(f"{name} ({error})")
    write_csv(lockstep.folder / "t.csv", ROWS[:4] + ROWS[17:21])
    lockstep.run("init", "t.csv", "--from", name, "--out", "net.json")
    said = lockstep.run("train", "net.json", "--set", "train.epochs=1", "--set", "device=cpu").stdout
    assert "4 missing, 0 unused" in said
    lockstep.run("predict", "runs/net", "t.csv", "--out", "out.csv", "--keep", "review")
    lockstep.run("export", "runs/net", "export")

    pipeline = transformers.pipeline("text-classification", str(lockstep.folder / "export"), device="cpu")
    pipeline.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for row in read_csv(lockstep.folder / "out.csv"):
        (answer,) = pipeline(row["review"])
        assert answer["label"] == row["prediction"]
        assert answer["score"] == pytest.approx(float(row["p_" + answer["label"]]), abs=1e-4)
