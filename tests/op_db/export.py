"""Turns the samples of PyTorch's `op_db` into archives, with PyTorch's own results beside them.

Each entry gets a folder in the cache. An archive there holds many samples: the submodule `samples.N` has sample N's
tensors, and its `forward` calls the op on them.
"""

import copy
import json
import logging
import random
import shutil
import warnings
from unittest import mock

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

DTYPES = {"float32": torch.float32, "int64": torch.int64, "bool": torch.bool}
# Integers and bools add only type promotion and exactness, so a few of their samples are enough.
OTHER_DTYPE_SAMPLES = 4
SAMPLES_IN_AN_ARCHIVE = 100
ENTRIES = {entry.full_name: entry for entry in op_db}


class LeftOut(Exception):
    pass


def map_tensors(function, value):
    """A `torch.Size` and a slice stay as they are, unlike in a pytree."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) in (tuple, list):
        return type(value)(map_tensors(function, each) for each in value)
    if isinstance(value, dict):
        return {key: map_tensors(function, each) for key, each in value.items()}
    return value


class Sample(nn.Module):
    def __init__(self, entry, sample):
        super().__init__()
        self.count = 0
        arguments = ((sample.input, *sample.args), sample.kwargs)
        map_tensors(self.hold, arguments)
        self.call = lambda tensors: self.apply_op(entry, arguments, iter(tensors))

    def hold(self, tensor):
        if tensor.layout != torch.strided or tensor.is_complex():
            raise LeftOut("it is sparse or complex")
        value = tensor.detach().clone(memory_format=torch.contiguous_format)
        if tensor.requires_grad:
            self.register_parameter(f"t{self.count}", nn.Parameter(value))
        else:
            self.register_buffer(f"t{self.count}", value)
        self.count += 1

    @staticmethod
    def apply_op(entry, arguments, tensors):
        args, kwargs = map_tensors(lambda _: next(tensors), arguments)
        # Random ops come wrapped in a function that seeds them, which would hide that they are random.
        with mock.patch("torch.manual_seed"):
            result = entry.op(*args, **kwargs)
        return [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]

    def forward(self):
        return self.call([getattr(self, f"t{index}") for index in range(self.count)])


class Samples(nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.samples = nn.ModuleDict(samples)

    def forward(self, batch):
        return {name: sample() for name, sample in self.samples.items()}


def as_compared(tensor):
    return tensor.detach().to(torch.float32 if tensor.is_floating_point() else torch.int64).contiguous().clone()


def is_random(sample, outputs):
    """A single coin may fall the same way many times."""
    for _ in range(24 if outputs[0].numel() < 100 else 1):
        torch.rand(1)
        pairs = zip(outputs, copy.deepcopy(sample)(), strict=True)
        if any(not a.detach().nan_to_num().equal(b.detach().nan_to_num()) for a, b in pairs):
            return True
    return False


def results_of(sample):
    """By the names that run_samples.cpp gives its own."""
    original, sample = sample, copy.deepcopy(sample)
    try:
        outputs = sample()
    except Exception as error:
        raise LeftOut("PyTorch cannot run it on copies of its tensors") from error
    if not outputs or any(output.is_complex() or output.layout != torch.strided for output in outputs):
        raise LeftOut("it gives no dense, real tensor")
    if is_random(original, outputs):
        raise LeftOut("it is random")

    results = {f"output.{index}": as_compared(output) for index, output in enumerate(outputs)}
    # The same weights of the outputs' elements as in run_samples.cpp.
    terms = [
        (output.flatten() * torch.cos(1.7 * torch.arange(output.numel(), dtype=torch.float64) + index).float()).sum()
        for index, output in enumerate(outputs)
        if output.requires_grad
    ]
    if terms:
        weights = dict(sample.named_parameters())
        try:
            gradients = torch.autograd.grad(sum(terms), list(weights.values()), materialize_grads=True)
        except RuntimeError:
            return results  # PyTorch has no gradient for it.
        results |= {f"grad.{name}": as_compared(each.to_dense()) for name, each in zip(weights, gradients, strict=True)}
    return results


def draw_samples(entry, dtype):
    if dtype not in entry.supported_dtypes("cpu"):
        return []
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(0)
    with_gradient = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
    samples = list(entry.sample_inputs("cpu", dtype, requires_grad=with_gradient and dtype.is_floating_point))
    if dtype.is_floating_point:
        return samples
    return random.Random(0).sample(samples, min(len(samples), OTHER_DTYPE_SAMPLES))


def exported(samples):
    batch = torch.export.Dim("batch")
    try:
        program = torch.export.export(Samples(samples), (torch.zeros(2),), dynamic_shapes=({0: batch},))
    except Exception as error:
        raise LeftOut("PyTorch cannot export it") from error
    values = [value for node in program.graph.nodes for value in pytree.tree_leaves(node.meta.get("val"))]
    if any(isinstance(value, torch.Tensor) and free_unbacked_symbols(value.shape) for value in values):
        raise LeftOut("its shape depends on the data")
    return program


def is_exportable(samples):
    try:
        exported(samples)
    except LeftOut:
        return False
    return True


class Writer:
    def __init__(self, folder):
        self.folder, self.archives, self.samples, self.expected = folder, 0, {}, {}

    def prepare(self, entry, name, sample):
        described = f"{sample.input!r} {sample.args!r} {sample.kwargs!r}" if sample.input is None else sample.summary()
        self.samples[name] = {"text": described[:600]}
        try:
            module = Sample(entry, sample)
            self.expected |= {f"{name}.{key}": value for key, value in results_of(module).items()}
        except LeftOut as reason:
            self.samples[name]["left_out"] = str(reason)
            return {}
        return {name: module}

    def write(self, samples):
        """Halves the set until the samples that cannot be exported stand alone."""
        try:
            program = exported(samples)
            path = self.folder / f"{self.archives}.pt2"
            torch.export.save(program, path)
        except Exception as reason:
            names = list(samples)
            if len(names) == 1:
                self.samples[names[0]]["left_out"] = (
                    str(reason) if isinstance(reason, LeftOut) else "PyTorch cannot save it"
                )
                return
            for half in names[: len(names) // 2], names[len(names) // 2 :]:
                self.write({name: samples[name] for name in half})
            return
        self.archives += 1
        for name in samples:
            self.samples[name] |= {"archive": path.name, "ops": []}
        for node in program.graph.nodes:
            paths = [module for module, _ in node.meta.get("nn_module_stack", {}).values() if module]
            if isinstance(node.target, torch._ops.OpOverload) and paths:
                self.samples[paths[0].split(".")[1]]["ops"].append(node.target._opname)

    def finish(self, modules):
        names = list(modules)
        # To find that each of a thousand samples fails would take minutes.
        if len(names) > 20 and not any(is_exportable({name: modules[name]}) for name in names[:: len(names) // 10]):
            for name in names:
                self.samples[name]["left_out"] = "none of ten samples of its entry can be exported"
            names = []
        for start in range(0, len(names), SAMPLES_IN_AN_ARCHIVE):
            self.write({each: modules[each] for each in names[start : start + SAMPLES_IN_AN_ARCHIVE]})
        save_file(self.expected, self.folder / "expected.safetensors")
        (self.folder / "samples.json").write_text(json.dumps(self.samples))


def write_entry(name, folder, most=None):
    """With `most`, only that many of each dtype's samples, spread evenly."""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    entry, writer, modules = ENTRIES[name], Writer(folder), {}
    for dtype_name, dtype in DTYPES.items():
        samples = list(enumerate(draw_samples(entry, dtype)))
        for index, sample in samples[:: -(-len(samples) // most) if most and samples else 1]:
            modules |= writer.prepare(entry, f"{dtype_name}_{index}", sample)
    writer.finish(modules)
