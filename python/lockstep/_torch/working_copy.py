"""Lends a module out with other tensors in it, and takes back whatever is done to it meanwhile.

`copy.deepcopy` would not do: a copy's lambdas and hooks still refer to the original, and some modules cannot be copied.
"""

import contextlib
import copy
import dataclasses
import random
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lockstep._error import Error

# The generators and the default dtype belong to the process, and torch.export is not thread-safe.
ONE_AT_A_TIME = threading.RLock()


def unwrap(module: nn.Module) -> nn.Module:
    """The module inside `torch.compile`, DDP and `DataParallel`."""
    if not isinstance(module, nn.Module):
        raise Error(f"lockstep needs a torch.nn.Module, but got a {type(module).__name__}")
    if isinstance(module, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return unwrap(module.module)
    if "_orig_mod" in module._modules:
        return unwrap(module.get_submodule("_orig_mod"))
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise Error("torch.export cannot export TorchScript\n  Pass the module as it was before torch.jit.")
    for name, tensor in tensors_of(module).items():
        if nn.parameter.is_lazy(tensor):
            raise Error(f"{name} belongs to a lazy module, and has no shape yet\n  Call the module once first.")
        if tensor.is_meta:
            raise Error(f"{name} is on the meta device, and has no values\n  Load the whole module first.")
    return module


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers, under each of their names."""
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


@contextlib.contextmanager
def working_copy(module: nn.Module, *, training: bool) -> Iterator[None]:
    """Within it, the module holds float32 copies of its tensors on the CPU, and all random numbers start from 0."""
    with ONE_AT_A_TIME, contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(_inference_mode_as_no_grad())
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(_own_random_numbers())

        copies = _Copies()
        for part in module.modules():
            stack.enter_context(_attributes_restored(part))
            for table in part._parameters, part._buffers, vars(part):
                copies.replace_in(table)
            _adapt_transformers(part, stack)
            vars(part).pop("_compiled_call_impl", None)  # What `module.compile()` leaves.
            if "_orig_mod" in part._modules:
                vars(part)["forward"] = part._modules["_orig_mod"]
        _set_mode(module, training=training)
        module.register_forward_hook(lambda _module, _args, output: _with_plain_records(output))
        stack.enter_context(_OnCpu())
        yield


def seed_python(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


def python_random_state() -> object:
    return random.getstate(), [np.asarray(part).tolist() for part in np.random.get_state()]


@contextlib.contextmanager
def _inference_mode_as_no_grad() -> Iterator[None]:
    """Export records `no_grad`, but loses `inference_mode`, so that a teacher under it would get gradients."""
    enter, leave = torch.inference_mode.__enter__, torch.inference_mode.__exit__

    def enter_instead(self: Any) -> None:
        self.had_grad = torch.is_grad_enabled()
        torch.set_grad_enabled(False) if self.mode else enter(self)

    def leave_instead(self: Any, *error: Any) -> None:
        torch.set_grad_enabled(self.had_grad) if self.mode else leave(self, *error)

    with mock.patch.multiple(torch.inference_mode, __enter__=enter_instead, __exit__=leave_instead):
        yield


@contextlib.contextmanager
def _own_random_numbers() -> Iterator[None]:
    python, numpy, pytorch = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        seed_python(0)
        torch.default_generator.manual_seed(0)
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(pytorch)


@contextlib.contextmanager
def _attributes_restored(module: nn.Module) -> Iterator[None]:
    """Containers are restored in place, since others refer to them, as a hook's handle does."""
    containers: list[Any] = [
        vars(module),
        *(one for one in vars(module).values() if isinstance(one, dict | list | set)),
    ]
    contents = [copy.copy(container) for container in containers]
    try:
        yield
    finally:
        for container, content in zip(containers, contents, strict=True):
            with contextlib.suppress(Exception):  # One that is frozen has not changed.
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(content)


class _Copies:
    """Tensors that were one stay one, and those that shared all their memory still do."""

    def __init__(self) -> None:
        self._tensors: dict[object, Tensor] = {}
        self._storages: dict[tuple[torch.device, int], Tensor] = {}

    def replace_in(self, table: dict[str, Any]) -> None:
        for name, tensor in table.items():
            if isinstance(tensor, Tensor):
                key = self._identity(tensor)
                if key not in self._tensors:
                    self._tensors[key] = self._copy(tensor)
                table[name] = self._tensors[key]

    @staticmethod
    def _identity(tensor: Tensor) -> object:
        """After `a.weight.data = b.weight.data`, two parameters are one."""
        if isinstance(tensor, nn.Parameter) and tensor.layout == torch.strided and tensor.numel():
            return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.requires_grad
        return id(tensor)

    def _copy(self, tensor: Tensor) -> Tensor:
        values = self._values(tensor.detach())
        if not isinstance(tensor, nn.Parameter):
            return values
        parameter = nn.Parameter(values, tensor.requires_grad)
        for hook in (tensor._backward_hooks or {}).values():
            parameter.register_hook(hook)  # type: ignore[no-untyped-call]
        return parameter

    def _values(self, tensor: Tensor) -> Tensor:
        dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
        if tensor.layout != torch.strided or not 0 < tensor.nbytes == tensor.untyped_storage().nbytes():
            return tensor.to("cpu", dtype, copy=True)
        key = tensor.device, tensor.data_ptr()
        if key not in self._storages:
            self._storages[key] = tensor.as_strided([tensor.numel()], [1]).to("cpu", dtype, copy=True)
        return self._storages[key].as_strided(tensor.shape, tensor.stride()).detach()


class _Never:
    """A rate of 0, which `torch.rand([]) < rate` can compare with although the number is not known."""

    def __gt__(self, _: object) -> bool:
        return False


def _adapt_transformers(module: nn.Module, stack: contextlib.ExitStack) -> None:
    """Export refuses the cache that its models return, and LayerDrop's branch, even at a rate of 0."""
    if type(module).__module__.startswith("transformers.") and vars(module).get("layerdrop") == 0:
        vars(module)["layerdrop"] = _Never()
    config: Any = getattr(module, "config", None)
    if not hasattr(config, "to_diff_dict"):
        return
    if vars(config).get("layerdrop") == 0:
        stack.callback(vars(config).update, layerdrop=config.layerdrop)
        vars(config)["layerdrop"] = _Never()
    if getattr(config, "use_cache", None) is True:
        stack.callback(setattr, config, "use_cache", True)
        config.use_cache = False


def _set_mode(module: nn.Module, *, training: bool) -> None:
    kept_in_eval = [part for part in module.modules() if module.training and not part.training]
    versions = {name: tensor._version for name, tensor in tensors_of(module).items()}
    module.train() if training else module.eval()
    for part in kept_in_eval:
        part.training = False
    for name, tensor in tensors_of(module).items():
        if tensor._version != versions.get(name, tensor._version):
            raise Error(f"the module's train() or eval() writes to {name}, which lockstep cannot do as it evaluates")


def _with_plain_records(output: Any) -> Any:
    """An archive cannot hold a user's named tuple or dataclass. A dict keeps the names."""
    if isinstance(output, tuple) and hasattr(output, "_asdict"):
        return {name: _with_plain_records(value) for name, value in output._asdict().items()}
    if dataclasses.is_dataclass(output) and not isinstance(output, Mapping):
        return {field.name: _with_plain_records(getattr(output, field.name)) for field in dataclasses.fields(output)}
    if type(output) in (tuple, list):
        return type(output)(map(_with_plain_records, output))
    return output


class _OnCpu(TorchFunctionMode):
    """For a `forward` that names its device, as in `torch.zeros(...).to(device)`.

    Like any mode, it also keeps `nn.Transformer` off its fast path, which gives other values at padded positions.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is Tensor.cuda:
            return args[0]
        if func is Tensor.to:
            args = ["cpu" if self._is_accelerator(argument) else argument for argument in args]
        if self._is_accelerator(kwargs.get("device")):
            kwargs["device"] = torch.device("cpu")
        return func(*args, **kwargs)

    @staticmethod
    def _is_accelerator(device: object) -> bool:
        return isinstance(device, str | torch.device) and re.match("cuda|mps|xpu", str(device)) is not None
