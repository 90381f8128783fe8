"""`ferrule.compile`."""

import contextlib
import json
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ferrule import _cache, _core
from ferrule._arrays import Array, write_npz
from ferrule._core import Error
from ferrule._examples import example_arrays
from ferrule._from_any import source_of
from ferrule._model import Model
from ferrule._sources import Source, scratch_folder
from ferrule._trees import normal_path

Names = str | Sequence[str]
Device = Literal["cpu", "cuda", "opencl"]
Precision = Literal["f32", "f64"] | None


def compile(
    model: Any,
    /,
    *examples: Any,
    polymorphic_shapes: Any = None,
    dynamic_shapes: Any = None,
    name: str | None = None,
    params: Any = None,
    const: Mapping[str, Any] | None = None,
    derive: Names = (),
    wrt: Names = (),
    batch: Names = (),
    dims: Mapping[str, Sequence[int]] | None = None,
    precision: Precision = None,
    io: Precision = None,
    weights: Literal["embedded", "separate", "floats"] = "embedded",
    state: Names = (),
    threads: int = 1,
    target: str = "native",
    reproducible: bool = False,
    max_iterations: int | None = None,
    outputs: Names = (),
    max_extent: int | None = None,
    device: Device = "cpu",
    initial_state: Literal["examples", "zeros"] | None = None,
) -> Model:
    """Compiles a model, or finds it in the cache, and loads it.

    `model` is a file or its bytes, a JAX function or export, an `nnx.Module`, a `torch.nn.Module` or exported
    program, or an `onnx.ModelProto`. Functions and modules are traced on `examples`, with sizes that vary as
    `polymorphic_shapes` (JAX) or `dynamic_shapes` (PyTorch) says. With `initial_state="examples"`, the
    arguments that `state` keeps start as their examples. The other options are the command's.
    """
    kinds = _as_list(derive)
    second_order = any(kind in ("hessian", "batch_hessian", "hvp") for kind in kinds)
    with scratch_folder() as scratch:
        source = source_of(
            model,
            examples,
            scratch,
            params=params,
            polymorphic_shapes=polymorphic_shapes,
            dynamic_shapes=dynamic_shapes,
            vjp_order=bool(kinds) + second_order,
            taken_sizes=["batch"] if batch else [],
        )
        arrays = example_arrays(source.interface, examples) if state else {}
        initial = _initial_state_file(initial_state, bool(state), arrays, scratch)
        if outputs:  # The traced result has another structure.
            source = replace(source, interface=None)
        options = {
            "name": name or _core.to_package_name(source.file.stem),
            "derive": kinds,
            "wrt": _as_list(wrt),
            "batch": _as_list(batch),
            "dims": source.dims_option(dims),
            "precision": precision or "",
            "io": io or "",
            "weights": weights,
            "state": _as_list(state),
            "threads": threads,
            "target": target,
            "reproducible": reproducible,
            "max_iterations": max_iterations or 0,
            "outputs": _as_list(outputs),
            "max_extent": max_extent or 0,
            "device": device,
        }
        compiled = build({"main": source}, options, scratch, const, initial)
    # Only its state tells what `params` gave a model, and to read that would open a GPU.
    if initial_state is None and (params is None or device == "cpu"):
        _warn_of_zeros(compiled, arrays, has_params=params is not None)
    return compiled


def _initial_state_file(
    choice: str | None, has_state: bool, arrays: Mapping[str, Array], scratch: Path
) -> Path | None:
    if not isinstance(choice, str | None) or choice not in (None, "zeros", "examples"):
        raise Error("initial_state must be 'examples' or 'zeros'; give any other values in `params`")
    if choice != "examples":
        return None
    if not has_state:
        raise Error("initial_state needs `state` to say which arguments are kept, as state='donated' does")
    if not arrays:
        raise Error(
            "initial_state='examples' needs a function or a module, with arrays as its examples; "
            "for any other model, give the state's values in `params`"
        )
    return write_npz(scratch / "examples.npz", arrays)


def _warn_of_zeros(model: Model, examples: Mapping[str, Array], has_params: bool) -> None:
    by_path = {normal_path(name): array for name, array in examples.items()}
    lost = [
        name
        for name in model.state
        if np.any(by_path.get(normal_path(name), 0)) and not (has_params and model.state[name].any())
    ]
    if lost:
        warnings.warn(
            f"the state starts as zeros, though the examples of {', '.join(lost[:5])}"
            f"{', ...' * (len(lost) > 5)} are not zero; say initial_state='examples' to start from them, "
            "or initial_state='zeros' if that is meant",
            stacklevel=3,
        )


def _as_list(names: Names) -> list[str]:
    return names.split(",") if isinstance(names, str) else list(names)


def write_constants(const: Mapping[str, Any] | None, scratch: Path) -> Path | None:
    return write_npz(scratch / "constants.npz", const) if const else None


def compile_into(
    folder: Path, sources: Mapping[str, Source], options: Mapping[str, Any], constants: Path | None = None
) -> list[str]:
    """The first source is `main`. Returns the compiler's notes."""
    (_, main), *others = sources.items()
    settings = {
        **options,
        "params": main.params or "",
        "signatures": [(name, each.file) for name, each in others],
    }
    native = _core.Options()
    for option, value in settings.items():
        try:
            setattr(native, option, value)
        except TypeError:
            raise Error(f"the option '{option}' cannot be {value!r}") from None
    return _core.compile_into(folder, main.file, constants, native)


def build(
    sources: Mapping[str, Source],
    options: Mapping[str, Any],
    scratch: Path,
    const: Mapping[str, Any] | None = None,
    initial_state: Path | None = None,
) -> Model:
    """Compiles through the cache."""
    alias, *others = sources
    interfaces = {
        name: source.interface
        for name, source in zip(["main", *others], sources.values(), strict=True)
        if source.interface
    }
    constants = write_constants(const, scratch)
    files = [*(source.file for source in sources.values()), sources[alias].params, constants, initial_state]
    cache = _cache.folder()
    key = cache and _cache.key_of(list(filter(None, files)), repr((options, others, list(map(bool, files)))))
    entry = cache / key if cache and key else scratch / "entry"

    def loaded(place: Path) -> Model:
        notes = json.loads((place / "notes.json").read_bytes())
        model = Model(place / "package", interfaces, alias)
        for note in notes:
            warnings.warn(note, stacklevel=4)
        return model

    if entry.exists():
        try:
            os.utime(entry)
            return loaded(entry)
        except (OSError, ValueError):
            _cache.discard(entry)
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".") as staging:
        made = Path(staging, "entry")
        settings = {**options, "initial_state": initial_state} if initial_state else options
        notes = compile_into(made / "package", sources, settings, constants)
        (made / "notes.json").write_text(json.dumps(notes))
        model = loaded(made)
        with contextlib.suppress(OSError):  # Another process was first.
            made.rename(entry)
    _cache.trim(entry.parent)
    return model
