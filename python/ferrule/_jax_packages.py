"""A function of a loaded package, inside JAX's transformations."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir, xla

from ferrule import _core
from ferrule._arrays import DTYPES, is_inexact
from ferrule._core import APART, Error
from ferrule._paths import without_role
from ferrule._to_jax import typed
from ferrule._xla_calls import call_p, callee


@dataclass(frozen=True, eq=False)
class Entry:
    """Two are equal if they are one function of one library."""

    library: _core.Library
    manifest: Mapping[str, Any]
    name: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entry) and (self.library, self.name) == (other.library, other.name)

    def __hash__(self) -> int:
        return hash((self.library, self.name))

    def __repr__(self) -> str:
        return f"'{self.name}' of the package '{self.manifest['name']}'"

    def ports(self, role: str) -> list[Any]:
        return next(list(each[role]) for each in self.manifest["functions"] if each["name"] == self.name)

    def derivative(self, kind: str) -> "Entry":
        if self.name.rpartition("_")[2] in ("jvp", "vjp"):
            _no_second_order(entry=self)
        name = kind if self.name == "main" else f"{self.name}_{kind}"
        if all(each["name"] != name for each in self.manifest["functions"]):
            raise Error(
                f"{self} has no {kind}, which this derivative needs; compile the model with "
                'derive="jvp,vjp", or give ferrule.jit the model file, for derivatives of any order'
            )
        return Entry(self.library, self.manifest, name)


def call(entry: Entry, inputs: Sequence[Any]) -> list[Any]:
    if entry.manifest.get("device", "cpu") != "cpu" or entry.manifest.get("state"):
        raise Error(
            f"JAX cannot trace {entry}, which has state or is for a GPU; compile it without those options"
        )
    for port in entry.ports("inputs") + entry.ports("outputs"):
        if jax.dtypes.canonicalize_dtype(DTYPES[port["type"]]) != DTYPES[port["type"]]:
            raise Error(
                f"'{port['name']}' of {entry} is {port['type']}, which JAX would narrow; set "
                'jax.config.update("jax_enable_x64", True)'
            )
    pairs = zip(inputs, entry.ports("inputs"), strict=True)
    arrays = [typed(value, DTYPES[port["type"]], f"input '{port['name']}'") for value, port in pairs]
    return list(_package_p.bind(*arrays, entry=entry))


def _results(*avals: Any, entry: Entry) -> tuple[Any, ...]:
    shapes = _core.output_shapes(entry.library, entry.name, [aval.shape for aval in avals])
    types = [DTYPES[port["type"]] for port in entry.ports("outputs")]
    return tuple(map(jax.core.ShapedArray, map(tuple, shapes), types))


def _lower(context: Any, *operands: Any, entry: Entry) -> Any:
    if context.module_context.lowering_parameters.for_export:
        raise Error(
            f"{entry} is machine code, which cannot be compiled again; call it under jax.jit, or call "
            "ferrule.jit of its model file here"
        )
    shapes = tuple(aval.shape for aval in context.avals_in)
    number = callee(entry.library, entry.name, shapes, (APART,) * len(shapes))
    native = functools.partial(call_p.bind, callee=number, results=tuple(context.avals_out))
    return mlir.lower_fun(native)(context, *operands)


def _floats(entry: Entry) -> list[int]:
    return [i for i, port in enumerate(entry.ports("outputs")) if is_inexact(port["type"])]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], entry: Entry) -> tuple[list[Any], list[Any]]:
    results = _package_p.bind(*primals, entry=entry)
    varied = tuple(i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))
    slopes: list[Any] = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    if _floats(entry):
        linear = _linear_p.bind(*primals, *(tangents[i] for i in varied), entry=entry, varied=varied)
        for i, slope in zip(_floats(entry), linear, strict=True):
            slopes[i] = slope
    return results, slopes


def _positions(entry: Entry, varied: Sequence[int], ports: Sequence[Any], role: str) -> list[int]:
    """Of the inputs that vary, among the ports that a derivative adds."""
    names = [without_role(port["name"], role) for port in ports]
    wanted = [entry.ports("inputs")[i]["name"] for i in varied]
    for name in wanted:
        if name not in names:
            raise Error(f"{entry} has no derivative by '{name}'; compile the model with that among `wrt`")
    return list(map(names.index, wanted))


def _push(*operands: Any, entry: Entry, varied: Sequence[int]) -> Any:
    """The operands are the inputs, then the tangents of those that vary."""
    jvp, names = entry.derivative("jvp"), [port["name"] for port in entry.ports("inputs")]
    primals, ports = operands[: len(names)], jvp.ports("inputs")[len(names) :]
    shapes = {name: primal.shape for name, primal in zip(names, primals, strict=True)}
    tangents = [
        jnp.zeros(shapes.get(without_role(port["name"], "tangent"), port["shape"]), DTYPES[port["type"]])
        for port in ports
    ]
    for position, tangent in zip(
        _positions(entry, varied, ports, "tangent"), operands[len(names) :], strict=True
    ):
        tangents[position] = tangent
    return _package_p.bind(*primals, *tangents, entry=jvp)[len(entry.ports("outputs")) :]


def _pull(cotangents: Sequence[Any], *operands: Any, entry: Entry, varied: Sequence[int]) -> list[Any]:
    vjp, count = entry.derivative("vjp"), len(entry.ports("outputs"))
    primals = operands[: -len(varied)]
    results = _package_p.bind(*primals, *map(ad.instantiate_zeros, cotangents), entry=vjp)[count:]
    positions = _positions(entry, varied, vjp.ports("outputs")[count:], "cotangent")
    return [None] * len(primals) + [results[position] for position in positions]


def _slopes(*avals: Any, entry: Entry, varied: Sequence[int]) -> list[Any]:
    results = _results(*avals[: -len(varied)], entry=entry)
    return [results[i] for i in _floats(entry)]


def _no_second_order(*_: Any, entry: Entry, **__: Any) -> NoReturn:
    raise Error(f"inside JAX, {entry} has first derivatives only; give ferrule.jit the model file instead")


def _row_by_row(primitive: Any, operands: Sequence[Any], axes: Sequence[Any], **params: Any) -> Any:
    def for_row(rows: dict[int, Any]) -> Any:
        return primitive.bind(*(rows.get(i, operand) for i, operand in enumerate(operands)), **params)

    mapped = {i: jnp.moveaxis(operands[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}
    results = jax.lax.map(for_row, mapped)
    return results, [0] * len(results)


_package_p = core.Primitive("ferrule_package")
_package_p.def_abstract_eval(_results)
_package_p.def_impl(functools.partial(xla.apply_primitive, _package_p))
mlir.register_lowering(_package_p, _lower)
ad.primitive_jvps[_package_p] = _jvp

_linear_p = core.Primitive("ferrule_package_slope")
_linear_p.def_abstract_eval(_slopes)
_linear_p.def_impl(_push)
mlir.register_lowering(_linear_p, mlir.lower_fun(_push))
ad.primitive_jvps[_linear_p] = _no_second_order
ad.primitive_transposes[_linear_p] = _pull

for _primitive in (_package_p, _linear_p):
    _primitive.multiple_results = True
    batching.primitive_batchers[_primitive] = functools.partial(_row_by_row, _primitive)
