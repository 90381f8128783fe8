"""A loaded package."""

from __future__ import annotations

import functools
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ferrule import _core
from ferrule._arrays import (
    TYPE_NAMES,
    Array,
    as_bits,
    is_inexact,
    read_safetensors,
    to_safetensors,
    with_type,
)
from ferrule._core import DeviceArray, Error
from ferrule._gpu import Gpu
from ferrule._interface import DERIVATIVES, Interface, from_ports, of_derivative
from ferrule._paths import by_path
from ferrule._sources import is_instance
from ferrule._state import State
from ferrule._trees import normal_path, unique

StrPath = str | os.PathLike[str]

MANIFEST = "manifest.json"
WEIGHTS = "params.safetensors"
PYTREES = "pytrees.json"
PYTREES_VERSION = 1


class Function:
    """One function of a model. It takes arrays of any framework, and returns NumPy's.

    If the model is for a GPU and an input lies there, it returns `DeviceArray`s.
    """

    def __init__(
        self,
        library: _core.Library,
        gpu: Gpu | None,
        manifest: Mapping[str, Any],
        entry: Mapping[str, Any],
        interface: Interface,
    ) -> None:
        native = _core.Entry(library, entry["name"])
        self._call: Callable[[list[Any], Any], list[Any]] = (
            functools.partial(gpu.call, native, entry["inputs"]) if gpu else native.call
        )
        self._library, self._manifest, self._entry, self._interface = library, manifest, entry, interface
        self._count = len(interface.arguments.children)
        self._flatten = _core.Walker(interface.arguments, None).flatten_parts
        self._unflatten = _core.Walker(interface.result, "").unflatten

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = self._interface.in_order(args, kwargs) if kwargs or len(args) != self._count else args
        return self._unflatten(self._run(self._flatten(values)))

    def flat(self, *inputs: Any) -> list[Any]:
        """Takes and returns the arrays one by one, as C does."""
        if len(inputs) != len(self._entry["inputs"]):
            raise Error(f"{len(inputs)} arrays were given to {self!r}")
        return self._run(list(inputs))

    def _run(self, inputs: list[Any]) -> list[Any]:
        try:
            return self._call(inputs, self._convert)
        except (Error, TypeError):
            if not any(is_instance(value, "jax.core", "Tracer") for value in inputs):
                raise
        from ferrule import _jax_packages

        return _jax_packages.call(
            _jax_packages.Entry(self._library, self._manifest, self._entry["name"]), inputs
        )

    def _convert(self, position: int, value: Any) -> Array:
        port = self._entry["inputs"][position]
        return as_bits(with_type(value, port["type"], f"input '{port['name']}'", self._interface.narrows))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(
                f"{p['name']}: {p['type']}[{','.join(map(str, p['shape']))}]" for p in self._entry[role]
            )
            for role in ("inputs", "outputs")
        )
        return f"<ferrule.{type(self).__name__} {self._entry['name']}({inputs}) -> ({outputs})>"


class Model(Function):
    """What `compile`, `export` and `load` return. As a function, it is the package's `main`."""

    def __init__(
        self, folder: Path, interfaces: Mapping[str, Interface] | None = None, alias: str = "main"
    ) -> None:
        self._manifest = json.loads(_core.read_manifest(folder))
        kind = self._manifest.get("device", "cpu")
        self._library = _core.Library(folder, kind != "cpu")
        self._gpu = None if kind == "cpu" else Gpu(self._library, kind)
        self._state = State(self._library, self._gpu, self._manifest.get("state", []))
        # Mapped, so that they can be saved whatever becomes of the folder.
        self._files = {name: _core.map_file(folder / name) for name in _file_names(self._manifest, folder)}
        if interfaces is None:
            interfaces, alias = _read_pytrees(self._files.get(PYTREES), folder)
        self._interfaces, self._alias = dict(interfaces), alias
        if self._gpu and self._manifest["separate_weights"]:
            self._weights = _checked_weights(
                self._files.get(WEIGHTS), self._manifest["separate_weights"], folder / WEIGHTS
            )
            self._gpu.set_weights([as_bits(array) for array in self._weights.values()])
        else:
            self._weights = read_safetensors(self._files[WEIGHTS]) if WEIGHTS in self._files else {}
        self._has_new_weights = False
        self._functions: dict[str, Function] = {}
        for entry in self._manifest["functions"]:
            self._functions[entry["name"]] = Function(
                self._library, self._gpu, self._manifest, entry, self._interface_of(entry)
            )
        main = self._functions["main"]
        super().__init__(self._library, self._gpu, self._manifest, main._entry, main._interface)

    def _interface_of(self, entry: Mapping[str, Any]) -> Interface:
        inputs, outputs = ([port["name"] for port in entry[role]] for role in ("inputs", "outputs"))
        traced = self._interfaces.get(entry["name"])
        candidates = [traced, traced.with_argument("seed") if traced and inputs[-1:] == ["seed"] else None]
        for name, base in self._functions.items():
            kind = entry["name"].removeprefix("" if name == "main" else f"{name}_")
            count, results = len(base._entry["inputs"]), base._entry["outputs"]
            is_derived = kind in DERIVATIVES and (name == "main" or kind != entry["name"])
            extends = entry["inputs"][:count] == base._entry["inputs"] and len(outputs) > len(results)
            if is_derived and extends and not self._state:
                inexact = {port["name"]: is_inexact(port["type"]) for port in results}
                added = inputs[count:], outputs[len(results) :]
                candidates.append(of_derivative(kind, base._interface, inexact, *added))
        fitting = (each for each in candidates if each and each.has_counts(len(inputs), len(outputs)))
        return next(fitting, None) or from_ports(inputs, outputs, self._manifest["source_format"])

    @property
    def functions(self) -> Mapping[str, Function]:
        """`main`, further signatures and derivatives, by name."""
        aliases = {
            self._alias if name == "main" else f"{self._alias}_{name}": function
            for name, function in self._functions.items()
            if self._alias != "main" and name in ("main", *DERIVATIVES)
        }
        return MappingProxyType(aliases | self._functions)

    def function(self, name: str) -> Function:
        function = self._functions.get(name) or self.functions.get(name)
        if function is None:
            raise Error(f"there is no function '{name}'; there is: {', '.join(self.functions)}")
        return function

    @property
    def weights(self) -> dict[str, Array]:
        """The separate weights, by name. They are read-only: use `set_weights`."""
        return dict(self._weights)

    def set_weights(self, weights: Any) -> None:
        """Replaces all of them, by a dict like `weights` or a pytree like the exported parameters.

        After an error the old weights stay in use.
        """
        if not self._weights:
            raise Error('the weights of this model are embedded; compile it with weights="separate"')
        # Where two names are one path, as "a.b" and "a/b" are, only their spelling tells them apart.
        key = normal_path if len(set(map(normal_path, self._weights))) == len(self._weights) else str
        names = {key(name): name for name in self._weights}
        given = unique((key(path), leaf) for path, leaf in by_path(weights).items())
        if not given.keys() & names.keys() and all(path.split(".")[0] == "params" for path in names):
            given = {f"params.{path}".removesuffix("."): leaf for path, leaf in given.items()}
        faults = [f"'{name}' is missing" for path, name in names.items() if path not in given]
        faults += [f"'{path}' is no weight of this model" for path in given if path not in names]
        if faults:
            raise Error(f"cannot set the weights: {'; '.join(faults[:8])}")
        arrays = {}
        for path, name in names.items():
            old = self._weights[name]
            new = with_type(
                given[path], TYPE_NAMES[old.dtype], f"weight '{name}'", self._interface.narrows
            ).copy()
            if new.shape != old.shape:
                raise Error(f"weight '{name}' must have the shape {old.shape}, but has {new.shape}")
            new.flags.writeable = False
            arrays[name] = new
        ordered = [arrays[weight["name"]] for weight in self._manifest["separate_weights"]]
        (self._gpu or self._library).set_weights([as_bits(array) for array in ordered])
        self._weights, self._has_new_weights = arrays, True

    @property
    def state(self) -> State:
        """The resident arrays, by name. Calls change them, and so may you, between calls."""
        return self._state

    def reset_state(self) -> None:
        self._opened().reset_state()

    def save_state(self, file: StrPath) -> None:
        self._opened().save_state(Path(file))

    def restore_state(self, file: StrPath) -> None:
        self._opened().restore_state(Path(file))

    def to_device(self, array: Any) -> DeviceArray:
        """A copy of a host array on this model's GPU."""
        if not self._gpu:
            raise Error('this model runs on the CPU; compile it with device="cuda" or device="opencl"')
        return self._gpu.upload(array, self._interface.narrows)

    def _opened(self) -> _core.Library:
        if self._gpu:
            self._gpu.open()
        return self._library

    def _contents(self) -> dict[str, Any]:
        files: dict[str, Any] = {name: data.data for name, data in self._files.items()}
        if self._has_new_weights:
            files[WEIGHTS] = to_safetensors(self._weights)
        if self._interfaces:
            functions = {name: interface.to_json() for name, interface in self._interfaces.items()}
            pytrees = {"format_version": PYTREES_VERSION, "alias": self._alias, "functions": functions}
            files[PYTREES] = json.dumps(pytrees).encode()
        files[MANIFEST] = json.dumps({**self._manifest, "files": list(files)}, indent=2).encode() + b"\n"
        return files

    def save(self, folder: StrPath) -> None:
        """Writes the package, with the present weights. It appears whole or not at all."""
        _core.check_destination(Path(folder))
        _core.replace_folder(Path(folder), lambda place: _write_files(place, self._contents()))

    def __reduce__(self) -> tuple[Any, ...]:
        files = {name: bytes(data) for name, data in self._contents().items()}
        return _unpickle, (files, self._interfaces, self._alias, self._state._snapshot())


def load(folder: StrPath) -> Model:
    """Loads a package. It is native code: load only those that you trust."""
    return Model(Path(folder))


def _file_names(manifest: Mapping[str, Any], folder: Path) -> list[str]:
    """Those that are there: only the library is needed for calls."""
    return [name for name in manifest["files"] if Path(name).name == name and (folder / name).is_file()]


def _checked_weights(data: Array | None, ports: list[dict[str, Any]], file: Path) -> dict[str, Array]:
    """In the library's order. A library for a GPU has not looked at the file, as that would take a device."""
    advice = "copy the package again, or compile the model again"
    if data is None:
        raise Error(f"{file} is missing; {advice}")
    try:
        stored = read_safetensors(data)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Error(f"{file} is damaged ({error!r}); {advice}") from None
    weights = {}
    for port in ports:
        name, shape = port["name"], tuple(port["shape"])
        alike = (each for each in stored if each.replace("/", ".") == name.replace("/", "."))
        array = stored.pop(name if name in stored else next(alike, name), None)
        if array is None or array.shape != shape:
            raise Error(f"{file} has no array '{name}' of the shape {shape}; {advice}")
        weights[name] = with_type(array, port["type"], f"{file}: '{name}'")
        weights[name].flags.writeable = False
    if stored:
        raise Error(f"{file}: '{next(iter(stored))}' is no weight of this model; {advice}")
    return weights


def _read_pytrees(data: Array | None, folder: Path) -> tuple[dict[str, Interface], str]:
    if data is None:
        return {}, "main"
    try:
        stored = json.loads(data.tobytes())
        if stored["format_version"] == PYTREES_VERSION:
            return {name: Interface.from_json(each) for name, each in stored["functions"].items()}, stored[
                "alias"
            ]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Error(f"{folder / PYTREES} is damaged ({error!r}); save the model again") from None
    raise Error(f"{folder}: the package comes from a later release; upgrade Ferrule")


def _write_files(folder: Path, files: Mapping[str, Any]) -> None:
    for name, data in files.items():
        (folder / name).write_bytes(data)


def _unpickle(
    files: Mapping[str, bytes], interfaces: Mapping[str, Interface], alias: str, state: Mapping[str, Array]
) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        _write_files(Path(folder), files)
        model = Model(Path(folder), interfaces, alias)
    model.state.update(state)
    return model
