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

from ferrule import _cache, _core
from ferrule._arrays import write_npz
from ferrule._core import Error
from ferrule._from_any import source_of
from ferrule._model import Model
from ferrule._sources import Source, scratch_folder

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
) -> Model:
    """Compiles a model, or finds it in the cache, and loads it.

    `model` is a file or its bytes, a JAX function or export, an `nnx.Module`, a `torch.nn.Module` or exported
    program, or an `onnx.ModelProto`. Functions and modules are traced on `examples`, with sizes that vary as
    `polymorphic_shapes` (JAX) or `dynamic_shapes` (PyTorch) says. The other options are the command's.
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
        )
        if outputs:  # The traced result has another structure.
            source = replace(source, interface=None)
        options = {
            "name": name or _core.to_package_name(source.file.stem),
            "derive": kinds,
            "wrt": _as_list(wrt),
            "batch": _as_list(batch),
            "dims": {size: [int(value) for value in values] for size, values in (dims or {}).items()},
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
        return build({"main": source}, options, scratch, const)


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
) -> Model:
    """Compiles through the cache."""
    alias, *others = sources
    interfaces = {
        name: source.interface
        for name, source in zip(["main", *others], sources.values(), strict=True)
        if source.interface
    }
    constants = write_constants(const, scratch)
    files = [*(source.file for source in sources.values()), sources[alias].params, constants]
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
        notes = compile_into(made / "package", sources, options, constants)
        (made / "notes.json").write_text(json.dumps(notes))
        model = loaded(made)
        with contextlib.suppress(OSError):  # Another process was first.
            made.rename(entry)
    _cache.trim(entry.parent)
    return model
