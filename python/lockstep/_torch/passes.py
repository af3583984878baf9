"""One forward and backward pass, of the module itself or of its exported graph."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from lockstep._torch.example import Example
from lockstep._torch.export import call_graph
from lockstep._torch.randomness import Draws, NoAlphaDropout
from lockstep._torch.sketch import cotangent, filling, pattern, sketch
from lockstep._torch.working_copy import python_random_state, seed_python, tensors_of, working_copy

JITTER_PERIOD = 4099  # A pattern that repeats is much quicker to make, and as good.

Attributes = dict[tuple[str, str], Any]  # By the module's path and the attribute's name.


@dataclass(frozen=True)
class Pass:
    module: nn.Module
    example: Example
    training: bool
    backward: bool = False
    filled: tuple[str, ...] = ()  # Parameters of zeros that get other values.
    jitter: float = 0  # How far each weight is moved, relative to itself.
    graph: ExportedProgram | None = None  # It runs in place of `forward`.
    python_seed: int = 0
    attributes: Attributes = field(default_factory=dict)  # What an earlier pass left.


@dataclass(frozen=True)
class Sketch:
    values: Tensor
    elements: int

    @staticmethod
    def of(tensor: Tensor) -> "Sketch":
        return Sketch(sketch(tensor), tensor.numel())

    def norm(self) -> float:
        return float(self.values.norm())

    def distance(self, other: "Sketch") -> float:
        return float((self.values - other.values).norm())


@dataclass
class Result:
    outputs: dict[str, Sketch] = field(default_factory=dict)  # By their position.
    gradients: dict[str, Sketch] = field(default_factory=dict)
    buffers: dict[str, Sketch] = field(default_factory=dict)  # After the pass, and with the frozen parameters.
    draws: list[Tensor] = field(default_factory=list)
    attributes: Attributes = field(default_factory=dict)  # Those that the pass changed.
    uses_python_random: bool = False
    custom_backward: list[str] = field(default_factory=list)  # What takes part in it, but not in an exported graph.
    idle_functions: list[str] = field(default_factory=list)  # Custom ones that got no gradient but 0.
    stray_parameters: list[str] = field(default_factory=list)  # Read by `forward`, but not from their module.

    def is_finite(self) -> bool:
        return all(one.values.isfinite().all() for one in (*self.outputs.values(), *self.gradients.values()))


def run(plan: Pass) -> Result:
    module, result = plan.module, Result()
    originals = {id(parameter): name for name, parameter in module.named_parameters()}
    registered_hooks = list(_backward_hooks(module))
    with working_copy(module, training=plan.training):
        _prepare(plan)
        example = plan.example.first(plan.example.batch)
        before, random_state = _attributes(module), python_random_state()
        draws, hooks = Draws(), _HookWatch()
        with draws, hooks, NoAlphaDropout():
            if plan.graph is None:
                leaves = pytree.tree_leaves(module(*example.args, **example.kwargs))
            else:
                leaves = call_graph(plan.graph, tensors_of(module), example)
        outputs = {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, Tensor)}
        result.outputs = {str(index): Sketch.of(output) for index, output in outputs.items()}
        result.draws = draws.recorded
        result.uses_python_random = python_random_state() != random_state
        result.attributes = {key: new for key, new in _attributes(module).items() if _differs(new, before.get(key))}
        if plan.backward:
            result.custom_backward = hooks.seen + registered_hooks
            _backward(module, outputs, originals, result)
            state = tensors_of(module).items()
            result.buffers = {name: Sketch.of(tensor) for name, tensor in state if name not in result.gradients}
    return result


def _prepare(plan: Pass) -> None:
    seed_python(plan.python_seed)
    for (path, name), value in plan.attributes.items():
        vars(plan.module.get_submodule(path))[name] = value.detach() if isinstance(value, Tensor) else value
    for seed, (name, parameter) in enumerate(plan.module.named_parameters()):
        if plan.graph is not None and parameter._backward_hooks:
            parameter._backward_hooks.clear()
        if name in plan.filled:
            parameter.data.copy_(filling(parameter))
        if plan.jitter and parameter.is_floating_point():
            parameter.data.copy_(_jittered(parameter.data, plan.jitter, seed))

    # Values that are equal in PyTorch may differ by rounding elsewhere, and a norm magnifies that.
    def jitter_input(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            _jittered(one, plan.jitter, 0) if isinstance(one, Tensor) and one.is_floating_point() else one
            for one in inputs
        )

    for part in plan.module.modules():
        if plan.jitter and "Norm" in type(part).__name__:
            part.register_forward_pre_hook(jitter_input)


def _jittered(tensor: Tensor, jitter: float, seed: int) -> Tensor:
    period = 1 + jitter * pattern(JITTER_PERIOD, seed)
    factors = period.repeat(tensor.numel() // JITTER_PERIOD + 1)[: tensor.numel()]
    return tensor * factors.view(tensor.shape).to(tensor.dtype)


def _backward(module: nn.Module, outputs: dict[int, Tensor], originals: dict[int, str], result: Result) -> None:
    roots = {index: output for index, output in outputs.items() if output.requires_grad}
    own = {id(parameter) for parameter in module.parameters()}

    def watch(node: Any, name: str) -> None:
        def note(gradients: tuple[Tensor | None, ...]) -> None:
            if any(one is not None and one.any() for one in gradients):
                result.idle_functions.remove(name)

        result.idle_functions.append(name)
        node.register_prehook(note)

    with contextlib.ExitStack() as stack, Draws():
        for node in _autograd_nodes(root.grad_fn for root in roots.values()):
            # The Function that runs a module's backward hook is named as that hook.
            if (function := getattr(node, "_forward_cls", None)) and function.__name__ != "BackwardHookFunction":
                result.custom_backward.append(function.__name__)
                watch(node, function.__name__)
            if (leaf := getattr(node, "variable", None)) is not None and id(leaf) not in own:
                stack.callback(setattr, leaf, "grad", leaf.grad)
                leaf.grad = None
                result.stray_parameters += [originals[id(leaf)]] if id(leaf) in originals else []
        # Reentrant checkpointing does not work with `torch.autograd.grad`.
        torch.autograd.backward(list(roots.values()), [cotangent(root, index) for index, root in roots.items()])
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            result.gradients[name] = Sketch.of(gradient)


def _backward_hooks(module: nn.Module) -> Iterator[str]:
    for name, part in module.named_modules():
        if part._backward_hooks or part._backward_pre_hooks:
            yield f"a hook on {name or type(part).__name__}"
    for name, parameter in module.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"a hook on {name}"


def _autograd_nodes(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(roots), {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [source for source, _ in node.next_functions]
            yield node


def _attributes(module: nn.Module) -> Attributes:
    return {
        (path, name): value
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if all(isinstance(leaf, int | float | Tensor) for leaf in (value if type(value) is tuple else [value]))
    }


def _differs(new: Any, old: Any) -> bool:
    return new != old if isinstance(new, int | float) and isinstance(old, int | float) else new is not old


class _HookWatch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.register_hook:
            self.seen.append("a hook on a tensor")
        return func(*args, **(kwargs or {}))
