"""A user's arrays and tensors, as NumPy arrays that the executable reads."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lockstep._error import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_array(value: Any, name: str) -> NDArray[Any]:
    """It keeps the dtype where NumPy has it, and copies no more than it must."""
    import numpy as np

    if is_tensor(value):
        is_narrow_float = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_narrow_float else value).numpy(force=True)
    if not hasattr(value, "__array__") and not isinstance(value, Sequence):
        raise Error(
            f"{name} must be an array or a tensor, but is a {type(value).__name__}\n"
            "  Stack all samples into one, with the samples on the first axis."
        )
    try:
        array = np.asarray(value)
        if array.dtype == object:  # Such as a DataFrame with columns of several dtypes.
            array = np.asarray(array.tolist())
    except ValueError as error:
        raise Error(f"{name} is not one array: {error}\n  Pad its samples to one shape.") from None
    if array.dtype.kind not in "biuf":
        raise Error(
            f"{name} must hold real numbers, but holds {'text' if array.dtype.kind in 'SU' else array.dtype}\n"
            "  Fill in missing values, and number the categories: names, ids = np.unique(column, return_inverse=True)."
        )
    if array.ndim == 0 or len(array) == 0:
        raise Error(f"{name} has no samples: its shape is {list(array.shape)}")
    return array


def to_arrays(inputs: Any) -> dict[str, NDArray[Any]] | list[NDArray[Any]]:
    """A dict's by their names, and a tuple's or a lone one by position."""
    if isinstance(inputs, Mapping):
        return {str(name): to_array(value, f"the input {name}") for name, value in inputs.items()}
    if isinstance(inputs, tuple):
        return [to_array(value, f"input {index}") for index, value in enumerate(inputs)]
    return [to_array(inputs, "inputs")]
