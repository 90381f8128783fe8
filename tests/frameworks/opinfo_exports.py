"""Exports the samples of PyTorch's own operator tests (OpInfo), with PyTorch's results, for opinfo_sweep.py.

usage: opinfo_exports.py FOLDER [FORM...]. What FOLDER already has is kept.
"""

import contextlib
import io
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

MOST_SAMPLES = 12
MOST_ELEMENTS = 20_000
WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
NOT_IN_NUMPY = {torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
# Their results are uninitialised memory.
UNDEFINED = ("empty", "new_empty")


def singular_parts(u, s, v_adjoint):
    k = s.shape[-1]
    return s, (u[..., :k] * s.unsqueeze(-2)) @ v_adjoint[..., :k, :], u.mH @ u, v_adjoint @ v_adjoint.mH


def in_order(values):
    return values.real.sort().values, values.imag.sort().values


def without_tied_indices(y):
    return y if y[0].is_floating_point() else y[0]


# Where several results are right, as with the signs of eigenvectors, these are compared in their place.
INVARIANTS = {
    "linalg.svd": lambda y: singular_parts(*y),
    "svd": lambda y: singular_parts(y[0], y[1], y[2].mH),
    "linalg.eigh": lambda y: (y[0], (y[1] * y[0].unsqueeze(-2)) @ y[1].mH),
    "linalg.eig": lambda y: (
        in_order(y[0]),
        (y[1] * y[0].unsqueeze(-2)) @ y[1].inverse(),
        torch.linalg.vector_norm(y[1], dim=-2),
    ),
    "linalg.eigvals": in_order,
    **dict.fromkeys(["kthvalue", "mode", "topk"], without_tied_indices),
}


def is_tensor(x):
    return isinstance(x, torch.Tensor)


class Sample:
    """A call of an operator, as a function of the tensors among its arguments."""

    def __init__(self, op, sample):
        self.op = op
        self.leaves, self.tree = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [x.detach() for x in self.leaves if is_tensor(x)]
        self.is_dense = all(x.layout == torch.strided and x.numel() <= MOST_ELEMENTS for x in self.tensors)
        if self.is_dense:
            self.tensors = [torch.from_numpy(x.numpy(force=True).copy()) for x in self.tensors]

    def __call__(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if is_tensor(x) else x for x in self.leaves]
        first, rest, keywords = tree_unflatten(leaves, self.tree)
        results = INVARIANTS.get(self.op.name, lambda y: y)(self.op.op(first, *rest, **keywords))
        results = [y if is_tensor(y) else torch.tensor(y) for y in tree_leaves(results) if y is not None]
        return [y.to(NOT_IN_NUMPY[y.dtype]) if y.dtype in NOT_IN_NUMPY else y for y in results]


def plain(sample):
    return lambda *tensors: sample(*(x.clone() for x in tensors))


def written(sample):
    """Writes to each result, and then shows the arguments too."""

    def function(*tensors):
        tensors = [x.clone() for x in tensors]
        results = sample(*tensors)
        for y in results:
            if y.numel() > 0:
                y[(-1,) * y.dim()] += 3j + 2 if y.is_complex() else 2
        return [*tensors, *results]

    return function


def gradient(sample):
    def function(*tensors):
        tensors = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
        results = [y for y in sample(*(x.clone() for x in tensors)) if y.requires_grad]
        loss = sum(
            ((y.abs() if y.is_complex() else y) * torch.arange(y.numel()).cos().view(y.shape)).sum()
            for y in results
        )
        slopes = torch.autograd.grad(loss, [x for x in tensors if x.requires_grad], allow_unused=True)
        return [slope for slope in slopes if slope is not None]

    return function


def gives_view(sample):
    tensors = [x.clone() for x in sample.tensors]
    return any(torch._C._is_alias_of(x, y) for y in sample(*tensors) for x in tensors)


FORMS = {
    "f32": (torch.float32, plain),
    "i64": (torch.int64, plain),
    "c64": (torch.complex64, plain),
    "f32-written": (torch.float32, written),
    "c64-written": (torch.complex64, written),
    "f32-gradient": (torch.float32, gradient),
}


class Together(torch.nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, *tensors):
        given = iter(tensors)
        return [y for function, own in self.cases for y in function(*(next(given) for _ in own))]


def succeeds(function, *arguments):
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # A failed export prints its graph.
            return function(*arguments)
    except Exception:
        return None


def export(cases, traces):
    module, inputs = Together(cases), tuple(x for _, own in cases for x in own)
    return torch.export.export(make_fx(module)(*inputs) if traces else module, inputs)


def draws_random_numbers(function, tensors):
    before = torch.get_rng_state()
    function(*tensors)
    return not torch.equal(before, torch.get_rng_state())


def cases_of(op, dtype, wrap):
    torch.manual_seed(0)
    samples = [Sample(op, sample) for sample in op.sample_inputs("cpu", dtype)]
    samples = [sample for sample in samples if sample.is_dense]
    if wrap is written and not any(succeeds(gives_view, sample) for sample in samples):
        return []
    order = np.random.default_rng(0).permutation(len(samples))
    chosen = [samples[i] for i in sorted(order[: MOST_SAMPLES // (4 if wrap is gradient else 1)])]
    cases = [(wrap(sample), sample.tensors) for sample in chosen]
    draws = [succeeds(draws_random_numbers, *case) for case in cases]
    cases = [case for case, drew in zip(cases, draws, strict=True) if drew is False]
    # A random operator draws nothing for an empty result.
    return [(f, own) for f, own in cases if not any(draws) or any(y.numel() for y in f(*own))]


def results_of(function, tensors):
    """Each with how far PyTorch itself is from its result in double precision."""
    results = function(*tensors)
    wide = succeeds(function, *(x.to(WIDER.get(x.dtype, x.dtype)) for x in tensors)) or results
    for y, exact in zip(results, wide, strict=True):
        is_comparable = y.dtype in WIDER and y.shape == exact.shape and y.numel() > 0
        error = (y - exact).abs().nan_to_num(0, 0, 0).max().item() if is_comparable else 0.0
        yield y.numpy(force=True), error


def write(op, form, stem):
    dtype, wrap = FORMS[form]
    cases = cases_of(op, dtype, wrap)
    if not cases:
        return
    program = succeeds(export, cases, wrap is gradient)
    if program is None:
        cases = [case for case in cases if succeeds(export, [case], wrap is gradient)]
        program = export(cases, wrap is gradient)
    expected, errors = zip(*(pair for case in cases for pair in results_of(*case)), strict=True)
    if wrap is gradient:  # Tracing takes other formulas for a few gradients.
        expected = [y.numpy(force=True) for y in program.module()(*(x for _, own in cases for x in own))]
    program.example_inputs = None
    torch.export.save(program, f"{stem}.pt2")
    np.savez(f"{stem}.in.npz", *(x.numpy() for _, own in cases for x in own))
    np.savez(f"{stem}.want.npz", *expected, errors=errors)


def main(folder, forms):
    warnings.simplefilter("ignore")
    logging.disable()
    torch.set_num_threads(1)
    # It restores the generator, which would hide that a sample draws from it.
    common_methods_invocations.wrapper_set_seed = unseeded
    folder.mkdir(parents=True, exist_ok=True)
    for form in forms:
        for op in common_methods_invocations.op_db:
            stem = folder / f"{op.name}{op.variant_test_name and '-'}{op.variant_test_name}@{form}"
            tried = Path(f"{stem}.tried")
            if not tried.exists() and op.supports_dtype(FORMS[form][0], "cpu"):
                tried.touch()
                if not op.name.startswith(UNDEFINED):
                    succeeds(write, op, form, stem)


def unseeded(function, *arguments, **keywords):
    return function(*arguments, **keywords)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or FORMS)
