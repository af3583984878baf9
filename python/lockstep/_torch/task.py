"""How `fit` calls a module on the user's arrays, and which loss suits their labels."""

import itertools
import warnings
from collections.abc import Iterable, Mapping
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
from lockstep._torch.default_loss import choose_loss, is_one_hot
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
    scalars: list[str]  # The keys of those that forward returns in a dict.


def find_task(module: nn.Module, given: Any, given_labels: Any, loss: str | None) -> Task:
    inputs = to_arrays(given)
    labels = None if given_labels is None else to_array(given_labels, "labels")
    if isinstance(inputs, dict) and labels is None and "labels" in inputs and len(inputs) > 1:
        labels, loss = inputs.pop("labels"), loss or "model"
        labels_argument: str | None = "labels"
    else:
        labels_argument = None if labels is None else _labels_argument(module, inputs, labels, loss)

    named = _by_name(module, inputs)
    lengths = {name: len(array) for name, array in named.items()} | ({} if labels is None else {"labels": len(labels)})
    if len(set(lengths.values())) != 1:
        raise Error(f"the inputs and the labels must have as many samples each, but have {lengths}")

    arguments = named | ({labels_argument: labels} if labels_argument and labels is not None else {})
    example, output = _call(module, arguments, positional=0 if isinstance(inputs, dict) else len(inputs))
    forms = zip(named.items(), example.tensors(), strict=False)
    pixels = {name: array for (name, array), form in forms if array.dtype == np.uint8 and form.is_floating_point()}
    for name, array in pixels.items():
        _tell_of_scaling(name, array)

    tensors = [leaf for leaf in pytree.tree_leaves(output) if isinstance(leaf, Tensor)]
    has_scalar = any(map(_is_scalar, tensors))
    if loss == "model" or (loss is None and has_scalar and (labels is None or labels_argument)):
        scalars = [key for key, one in output.items() if _is_scalar(one)] if isinstance(output, Mapping) else []
        return Task(named, labels, example, "model", scalars)

    if labels is None:
        raise Error(f"fit needs labels, since forward returns no loss: its outputs' shapes are {_shapes(tensors)}")
    if loss is None and has_scalar:
        warnings.warn(
            "forward returns a scalar, which fit does not add to the loss. If it belongs there, let forward take the "
            "labels and return the whole loss.",
            stacklevel=1,
        )
    scores = _scores(output, tensors, example.batch)
    if labels_argument:
        print(f"forward gets the labels as its argument {labels_argument}.", flush=True)
    elif _are_pixels(labels, scores, pixels.values()):
        print("The labels are uint8 images too, so they are divided by 255.", flush=True)
        labels = labels / np.float32(255)
    loss = loss or choose_loss(scores, labels)
    if loss == "cross_entropy" and not labels_argument and is_one_hot(labels, scores):
        labels = labels.argmax(axis=1)
    return Task(named, labels, example, loss, [])


def _by_name(module: nn.Module, inputs: dict[str, Array] | list[Array]) -> dict[str, Array]:
    """In the order of forward's arguments, which is how `Run.predict` takes a tuple."""
    names = list(arguments_of(module))
    if isinstance(inputs, dict):
        return {name: inputs[name] for name in names if name in inputs} | inputs
    if len(inputs) > max(len(names), 1):
        raise Error(f"fit got {len(inputs)} inputs, but forward names only the arguments {names}")
    return dict(zip(names or ["input"], inputs, strict=False))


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


def _tell_of_scaling(name: str, array: Array) -> None:
    if array.max() == 1:
        raise Error(
            f"{name} holds only 0 and 1, but is uint8, which is divided by 255 as pixels are\n"
            "  Pass it as bool or float32."
        )
    print(
        f"{name} is uint8 and the module takes floats, so it is divided by 255, as ToTensor does. Do the same when "
        "you call the module. To keep its values, pass it as float32.",
        flush=True,
    )


def _are_pixels(labels: Array, scores: Tensor, scaled_inputs: Iterable[Array]) -> bool:
    """As for an autoencoder, or a mask of 0 and 255."""
    is_image = any(labels.ndim > 2 or labels.shape == one.shape for one in scaled_inputs)
    return is_image and labels.dtype == np.uint8 and labels[0].size == scores[0].numel() and labels.max() > 1


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.dim() == 0


def _scores(output: Any, tensors: list[Tensor], batch: int) -> Tensor:
    """The output that lockstep compares with the labels."""
    logits: list[Tensor] = [output["logits"]] if isinstance(output, Mapping) and "logits" in output else []
    scores = next((one for one in (*logits, *tensors) if one.shape[:1] == (batch,)), None)
    if scores is None:
        raise Error(
            f"forward neither takes the labels nor returns a row for each sample: for {batch}, it gives "
            f"{_shapes(tensors)}\n  If that is its loss, pass no labels."
        )
    return scores


def _shapes(tensors: list[Tensor]) -> list[list[int]]:
    return [list(tensor.shape) for tensor in tensors]
