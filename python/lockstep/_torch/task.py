"""How `fit` calls a module on the user's arrays, and which loss suits their labels."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from lockstep._arrays import to_array, to_arrays
from lockstep._error import Error
from lockstep._torch.archive import failure_on
from lockstep._torch.example import SAMPLES, Example, arguments_of
from lockstep._torch.working_copy import working_copy

Array = NDArray[Any]
MOST_ATTEMPTS = 256


@dataclass(frozen=True)
class Task:
    inputs: dict[str, Array]
    labels: Array | None
    example: Example
    loss: str


def find_task(module: nn.Module, given: Any, given_labels: Any, loss: str | None) -> Task:
    inputs = to_arrays(given)
    labels = None if given_labels is None else to_array(given_labels, "labels")
    if isinstance(inputs, dict) and labels is None and "labels" in inputs and len(inputs) > 1:
        labels, loss = inputs.pop("labels"), loss or "model"
        labels_argument: str | None = "labels"
    else:
        labels_argument = None if labels is None else _labels_argument(module, inputs, labels, loss)

    names = list(inputs) if isinstance(inputs, dict) else _positional_names(module, len(inputs))
    named = dict(zip(names, inputs.values() if isinstance(inputs, dict) else inputs, strict=True))
    lengths = {name: len(array) for name, array in named.items()} | ({} if labels is None else {"labels": len(labels)})
    if len(set(lengths.values())) != 1:
        raise Error(f"the inputs and the labels must have as many samples each, but have {lengths}")

    arguments = named | ({labels_argument: labels} if labels_argument and labels is not None else {})
    example, output = _call(module, arguments, positional=0 if isinstance(inputs, dict) else len(inputs))
    tensors = [leaf for leaf in pytree.tree_leaves(output) if isinstance(leaf, Tensor)]
    if loss is None and (labels is None or labels_argument) and any(tensor.dim() == 0 for tensor in tensors):
        loss = "model"
    logits = [output["logits"]] if isinstance(output, Mapping) and "logits" in output else []
    return Task(named, labels, example, loss or _choose_loss([*logits, *tensors], labels, example.batch))


def _positional_names(module: nn.Module, count: int) -> list[str]:
    names = list(arguments_of(module))[:count]
    if len(names) < count and count > 1:
        raise Error(f"fit got {count} inputs, but forward names only the arguments {names}")
    return names or ["input"]


def _labels_argument(module: nn.Module, inputs: Any, labels: Array, loss: str | None) -> str | None:
    """The argument of `forward` that takes the labels, if the module computes its loss from them."""
    arguments = arguments_of(module)
    taken = set(inputs) if isinstance(inputs, dict) else set(list(arguments)[: len(inputs)])
    left = [name for name in arguments if name not in taken]
    required = [name for name in left if arguments[name].default is arguments[name].empty]
    if taken & arguments.keys() and len(required) == 1:
        return required[0]
    optional = next((name for name in left if name in ("labels", "label", "targets", "target", "y")), None)
    if loss == "model":
        return optional or (
            "labels" if isinstance(inputs, dict) and not taken & arguments.keys() else next(iter(left), None)
        )
    # The loss of transformers' classifiers is also lockstep's, which has metrics.
    is_classifier = labels.ndim == 1 and type(module).__module__.startswith("transformers.")
    return optional if loss is None and not is_classifier else None


def _call(module: nn.Module, arrays: dict[str, Array], *, positional: int) -> tuple[Example, Any]:
    """Integers may be ids or plain numbers. The module tells, by what it accepts."""
    forms = [_forms_of(array[:SAMPLES]) for array in arrays.values()]
    failures = []
    for choice in itertools.islice(itertools.product(*forms), MOST_ATTEMPTS):
        tensors = dict(zip(arrays, map(torch.from_numpy, choice), strict=True))
        if positional:
            in_order = Example.of(module, tuple(tensors.values())).args
            example = Example(
                in_order[:positional], dict(zip(list(tensors)[positional:], in_order[positional:], strict=True))
            )
        else:
            example = Example.of(module, tensors)
        with working_copy(module, training=True), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            copy = example.first(example.batch)
            try:
                return example, module(*copy.args, **copy.kwargs)
            except Exception as error:
                failures.append((example, error))
    # A complaint about a dtype is our doing.
    example, cause = next((one for one in failures if "type" not in str(one[1])), failures[0])
    raise failure_on(example, module, cause) from cause


def _forms_of(array: Array) -> list[Array]:
    """What lockstep can make of it, the most literal first."""
    floats = array.astype(np.float32)
    if array.dtype == np.uint8:
        # For a model that takes floats, it scales bytes as torchvision's ToTensor does.
        return [array.copy(), array.astype(np.int64), floats / 255]
    if array.dtype.kind == "b":
        return [array.copy(), array.astype(np.int64), floats]
    return [floats] if array.dtype.kind == "f" else [array.astype(np.int64), floats]


def _choose_loss(outputs: list[Tensor], labels: Array | None, batch: int) -> str:
    shapes = [list(output.shape) for output in outputs]
    if labels is None:
        raise Error(f"fit needs labels, since forward returns no loss: its outputs' shapes are {shapes}")
    scores = next((output for output in outputs if output.shape[:1] == (batch,)), None)
    if scores is None:
        raise Error(
            f"forward neither takes the labels nor returns a row for each sample: for {batch}, it gives {shapes}\n"
            "  If that is its loss, pass no labels."
        )
    if scores.numel() != batch * labels[0].size:
        return "cross_entropy"
    is_binary = labels.min() == 0 and labels.max() == 1 and bool(((labels == 0) | (labels == 1)).all())
    return "bce_with_logits" if is_binary and not _is_probability(scores) else "mse"


def _is_probability(scores: Tensor) -> bool:
    node = scores.grad_fn
    while node is not None and node.name().startswith(("Squeeze", "View", "Reshape", "Select")):
        node = node.next_functions[0][0]
    return node is not None and node.name().startswith(("Sigmoid", "Softmax"))
