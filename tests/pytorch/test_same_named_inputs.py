"""A recommender with a table for each input of ids. Two are large enough for sparse updates, and one is not."""

import numpy as np
import pytest
import torch
from comparison import STEPS, close_to
from safetensors.torch import load_file, save_file

BATCH, SAMPLES = 7, 30
ROWS = {"user": 500, "item": 300, "day": 7}


class Recommender(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items, self.days = (torch.nn.Embedding(rows, 4) for rows in ROWS.values())
        self.head = torch.nn.Linear(14, 1)

    def forward(self, user, item, day, price):
        return self.head(torch.cat([self.users(user), self.items(item), self.days(day), price], 1).tanh())


@pytest.mark.parametrize(
    ("ranks", "train"), [(1, {}), (3, {"micro_batch": 2}), (2, {"micro_batch": 2, "reproducible": True})]
)
def test_tables_on_separate_inputs_train_as_in_pytorch(lockstep, ranks, train):
    torch.manual_seed(0)
    model = Recommender()
    save_file(model.state_dict(), lockstep.folder / "initial.safetensors")
    # Few distinct ids, so that they recur within a batch and in both inputs.
    inputs = {name: torch.randint(12, (SAMPLES,)) * 23 % rows for name, rows in ROWS.items()}
    inputs["price"], ratings = torch.randn(SAMPLES, 2), torch.randn(SAMPLES, 1)
    for name, array in (inputs | {"ratings": ratings}).items():
        np.save(lockstep.folder / name, array)
    tables = [
        {"type": "embedding", "name": f"{name}s", "inputs": [name], "num_embeddings": rows, "embedding_dim": 4}
        for name, rows in ROWS.items()
    ]
    joined = {"type": "concat", "inputs": ["users", "items", "days", "price"]}
    run = lockstep.config(
        {
            "data.train": {
                "format": "npy",
                "inputs": {name: f"{name}.npy" for name in inputs},
                "labels": "ratings.npy",
            },
            "data.shuffle": False,
            "model.layers": [*tables, joined, {"type": "tanh"}, {"type": "linear", "name": "head", "out_features": 1}],
            "model.init_from": "initial.safetensors",
            "loss.type": "mse",
            "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0},
            "train": {"global_batch": BATCH, "steps": STEPS, "log_every": 1, "threads": 1} | train,
        }
    )
    lockstep.train(run, ranks=ranks)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batches = torch.arange(SAMPLES).split(BATCH)
    for step, loss in run.losses().items():
        batch = batches[(step - 1) % len(batches)]
        expected = torch.nn.functional.mse_loss(model(**{name: x[batch] for name, x in inputs.items()}), ratings[batch])
        assert loss == close_to(expected.item())
        optimizer.zero_grad()
        expected.backward()
        optimizer.step()
    torch.testing.assert_close(
        load_file(run.checkpoint(STEPS) / "model.safetensors"), model.state_dict(), rtol=0, atol=1e-4
    )
