"""Finds what export has lost, by running the module and its graph side by side in PyTorch.

With the same kernels on both sides, this sees differences that lockstep's own check must allow for as rounding.
"""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.export import ExportedProgram

from lockstep._torch.passes import Result, Sketch, run
from lockstep._torch.sample import RELATIVE, Expected, Sample

PYTHON_SEEDS = 16

CUSTOM_FUNCTION = (
    "torch.export keeps the forward of an autograd.Function, and drops its backward. Write it with detach():\n"
    "    gradient reversal:  x.detach() * (1 + l) - x * l\n"
    "    straight-through:   x + (f(x) - x).detach()"
)
HOOK = "torch.export drops backward hooks. Remove it, or scale the gradient by s with x * s + x.detach() * (1 - s)."
# By the start of what `Result.custom_backward` calls it: the name for users, and the fix.
KNOWN_CAUSES = {
    "CheckpointFunction": ("reentrant checkpointing", "Pass use_reentrant=False, or turn checkpointing off."),
    "a hook on": (None, HOOK),
}


def find_refusal(sample: Sample, graph: ExportedProgram) -> str | None:
    """Why the graph is not the module, with the fix; or none."""
    return next(_differences(sample, graph), None)


def _differences(sample: Sample, graph: ExportedProgram) -> Iterator[str]:
    for name in sample.result.stray_parameters:
        yield (
            f"forward reads {name} through a plain list, a closure or a global, which torch.export makes a constant\n"
            "  Read it as an attribute of its module, or keep it in an nn.ParameterList."
        )
    yield from _in_python_random(sample)
    yield from _in_python_state(sample)
    # An op may lack a gradient where a custom Function had one. lockstep's own check then judges.
    with contextlib.suppress(RuntimeError):
        yield from _in_graph(sample, run(replace(sample.plan, graph=graph)))
    yield from _at_one_sample(sample, graph)
    yield from _in_custom_backward(sample.result)


def _in_python_random(sample: Sample) -> Iterator[str]:
    if not sample.result.uses_python_random:
        return
    problem = "forward draws random numbers from Python or NumPy, and torch.export keeps a single draw for all steps"
    fix = "Draw with torch.rand, and choose with torch.where."
    for seed in range(1, PYTHON_SEEDS):
        if _differing(sample.outputs, run(replace(sample.plan, python_seed=seed, backward=False)).outputs):
            yield f"{problem}\n  {fix}"
    warnings.warn(f"{problem}. {PYTHON_SEEDS} draws gave the same outputs. {fix}", stacklevel=1)


def _in_python_state(sample: Sample) -> Iterator[str]:
    if not sample.result.attributes:
        return
    second = run(replace(sample.plan, attributes=sample.result.attributes))
    names = ", ".join(f"{path}.{name}".lstrip(".") for path, name in second.attributes or sample.result.attributes)
    problem = f"forward changes {names} from one call to the next, but torch.export keeps the value of the first"
    if _differing(sample.outputs, second.outputs) or _differing(sample.gradients, second.gradients):
        yield f"{problem}\n  Make it a constant, or an input."
    if any(isinstance(value, int | float) for value in second.attributes.values()):
        warnings.warn(problem, stacklevel=1)


def _in_graph(sample: Sample, graph: Result) -> Iterator[str]:
    mode = "training" if sample.plan.training else "evaluation"
    for index in _differing(sample.outputs, graph.outputs):
        yield (
            f"in {mode} mode, the exported graph's output {index} is not the module's\n"
            "  Does forward depend on something that is no tensor, such as a global or torch.compiler.is_compiling()?"
        )

    custom = sample.result.custom_backward
    same_bits = all(torch.equal(one.sketch.values, graph.outputs[name].values) for name, one in sample.outputs.items())
    if names := _differing(sample.gradients, graph.gradients, strict=same_bits and bool(custom)):
        # The last is nearest to the cause, since the error flows back from there.
        how = _describe(sample.gradients[names[-1]].sketch, graph.gradients[names[-1]])
        others = f" ({len(names)} parameters differ)" if len(names) > 1 else ""
        yield f"in the exported graph, the gradient of {names[-1]} {how}{others}\n  {_blame(custom)}"

    for name in _differing(sample.buffers, graph.buffers, strict=same_bits):
        yield (
            f"forward changes {name}, but the exported graph does not\n"
            "  Update it in place under torch.no_grad(), as with copy_(), and not through .data."
        )


def _in_custom_backward(result: Result) -> Iterator[str]:
    """One that made no difference to the sample may still make one to other data."""
    causes, fixes = _explain(result.idle_functions or result.custom_backward)
    if causes and (result.idle_functions or not result.is_finite()):
        yield (
            f"the example sends only zeros or NaN back through {causes}, so its gradient cannot be checked\n"
            f"  Put other samples first, or do without it.\n  {fixes}"
        )
    elif causes:
        warnings.warn(
            f"lockstep trains without the backward of {causes}, on the true gradient of forward. On the example that "
            "is the same, but what acts only on other values, such as clipping, is lost.",
            stacklevel=1,
        )


def _at_one_sample(sample: Sample, graph: ExportedProgram) -> Iterator[str]:
    """Export assumes two samples or more, and keeps no trace of a branch for one."""
    plan = replace(sample.plan, example=sample.plan.example.first(1), backward=False)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            eager, exported = run(plan).outputs, run(replace(plan, graph=graph)).outputs
    except Exception:  # Many modules need two samples, such as for a batch norm.
        return
    for name, expected in sample.outputs.items():
        if (
            name in eager
            and eager[name].distance(exported[name]) > RELATIVE * eager[name].norm() + expected.tolerance()
        ):
            yield (
                "forward takes another path for a batch of one sample, which torch.export leaves out\n"
                "  Remove the branch on the batch's size."
            )


def _differing(expected: dict[str, Expected], actual: dict[str, Sketch], *, strict: bool = False) -> list[str]:
    return [
        name
        for name, one in expected.items()
        if name not in actual
        or not one.sketch.distance(actual[name]) <= (one.strict_tolerance() if strict else one.tolerance())
    ]


def _describe(right: Sketch, wrong: Sketch) -> str:
    if wrong.norm() == 0:
        return "is 0, but the module's is not"
    if right.norm() == 0:
        return "is not 0, but the module's is"
    if right.values @ wrong.values < -0.9 * right.norm() * wrong.norm():
        return "has the opposite sign to the module's"
    return f"differs from the module's by {100 * right.distance(wrong) / right.norm():.3g}%"


def _blame(custom: list[str]) -> str:
    if not custom:
        return "Does forward read or write a tensor's .data? Use detach() instead."
    causes, fixes = _explain(custom)
    return f"The likely cause is {causes}.\n  {fixes}"


def _explain(custom: list[str]) -> tuple[str, str]:
    """Their names for users, and the fixes."""
    causes, fixes = [], []
    for one in dict.fromkeys(custom):
        known = (cause for start, cause in KNOWN_CAUSES.items() if one.startswith(start))
        name, fix = next(known, (f"the autograd.Function {one}", CUSTOM_FUNCTION))
        causes.append(name or one)
        fixes.append(fix)
    return ", or ".join(causes[:3]), "\n  ".join(dict.fromkeys(fixes))
