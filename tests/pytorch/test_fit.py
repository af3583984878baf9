"""`fit` against the training loop that its user would have written."""

import copy
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import lockstep as package
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import BUILD, ROOT
from jupyter_client.manager import start_new_kernel
from torch import nn

SAMPLES = 12
RATE = 0.1


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOCKSTEP_BIN", str(BUILD / "lockstep"))
    torch.manual_seed(0)


def fit(module, *data, steps=3, **options):
    train = {"steps": steps, "threads": 1}
    return package.fit(module, *data, optimizer={"type": "sgd", "lr": RATE}, train=train, device="cpu", **options)


def trained_by_pytorch(module, loss_of, steps=3):
    twin = copy.deepcopy(module).float()
    optimizer = torch.optim.SGD(twin.parameters(), RATE)
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(twin).backward()
        optimizer.step()
    return twin


def assert_same_state(module, expected):
    torch.testing.assert_close(module.state_dict(), expected.state_dict(), atol=1e-5, rtol=1e-4, check_dtype=False)


def test_a_second_fit_goes_on_from_the_first_ones_weights_in_a_new_folder():
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))
    x, y = torch.randn(4, SAMPLES).T, torch.arange(SAMPLES) % 3
    expected = trained_by_pytorch(module, lambda net: F.cross_entropy(net(x), y), steps=6)

    first = fit(module, x, y)
    second = fit(torch.compile(module), x.double().numpy(), y.numpy().astype(np.uint8))

    assert first.path != second.path
    assert_same_state(module, expected)
    torch.testing.assert_close(second.state_dict(), module.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(second.predict(x), expected.eval()(x), atol=1e-5, rtol=1e-4)


def test_a_run_in_the_given_folder_is_moved_aside_and_not_resumed(tmp_path):
    module, x, y = nn.Linear(4, 1), torch.randn(SAMPLES, 4), torch.randn(SAMPLES)
    expected = trained_by_pytorch(module, lambda net: F.mse_loss(net(x)[:, 0], y), steps=6)
    for _ in range(2):
        fit(module, x, y, run_dir="mine")
    assert_same_state(module, expected)
    assert (tmp_path / "mine/previous/run-1/metrics.jsonl").exists()


def test_fits_in_several_threads_keep_apart():
    modules, x, y = [nn.Linear(4, 3) for _ in range(3)], torch.randn(SAMPLES, 4), torch.arange(SAMPLES) % 3
    expected = [trained_by_pytorch(module, lambda net: F.cross_entropy(net(x), y)) for module in modules]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda module: fit(module, x, y), modules))
    for module, twin in zip(modules, expected, strict=True):
        assert_same_state(module, twin)


def test_a_users_own_checkpoints_are_not_moved_and_the_copy_of_the_data_is_private(tmp_path):
    module, x, y = nn.Linear(4, 1), torch.randn(SAMPLES, 4), torch.randn(SAMPLES)
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/best.pt").touch()
    with pytest.raises(package.Error, match="checkpoints is not from a run"):
        fit(module, x, y, run_dir=".")
    assert stat.S_IMODE((fit(module, x, y).path / "fit-1").stat().st_mode) == 0o700


def test_one_hot_labels_are_classes_and_a_table_may_mix_dtypes():
    module, x, y = nn.Linear(4, 3), torch.randn(SAMPLES, 4), torch.arange(SAMPLES) % 3
    expected = trained_by_pytorch(module, lambda net: F.cross_entropy(net(x), y))
    fit(module, x.numpy().astype(object), F.one_hot(y))
    assert_same_state(module, expected)


def test_bytes_that_are_also_the_labels_are_both_scaled_and_fit_says_so(capsys):
    module, x = nn.Linear(4, 4), torch.randint(256, (SAMPLES, 4), dtype=torch.uint8)
    expected = trained_by_pytorch(module, lambda net: F.mse_loss(net(x / 255), x / 255))
    fit(module, x, x)
    assert_same_state(module, expected)
    assert capsys.readouterr().out.count("divided by 255") == 2


class Returning(nn.Linear):
    def __init__(self, finish, outputs=3):
        super().__init__(4, outputs)
        self.finish = finish

    def forward(self, x):
        return self.finish(super().forward(x))


ROWS, CLASSES = torch.linspace(-1, 1, 4 * SAMPLES).view(-1, 4), torch.arange(SAMPLES) % 3


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("module", "labels", "message"),
    [
        (Returning(lambda x: x.sigmoid()[:, 0], 1), CLASSES % 2, "ends in a sigmoid"),
        (Returning(lambda x: (x, x.square().mean())), CLASSES, "does not add to the loss"),
        (Returning(lambda x: {"generator": x.mean(), "critic": -x.mean()}), None, "all weights descend the first"),
    ],
)
def test_a_doubtful_loss_gets_a_warning(module, labels, message):
    with pytest.raises(UserWarning, match=message):
        fit(module, ROWS, labels)


@pytest.mark.parametrize(
    ("inputs", "labels", "options", "message"),
    [
        (ROWS, np.array(["cat", "dog"] * 6), {}, "np.unique"),
        (ROWS, ROWS[:, 0], {}, "needs class numbers"),
        (ROWS, ROWS[:, :3].softmax(1), {}, "ends in a log_softmax"),
        ((ROWS > 0).byte(), CLASSES, {}, "only 0 and 1, but is uint8"),
        (torch.utils.data.TensorDataset(ROWS, CLASSES), None, {}, "Stack all samples"),
        (ROWS, CLASSES, {"data": {"eval": (ROWS, CLASSES)}}, "data.eval names files"),
    ],
)
def test_data_that_does_not_suit_is_refused_with_the_fix(inputs, labels, options, message):
    with pytest.raises(package.Error, match=message):
        fit(Returning(lambda x: x.log_softmax(1)), inputs, labels, **options)


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(5, 4), nn.Embedding(5, 4)
        self.items.weight = self.users.weight
        self.context, self.norm = nn.Linear(2, 4).requires_grad_(False), nn.BatchNorm1d(4).eval()

    def forward(self, user, item, counts):
        return (self.norm(self.users(user) + self.context(counts)) * self.items(item)).sum(-1)


def test_named_inputs_ties_dtypes_and_frozen_parts_are_kept_on_two_ranks():
    module = Recommender().double()
    nn.init.normal_(module.context.weight)
    frozen = module.context.weight.clone()
    user, item, counts = torch.randint(5, (SAMPLES,)), torch.randint(5, (SAMPLES,)), torch.randint(3, (SAMPLES, 2))
    clicked = torch.arange(SAMPLES) % 2 == 0
    expected = trained_by_pytorch(
        module, lambda net: F.binary_cross_entropy_with_logits(net(user, item, counts.float()), clicked.float())
    )
    inputs = {"counts": counts, "item": item.numpy().astype(np.int16), "user": user.to(torch.uint8)}

    run = fit(module, inputs, clicked, ranks=2)

    assert_same_state(module, expected)
    assert module.items.weight is module.users.weight and module.users.weight.dtype == torch.float64
    assert torch.equal(module.context.weight, frozen)
    for given in inputs, (user, item, counts):
        torch.testing.assert_close(run.predict(given), expected(user, item, counts.float()), atol=1e-5, rtol=1e-4)


class Autoencoder(nn.Sequential):
    def forward(self, x):
        return F.mse_loss(super().forward(x), x)


def test_a_module_that_returns_its_loss_needs_no_labels_and_gets_bytes_scaled():
    module, x = Autoencoder(nn.Linear(4, 2), nn.Linear(2, 4)), torch.randint(256, (SAMPLES, 4), dtype=torch.uint8)
    expected = trained_by_pytorch(module, lambda net: net(x / 255))
    fit(module, x)
    assert_same_state(module, expected)


class Smoothed(nn.Linear):
    def forward(self, x, targets=None):
        scores = super().forward(x)
        return scores, None if targets is None else F.cross_entropy(scores, targets, label_smoothing=0.3)


class Wrapper(nn.Sequential):
    def forward(self, **batch):
        return self[0](**batch)


def test_a_module_that_takes_labels_trains_on_its_own_loss():
    module, x, y = Smoothed(4, 3), torch.randn(SAMPLES, 4), torch.arange(SAMPLES) % 3
    expected = trained_by_pytorch(module, lambda net: net(x, y)[1], steps=6)
    with torch.inference_mode():
        fit(module, x, y)
    fit(Wrapper(module), {"x": x, "targets": y})
    assert_same_state(module, expected)


def test_a_language_model_of_transformers_gets_its_labels_and_shifts_them():
    from transformers import BatchEncoding, LlamaConfig, LlamaForCausalLM

    sizes = {
        "vocab_size": 11,
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    module, ids = LlamaForCausalLM(LlamaConfig(**sizes)).eval(), torch.randint(11, (SAMPLES, 5))
    inputs = BatchEncoding({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
    expected = trained_by_pytorch(module, lambda net: net(**inputs, labels=ids).loss)

    run = fit(module, inputs, ids)

    assert_same_state(module, expected)
    assert module.config.use_cache and not module.training
    torch.testing.assert_close(run.predict(inputs), expected(**inputs).logits, atol=1e-5, rtol=1e-4)


def test_a_refusal_leaves_the_weights_and_no_files(tmp_path):
    module = nn.Linear(4, 3)
    before = copy.deepcopy(module)
    with pytest.raises(package.Error, match="schedul") as raised:
        fit(module, torch.randn(SAMPLES, 4), torch.arange(SAMPLES) % 3, schedul={"type": "cosine"})
    assert raised.value.exit_code == 2
    assert_same_state(module, before)
    assert not list(tmp_path.glob("runs/*"))


CELL = """
import lockstep, torch
x, module = torch.randn(64, 4), torch.nn.Linear(4, 4)
before = module.weight.clone()
lockstep.fit(module, x, x.argmax(1), train={"steps": 10**8, "log_every": 1000}, guards={"stall": {"action": "off"}})
"""
NEXT_CELL = """
saved = lockstep.Run("runs/linear-1").state_dict()["weight"]
print(torch.equal(module.weight, saved), torch.equal(module.weight, before))
"""


def test_a_notebook_shows_the_bar_and_its_interrupt_puts_the_weights_back(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "IPYTHONDIR": str(tmp_path / "ipython")}
    kernel, client = start_new_kernel(startup_timeout=300, env=environment)

    def run_cell(code):
        text = ""

        def show(message):
            nonlocal text
            had_bar = "─" in text
            text += message["content"].get("text", "") + message["content"].get("ename", "")
            if "─" in text and not had_bar:
                kernel.interrupt_kernel()

        client.execute_interactive(code, timeout=300, output_hook=show, stop_on_error=False)
        return text

    try:
        text = run_cell(CELL)
        assert text.endswith("Interrupted") and "\x1b" not in text
        assert run_cell(NEXT_CELL) == "True False\n"
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
