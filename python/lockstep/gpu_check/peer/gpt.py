"""GPT-2 with PyTorch's fused attention, in the names of lockstep's preset."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional


def projection(inputs: int, outputs: int, spread: float = 0.02) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=spread)
    nn.init.zeros_(layer.bias)
    return layer


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, last_spread: float) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn = projection(width, 3 * width)
        self.c_proj = projection(width, width, last_spread)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.c_attn(x).chunk(3, dim=2))
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        result: Tensor = self.c_proj(attended.transpose(1, 2).flatten(2))
        return result


class Block(nn.Module):
    def __init__(self, width: int, heads: int, last_spread: float) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads, last_spread)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            OrderedDict(
                c_fc=projection(width, 4 * width),
                act=nn.GELU(approximate="tanh"),
                c_proj=projection(4 * width, width, last_spread),
            )
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.ln_1(x))
        fed: Tensor = self.mlp(self.ln_2(x))
        return x + fed


class Gpt2(nn.Module):
    """Takes the keys of lockstep's preset, and gives one row of scores for each token of the batch."""

    def __init__(self, n_layer: int, n_head: int, n_embd: int, n_positions: int, vocab_size: int) -> None:
        super().__init__()
        self.wte = nn.Embedding(vocab_size, n_embd)
        self.wpe = nn.Embedding(n_positions, n_embd)
        self.h = nn.Sequential(*(Block(n_embd, n_head, 0.02 / (2 * n_layer) ** 0.5) for _ in range(n_layer)))
        self.ln_f = nn.LayerNorm(n_embd)
        for table in self.wte, self.wpe:
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.ln_f(self.h(self.wte(ids) + self.wpe.weight[: ids.shape[1]]))
        return functional.linear(x.flatten(0, 1), self.wte.weight)
