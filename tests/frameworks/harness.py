"""Turns a function of tensors and layers into a module, its inputs and its exports."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

# The values of the sizes that vary: for the export, and for a second run.
SIZES = [{"n": 4, "t": 10}, {"n": 3, "t": 13}]
PROGRAMS = {}


class Wrapper(nn.Module):
    def __init__(self, function, layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        for layer in self.modules():
            if getattr(layer, "running_var", None) is not None:
                layer.running_mean.normal_()
                layer.running_var.uniform_(0.5, 2)
            for weight in layer.parameters() if "Norm" in type(layer).__name__ else []:
                weight.data.normal_()

    def forward(self, *x):
        return [y for y in torch.utils._pytree.tree_leaves(self.function(*x, *self.layers)) if y is not None]


@dataclass
class Program:
    function: object
    shapes: tuple
    layers: object
    onnx: bool
    traced: bool
    decomposes: bool

    def module(self):
        torch.manual_seed(1)
        return Wrapper(self.function, self.layers()).eval()

    def inputs(self, run):
        torch.manual_seed(run)
        return tuple(torch.randn([SIZES[run].get(size, size) for size in shape]) for shape in self.shapes)

    def expected(self, run):
        results = self.module()(*self.inputs(run))
        return [torch.as_tensor(result).numpy(force=True) for result in results]

    def varying_axes(self):
        return [{k: size for k, size in enumerate(shape) if isinstance(size, str)} for shape in self.shapes]

    def export(self):
        varying = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.varying_axes())
        if self.traced:
            return torch.export.export(make_fx(self.module())(*self.inputs(0)), self.inputs(0))
        return torch.export.export(self.module(), self.inputs(0), dynamic_shapes=(varying,))


def program(*shapes, layers=list, onnx=True, traced=False, decomposes=True):
    """The function takes a random f32 tensor of each shape, where "n" and "t" vary, then the layers.

    One that calls `autograd.grad` must be `traced` before the export. For some,
    `run_decompositions()` fails or changes the results.
    """

    def add(function):
        PROGRAMS[function.__name__] = Program(function, shapes, layers, onnx, traced, decomposes)
        return function

    return add
