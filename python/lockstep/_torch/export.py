"""`torch.export.export`, with failures that say what to change."""

import contextlib
import inspect
import io
import re
import traceback
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from lockstep._error import Error
from lockstep._torch.example import Example, arguments_of
from lockstep._torch.working_copy import working_copy

# What a failure's text or its line of code holds, its cause, and the fix. The first match wins.
FAILURES = [
    (
        r"layerdrop|dropout_probability",
        "LayerDrop branches on a random number",
        "Set that module's `layerdrop` to 0, or its `training` alone to False.",
    ),
    (
        r"float\(self\.num_batches_tracked\)",
        "a batch norm with momentum=None reads its count of batches in Python",
        "Give it a momentum, such as 0.1.",
    ),
    (
        r"pack_padded_sequence|PackedSequence",
        "a packed sequence has a shape that depends on the data",
        "Run the layer on the padded batch, and gather each sample's output at its length.",
    ),
    (
        r"Constraints violated|ConstraintViolation",
        "it works only for some batch sizes",
        "Use x.shape[0] in place of len(x) or a number, and neither loop over the batch nor branch on its size.",
    ),
    (
        r"data-dependent|DataDependent|unbacked",
        "Python reads a tensor's values, as in `if x.any():` or `x.item()`",
        "Use torch.where or a mask in place of the branch, and remove such checks and logging from forward.",
    ),
    (
        r"\.numpy\(\)|data pointer",
        "it computes outside PyTorch, such as in NumPy",
        "Write that part with PyTorch's functions.",
    ),
    (
        r"fake tensor in the exported program constant",
        "it goes through a tensor's .data",
        "Read with detach(), and write in place under torch.no_grad(), as with copy_().",
    ),
    (
        r"in output, which is not a known type|not a known pytree",
        "forward returns an object that is no tensor",
        "Return tensors, or a tuple or a dict of them.",
    ),
]


def export(module: nn.Module, example: Example, *, training: bool) -> ExportedProgram:
    example = example.first(example.batch)
    shapes: Any = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    batch = torch.export.Dim("batch")
    for tensor in example.tensors():
        shapes[tensor] = {0: batch}
    # On a failure, export prints the graph so far. Its warnings are of what the sample's check judges.
    with working_copy(module, training=training), contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if example.kwargs.keys() - arguments_of(module).keys():
                _name_keywords(module, example)
            return torch.export.export(module, example.args, example.kwargs, dynamic_shapes=shapes, strict=False)
        except Exception as error:
            raise _explained(error, module, training=training) from error


def _name_keywords(module: nn.Module, example: Example) -> None:
    """Export cannot give a batch axis to what arrives in `**kwargs`."""
    own = module.forward

    def forward(*args: Any, **kwargs: Any) -> Any:
        return own(*args, **kwargs)

    names = [*list(arguments_of(module))[: len(example.args)], *example.kwargs]
    arguments = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    vars(forward)["__signature__"] = inspect.Signature(arguments)
    vars(module)["forward"] = forward


def user_line(error: BaseException) -> str:
    """The innermost line outside PyTorch and this package, as `\\n  at FILE:LINE: CODE`."""
    ours = (*(str(Path(file).parent) + "/" for file in (torch.__file__, __file__)), contextlib.__file__, "<string>")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    return f"\n  at {frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""


def _explained(error: Exception, module: nn.Module, *, training: bool) -> Error:
    code = [frame.line or "" for frame in traceback.extract_tb(error.__traceback__)]
    evidence = "\n".join([type(error).__name__, str(error), *code])
    first_line = str(error).strip().partition("\n")[0]
    unknown = f"{type(error).__name__}: {first_line}", "PyTorch's own error is above."
    cause, fix = next((rest for pattern, *rest in FAILURES if re.search(pattern, evidence)), unknown)
    mode = "training" if training else "evaluation"
    return Error(
        f"torch.export cannot export {type(module).__name__} in {mode} mode: {cause}{user_line(error)}\n  {fix}"
    )


def call_graph(program: ExportedProgram, tensors: dict[str, Tensor], example: Example) -> list[Any]:
    """Runs the graph as it is, on these parameters and buffers and at any batch size."""
    users = iter(example.leaves())
    inputs = []
    for spec in program.graph_signature.input_specs:
        if spec.target is None:
            inputs.append(next(users))
        elif spec.target in tensors:
            inputs.append(tensors[spec.target])
        else:
            inputs.append(
                pytree.tree_map_only(Tensor, lambda one: one.detach().clone(), program.constants[spec.target])
            )
    return list(program.graph_module(*inputs))
