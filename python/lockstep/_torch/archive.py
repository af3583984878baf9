"""Writes what `torch.export.save` does, with the evaluation graph and the sample as extra files.

Those files must be text, so their tensors go among the archive's constants. src/setup/self_check/ reads the sample.
"""

import io
import json
import os
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from lockstep._error import Error
from lockstep._torch.example import Example
from lockstep._torch.export import export, user_line
from lockstep._torch.fidelity import find_refusal
from lockstep._torch.passes import Pass, Result, run
from lockstep._torch.randomness import draws_in
from lockstep._torch.sample import Expected, Sample, take_sample
from lockstep._torch.working_copy import ONE_AT_A_TIME

SAMPLE_FORMAT = 1


def write_archive(module: nn.Module, example: Example, path: Path, *, warn_of_refusal: bool = True) -> None:
    _warn_of_eval_mode(module)
    plan, result = _first_pass(module, example)
    training, evaluation = export(module, example, training=True), export(module, example, training=False)
    in_evaluation = replace(plan, training=False, backward=False)
    samples = take_sample(plan, result), take_sample(in_evaluation, run(in_evaluation))
    refusal = find_refusal(samples[0], training) or find_refusal(samples[1], evaluation)
    if refusal and warn_of_refusal:
        warnings.warn(f"lockstep will refuse to train {path}: {refusal}", stacklevel=3)

    constants: dict[str, Any] = training.constants
    sample = {
        "format": SAMPLE_FORMAT,
        "refusal": refusal,
        "inputs": [_store(tensor, constants) for tensor in example.tensors()],
        "filled": plan.filled,
        "training": _describe(samples[0], training, constants),
        "evaluation": _describe(samples[1], evaluation, constants),
    }
    extra = {"lockstep_eval.json": _graph_text(evaluation, training), "lockstep_sample.json": json.dumps(sample)}
    _save_atomically(training, extra, path)


def _warn_of_eval_mode(module: nn.Module, path: str = "") -> None:
    """`from_pretrained` leaves a model in evaluation mode, also inside a new module that is not."""
    if not module.training:
        return
    for name, child in module.named_children():
        in_eval = not any(part.training for part in child.modules())
        if in_eval and next(child.children(), None) and any(one.requires_grad for one in child.parameters()):
            warnings.warn(
                f"{path}{name} is in evaluation mode, so it will train without dropout, and any batch norm in it will "
                "keep its statistics. If you do not want that, call train() on the module first.",
                stacklevel=1,
            )
        _warn_of_eval_mode(child, f"{path}{name}.")


def _first_pass(module: nn.Module, example: Example) -> tuple[Pass, Result]:
    zeros = [
        name for name, one in module.named_parameters() if one.is_floating_point() and one.numel() and not one.any()
    ]
    plan = Pass(module, example, training=True, backward=True, filled=tuple(zeros))
    try:
        result = run(plan)
        if plan.filled and not result.is_finite():
            plan = replace(plan, filled=())
            result = run(plan)
    except Error:
        raise
    except Exception as error:
        raise failure_on(example, module, error) from error
    if not result.is_finite():
        warnings.warn("the example gives NaN, so lockstep cannot check all of the model. Pass real data.", stacklevel=4)
    return plan, result


def failure_on(example: Example, module: nn.Module, error: Exception) -> Error:
    inputs = ", ".join(f"{str(one.dtype).removeprefix('torch.')}{list(one.shape)}" for one in example.tensors())
    return Error(f"{type(module).__name__} fails in PyTorch itself, on {inputs}: {error}{user_line(error)}")


def _store(tensor: Tensor, constants: dict[str, Any]) -> str:
    name = f"lockstep_sample_{len(constants)}"
    constants[name] = tensor
    return name


def _describe(sample: Sample, program: ExportedProgram, constants: dict[str, Any]) -> dict[str, Any]:
    def listed(expected: dict[str, Expected]) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "elements": one.sketch.elements,
                "sketch": [float(f"{value:.7g}") for value in one.sketch.values.tolist()],
                "tolerance": one.tolerance(),
            }
            for name, one in expected.items()
        ]

    if sample.is_chaotic():
        warnings.warn(
            "on this example, rounding decides the outputs, as when all its samples are equal. So lockstep cannot "
            "check itself against PyTorch. Pass real data.",
            stacklevel=4,
        )
        sample = replace(sample, outputs={}, gradients={})
    draws = zip(draws_in(program.graph_module), sample.result.draws, strict=False)
    return {
        "draws": [{"node": node, "tensor": _store(tensor, constants)} for node, tensor in draws],
        "outputs": listed(sample.outputs),
        "gradients": listed(sample.gradients),
    }


def _graph_text(evaluation: ExportedProgram, training: ExportedProgram) -> str:
    """Moves the evaluation's constants to the training's, under names of their own. The weights are there already."""
    for spec in evaluation.graph_signature.input_specs:
        if spec.kind == torch.export.graph_signature.InputKind.CONSTANT_TENSOR and spec.target:
            constant = evaluation.constants[spec.target]
            spec.target = f"lockstep_eval_{spec.target}"
            training.constants[spec.target] = constant
    buffer = io.BytesIO()
    placeholder = torch.zeros(1, device="cpu")
    for name, tensor in evaluation.state_dict.items():
        evaluation.state_dict[name] = nn.Parameter(placeholder) if isinstance(tensor, nn.Parameter) else placeholder
    evaluation.constants.clear()
    evaluation.constants.update(dict.fromkeys(training.constants, placeholder))
    with ONE_AT_A_TIME:
        torch.export.save(evaluation, buffer)
    with zipfile.ZipFile(buffer) as archive:
        return archive.read("archive/models/model.json").decode()


def _save_atomically(program: ExportedProgram, extra: dict[str, str], path: Path) -> None:
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with ONE_AT_A_TIME, partial.open("wb") as file:
            try:
                torch.export.save(program, file, extra_files=extra)
                file.flush()
                os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except (OSError, RuntimeError) as error:
        raise Error(f"cannot write {path}: {error}") from error
