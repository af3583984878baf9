"""The loss that a user's own training loop would have, from the module's outputs and the labels."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from lockstep._error import Error

RESHAPES = ("Squeeze", "Unsqueeze", "View", "UnsafeView", "Reshape", "Select", "Slice", "Transpose", "Permute", "Clone")


def is_one_hot(labels: NDArray[Any], scores: Tensor) -> bool:
    is_table = labels.ndim == 2 and labels.shape[1] > 1 and labels.shape[1:] == scores.shape[1:]
    return is_table and _is_binary(labels) and bool((labels.sum(axis=1) == 1).all())


def choose_loss(scores: Tensor, labels: NDArray[Any]) -> str:
    """Says what it chose, and why."""
    loss, reason = _suitable_loss(scores, labels)
    print(f'The loss is {loss}, since {reason}. For another, pass loss={{"type": ...}}.', flush=True)
    return loss


def _suitable_loss(scores: Tensor, labels: NDArray[Any]) -> tuple[str, str]:
    last = _last_op(scores)
    one_hot = is_one_hot(labels, scores) and last != "sigmoid"
    if one_hot or scores[0].numel() > labels[0].size:
        if labels.dtype.kind == "f" and (np.modf(labels)[0] > 0).any():
            raise _mismatch(scores, labels)
        return "cross_entropy", "the labels are one-hot" if one_hot else "the module gives several scores for a label"
    if scores[0].numel() < labels[0].size:
        raise _mismatch(scores, labels)
    if last == "logsoftmax":
        raise Error(
            "the module ends in a log_softmax, but the labels are not classes\n"
            "  Pass one class number for each sample. For soft labels, return the loss from forward."
        )
    if not _is_binary(labels):
        return "mse", "the module gives one number for each label, and those are not just 0 and 1"
    if last not in ("sigmoid", "softmax"):
        return "bce_with_logits", "the labels are 0 and 1"
    warnings.warn(
        f"the module ends in a {last}, so fit trains it with mse. For binary cross-entropy, remove the {last}, or "
        "return the loss from forward.",
        stacklevel=1,
    )
    return "mse", "the module gives probabilities"


def _is_binary(labels: NDArray[Any]) -> bool:
    return bool(labels.any() and ((labels == 0) | (labels == 1)).all())


def _last_op(scores: Tensor) -> str:
    """Such as "sigmoid" or "logsoftmax"."""
    node = scores.grad_fn
    while node is not None and node.name().startswith(RESHAPES):
        node = node.next_functions[0][0]
    return "" if node is None else node.name().partition("Backward")[0].lower()


def _mismatch(scores: Tensor, labels: NDArray[Any]) -> Error:
    return Error(
        f"for each sample, the module gives {list(scores.shape[1:])}, but the labels are {list(labels.shape[1:])} of "
        f"{labels.dtype}\n  A classifier needs class numbers as labels, and a regression one output for each label."
    )
