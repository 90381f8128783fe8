"""A model as a function of JAX."""

import functools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ferrule import _core
from ferrule._arrays import DTYPES, as_numpy, is_inexact
from ferrule._core import Error
from ferrule._interface import Interface, from_ports
from ferrule._lax import Scope, as_jax, dtype_of, evaluate_size


class JaxFunction:
    """`fn(params, *inputs)`. Each set of input shapes is traced from a program that is simplified for it."""

    def __init__(self, program: _core.Program, interface: Interface | None, name: str) -> None:
        self.__name__ = name
        self._inputs, outputs = program.inputs(), program.outputs()
        self._sizes = program.sizes()
        self._body = functools.lru_cache(maxsize=8)(lambda sizes: program.body(dict(sizes)))
        if not (interface and interface.has_counts(len(self._inputs), len(outputs))):
            interface = from_ports(
                [name for name, _ in self._inputs], [name for name, _ in outputs], program.format()
            )
        self.interface = interface
        weights = program.weights()
        self._weights = {name: (array.shape, array.dtype) for name, array in weights.items()}
        wide = [name for name, (type_name, _) in [*self._inputs, *outputs] if _is_narrowed(type_name)]
        if wide:
            raise Error(
                f"'{wide[0]}' has 64-bit floats, which JAX would round; set "
                'jax.config.update("jax_enable_x64", True), or give precision="f32"'
            )
        self.params = {name: as_jax(array) for name, array in weights.items() if _has_floats(array)}
        self._fixed = {name: array for name, array in weights.items() if not _has_floats(array)}

    def __call__(self, params: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        leaves = self.interface.flatten(args, kwargs)
        inputs = [
            typed(x, DTYPES[port[0]], f"input '{name}'")
            for x, (name, port) in zip(leaves, self._inputs, strict=True)
        ]
        sizes = self._sizes_of(inputs)
        known = tuple((name, size) for name, size in sizes.items() if isinstance(size, int))
        outputs = Scope(sizes, self._weights_of(params), ChainMap()).run(self._body(known), *inputs)
        return self.interface.result.unflatten(iter(outputs))

    def _weights_of(self, params: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(params, Mapping):
            raise Error("the first argument must be the dict of parameters that came with this function")
        for name in params.keys() ^ (self._weights.keys() - self._fixed.keys()):
            raise Error(
                f"'{name}' is no parameter of this model"
                if name in params
                else f"the parameter '{name}' is missing"
            )
        weights = {name: as_jax(array) for name, array in self._fixed.items()}
        for name, value in params.items():
            shape, dtype = self._weights[name]
            weights[name] = typed(value, dtype, f"the parameter '{name}'")
            if weights[name].shape != shape:
                raise Error(
                    f"the parameter '{name}' must have the shape {shape}, but has {weights[name].shape}"
                )
        return weights

    def _sizes_of(self, inputs: Sequence[Any]) -> dict[str, Any]:
        for x, (name, (_, shape)) in zip(inputs, self._inputs, strict=True):
            if x.ndim != len(shape):
                raise Error(f"input '{name}' must have {len(shape)} axes, but has the shape {x.shape}")
        extents = {str(i): extent for i, extent in enumerate(extent for x in inputs for extent in x.shape)}
        sizes = {name: evaluate_size(size, extents) for name, size in self._sizes.items()}
        for x, (name, (_, shape)) in zip(inputs, self._inputs, strict=True):
            wanted = tuple(evaluate_size(extent, sizes) for extent in shape)
            if x.shape != wanted:
                raise Error(f"input '{name}' must have the shape {wanted}, but has {x.shape}")
        return sizes

    def input_specs(self) -> list[jax.ShapeDtypeStruct]:
        """With a symbolic dimension for each of the model's sizes."""
        variables = jax.export.symbolic_shape(",".join(f"n{i}" for i in range(len(self._sizes))))
        sizes = dict(zip(self._sizes, variables, strict=True))
        return [
            jax.ShapeDtypeStruct([evaluate_size(extent, sizes) for extent in shape], dtype_of(type_name))
            for _, (type_name, shape) in self._inputs
        ]


def _is_narrowed(type_name: str) -> bool:
    return is_inexact(type_name) and dtype_of(type_name) != DTYPES[type_name]


def _has_floats(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def typed(value: Any, dtype: Any, role: str) -> Any:
    array = (
        value
        if isinstance(value, jax.Array)
        else jnp.asarray(value if jnp.isscalar(value) else as_numpy(value))
    )
    wanted = jax.dtypes.canonicalize_dtype(dtype)
    if array.dtype != wanted and not (array.weak_type and jnp.result_type(array, wanted) == wanted):
        raise Error(f"{role} must be {wanted}, but is {array.dtype}; convert it, or give `precision`")
    return jax.lax.convert_element_type(array, wanted)
