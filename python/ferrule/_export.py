"""`ferrule.export`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import ml_dtypes
import numpy as np

from ferrule import _core
from ferrule._arrays import TYPE_NAMES, Array, is_inexact
from ferrule._compile import Device, build
from ferrule._core import Error
from ferrule._model import Function, Model, StrPath
from ferrule._paths import by_path
from ferrule._sources import scratch_folder
from ferrule._trees import is_key, normal_path

# Stands for an extent that a signature leaves open; forms such as "2*b" and "3*b" can take it.
OPEN_EXTENT = 6


def export(
    fn: Callable[..., Any],
    params: Any,
    folder: StrPath,
    *,
    input_signatures: Sequence[Any] | Mapping[str, Any],
    polymorphic_shapes: Any = None,
    with_gradient: bool = False,
    weights: Literal["embedded", "separate", "floats"] = "separate",
    name: str | None = None,
    threads: int = 1,
    target: str = "native",
    tolerance: float | None = None,
    device: Device = "cpu",
) -> Model:
    """Writes `fn(params, *inputs)` as a package, once it has given JAX's results, and returns it loaded.

    Each of `input_signatures` is one input or a tuple of them: pytrees of arrays, or of objects with a
    `shape` and a `dtype`. They share `params`, and the first is `main`. `with_gradient` adds the VJP for the
    inputs and the parameters. `tolerance` bounds the differences from JAX, relative to each largest result.
    """
    import jax

    from ferrule import _from_jax

    if isinstance(input_signatures, Mapping):
        signatures = dict(input_signatures)
    elif isinstance(input_signatures, list | tuple):
        signatures = {f"signature_{i}" if i else "main": each for i, each in enumerate(input_signatures)}
    else:
        raise Error("input_signatures must be a list of signatures, or a dict of them by name")
    if not signatures:
        raise Error("input_signatures is empty; give at least one, such as [x] or [(x, y)]")
    _core.check_destination(Path(folder))
    random = np.random.default_rng(0)
    sources, examples = {}, {}
    with scratch_folder() as scratch:
        for i, (label, signature) in enumerate(signatures.items()):
            inputs = signature if type(signature) is tuple else (signature,)
            examples[label] = jax.tree.map(lambda leaf: _example(leaf, polymorphic_shapes, random), inputs)
            names = _from_jax.argument_names(fn, len(inputs), skip=1, taken=["params"])
            arguments = dict(zip(names, _from_jax.specs_of(examples[label], polymorphic_shapes), strict=True))
            sources[label] = _from_jax.with_params(
                fn, params, arguments, scratch / f"model_{i}", with_gradient
            )
        options = {
            "name": name or _core.to_package_name(Path(folder).resolve().name),
            "weights": weights if jax.tree.leaves(params) else "embedded",
            "threads": threads,
            "target": target,
            "device": device,
            "derive": ["vjp"] * with_gradient,
            "wrt": ["*"] * with_gradient,
        }
        model = build(sources, options, scratch)
    for label, inputs in examples.items():
        try:
            _check(fn, params, inputs, model.function(label), tolerance)
            if with_gradient:
                gradient = model.function("vjp" if label == "main" else f"{label}_vjp")
                _check_gradient(fn, params, inputs, gradient, tolerance, random)
        except Error as error:
            raise Error(
                f"signature '{label}' fails on its example, so nothing was written: {error}"
            ) from None
    model.save(folder)
    return model


def _example(leaf: Any, polymorphic_shapes: Any, random: np.random.Generator) -> Any:
    if hasattr(leaf, "__array__") or not hasattr(leaf, "shape") or is_key(leaf):
        return leaf
    if polymorphic_shapes is None and any(extent is None for extent in leaf.shape):
        raise Error(f"the shape {tuple(leaf.shape)} has an open extent; name it in polymorphic_shapes")
    if not all(extent is None or isinstance(extent, int) for extent in leaf.shape):
        raise Error(f"the shape {leaf.shape} is symbolic; give None there, and name it in polymorphic_shapes")
    shape = [OPEN_EXTENT if extent is None else extent for extent in leaf.shape]
    dtype = np.dtype(getattr(leaf.dtype, "as_numpy_dtype", leaf.dtype))
    return np.asarray(random.normal(size=shape) if _has_slope(dtype) else np.zeros(shape), dtype)


def _has_slope(dtype: np.dtype[Any]) -> bool:
    return is_inexact(TYPE_NAMES.get(dtype, "none"))


def _compare(name: str, got: Array, want: Array, tolerance: float | None, least_scale: float = 0) -> None:
    allowed = 0.0
    if _has_slope(want.dtype):
        # Half the digits, since sums are reordered and errors grow from layer to layer.
        share = (
            min(4 * float(ml_dtypes.finfo(want.dtype).eps) ** 0.5, 0.05) if tolerance is None else tolerance
        )
        got, want = got.astype(np.complex128), want.astype(np.complex128)
        allowed = share * max(np.abs(want[np.isfinite(want)]).max(initial=0), least_scale)
        agrees = np.isclose(got, want, rtol=0, atol=allowed, equal_nan=True)
    else:
        agrees = np.asarray(got == want)
    if not agrees.all():
        place = tuple(map(int, np.argwhere(~agrees)[0]))
        found, expected = np.real_if_close(got[place]), np.real_if_close(want[place])
        raise Error(
            f"{name}{list(place)} is {found}, but JAX gives {expected}; `tolerance` allows {allowed:.3g}"
        )


def _check(
    fn: Callable[..., Any], params: Any, inputs: Any, function: Function, tolerance: float | None
) -> None:
    import jax

    got = by_path({"result": function(*inputs)})
    for name, want in by_path({"result": jax.jit(fn)(params, *inputs)}).items():
        _compare(name, np.asarray(got[name]), np.asarray(want), tolerance)


def _check_gradient(
    fn: Callable[..., Any],
    params: Any,
    inputs: Any,
    function: Function,
    tolerance: float | None,
    random: np.random.Generator,
) -> None:
    import jax

    from ferrule._from_jax import argument_names

    shapes = jax.tree.leaves(jax.eval_shape(fn, params, *inputs))
    cotangents = [_example(shape, None, random) for shape in shapes if _has_slope(shape.dtype)]

    def floats(*args: Any) -> list[Any]:
        return [leaf for leaf in jax.tree.leaves(fn(*args)) if _has_slope(leaf.dtype)]

    slopes = jax.jit(lambda *args: jax.vjp(floats, *args)[1](cotangents))(params, *inputs)
    names = ["params", *argument_names(fn, len(inputs), skip=1, taken=["params"])]
    wanted = {
        normal_path(path): leaf for path, leaf in by_path(dict(zip(names, slopes, strict=True))).items()
    }
    cotangent = function._interface.arguments.children[-1].unflatten(iter(cotangents))
    _, got = function(*inputs, cotangent)
    # A gradient that is zero but for rounding has no scale of its own.
    scale = max(
        float(np.abs(np.nan_to_num(slope, posinf=0, neginf=0)).max(initial=0))
        for slope in map(np.asarray, got.values())
    )
    for name, slope in got.items():
        _compare(
            f"the gradient of {name}",
            np.asarray(slope),
            np.asarray(wanted[normal_path(name)]),
            tolerance,
            scale / 100,
        )
