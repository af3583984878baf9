"""Makes a pass repeatable outside PyTorch. src/setup/self_check/without_randomness.cpp does the same to a program.

A mask, as of dropout or stochastic depth, is replaced by its mean. Any other draw is recorded, and given to lockstep.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

MASKS = {"bernoulli_.float", "bernoulli.p"}
DRAWS = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "random", "uniform", "normal"),
    *("bernoulli", "binomial", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "poisson"),
    *("_standard_gamma", "_sample_dirichlet"),
}


def is_draw(op: object) -> bool:
    name = getattr(op, "__name__", "")
    return name not in MASKS and name.partition(".")[0].removesuffix("_") in DRAWS


def draws_in(graph: fx.GraphModule) -> Iterator[str]:
    """The names of the nodes that draw, in the order in which they run."""
    for node in graph.graph.nodes:
        if node.op == "call_function" and is_draw(node.target):
            yield node.name
        for argument in node.all_input_nodes:
            if argument.op == "get_attr" and isinstance(inner := getattr(graph, argument.target, None), fx.GraphModule):
                yield from draws_in(inner)


class Draws(TorchDispatchMode):
    """It works below autograd, so it also sees the dropout inside attention and recurrent layers."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.recorded: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in MASKS:
            mean = args[1] if len(args) > 1 else 0.5
            return args[0].fill_(mean) if func.__name__ == "bernoulli_.float" else torch.full_like(args[0], mean)
        if func.__name__.startswith("rrelu_with_noise") and "backward" not in func.__name__ and len(args) > 4:
            slope = (args[2] + args[3]) / 2
            args = (*args[:2], slope, slope, *args[4:])
        result = func(*args, **kwargs)
        if is_draw(func):
            self.recorded.append(result.clone(memory_format=torch.contiguous_format))
        return result


class NoAlphaDropout(TorchFunctionMode):
    """The mean of its mask does not make it the identity."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if "alpha_dropout" in getattr(func, "__name__", "") else func(*args, **(kwargs or {}))
