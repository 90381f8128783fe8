"""The fuzzer's first inputs, made from the tests' fixtures. tests/fuzz/containers.hpp gives their forms."""

import io
import json
import os
import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from fuzz_serving_seeds import grpc_calls, http_requests, serving_configs
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("FERRULE_SHARED", ROOT.parent / "shared"))
SMALL_BYTES = 6000
Seeds = Iterator[bytes]


def fixtures(pattern: str) -> Seeds:
    """The project's own, and the small ones of the outside material, if that is there."""
    for folder in (ROOT / "examples", ROOT / "tests/e2e", ROOT / "tests/import"):
        yield from (path.read_bytes() for path in sorted(folder.rglob(pattern)))
    kinds = {path.name.split("_")[0] + path.parent.name: path for path in sorted(SHARED.rglob(pattern))}
    yield from (path.read_bytes() for path in kinds.values() if path.stat().st_size < SMALL_BYTES)


def onnx_models() -> Seeds:
    """A few of each op's node tests. Small inputs become constants, as those that decide sizes must be."""
    yield from fixtures("*.onnx")
    taken: Counter[tuple[str, int]] = Counter()
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        model = onnx.load(path)
        graph = model.graph
        op, attributes = graph.node[0].op_type, sum(len(node.attribute) for node in graph.node)
        if model.ByteSize() > SMALL_BYTES // 3 or taken[op, attributes] == (1 if attributes else 2):
            continue
        taken[op, attributes] += 1
        has_data = op not in ("Range", "ConstantOfShape", "MelWeightMatrix") and not op.endswith("Window")
        for position, port in enumerate(graph.input):
            if not port.type.HasField("tensor_type") or (has_data and position == 0):
                continue
            tensor = onnx.load_tensor(path.parent / f"test_data_set_0/input_{position}.pb")
            array = numpy_helper.to_array(tensor)
            if array.size <= 8 and array.dtype.kind in "if":
                graph.initializer.append(helper.make_tensor(port.name, tensor.data_type, array.shape, array))
        yield model.SerializeToString()


def stablehlo_modules() -> Seeds:
    """In an export, a module's length stands before it."""
    for export in fixtures("*.jaxexport"):
        start = export.find(b"ML\xefR")
        yield export[start : start + int.from_bytes(export[start - 4 : start], "little")]


def listing(entries: dict[str, bytes]) -> bytes:
    return b"".join(b"\n==> %s\n%s" % (name.encode(), data) for name, data in entries.items())


def names_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(names_in, value.values() if isinstance(value, dict) else value))
    return {value} if isinstance(value, str) else set()


def one_node_program(program: dict[str, Any], node: dict[str, Any]) -> bytes:
    """The node alone, with its tensors as inputs: quick to read, and a mutation is likely to hit it."""
    tensors = program["graph_module"]["graph"]["tensor_values"]
    used, made = (sorted(names_in(node[role]) & tensors.keys()) for role in ("inputs", "outputs"))
    inputs, outputs = ([{"as_tensor": {"name": name}} for name in names] for names in (used, made))
    keys = ("dtype", "sizes", "strides", "storage_offset", "layout")
    graph = {
        "inputs": inputs,
        "outputs": outputs,
        "nodes": [node | {"metadata": {}}],
        "tensor_values": {name: {key: tensors[name][key] for key in keys} for name in used + made},
        "sym_int_values": {},
    }
    signature: dict[str, Any] = {
        "input_specs": [{"user_input": {}} for _ in inputs],
        "output_specs": [{"user_output": {}} for _ in outputs],
    }
    calls = [{"signature": {"out_spec": '[1,{"type":null}]'}}]
    module = {"graph": graph, "signature": signature, "module_call_graph": calls}
    rest = {key: program[key] for key in ("schema_version", "range_constraints")}
    return json.dumps({"graph_module": module} | rest, separators=(",", ":")).encode()


def torch_programs() -> Seeds:
    for position, data in enumerate(fixtures("*.pt2")):
        if position % 8 == 0:
            yield data
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()}
        yield listing(entries)
        for name in (name for name in entries if name.endswith("models/model.json")):
            folder = name.split("/")[0]
            others = {f"{folder}/archive_format": b"pt2"} | {
                f"{folder}/data/{kind}/model_{kind}_config.json": b'{"config":{}}'
                for kind in ("weights", "constants")
            }
            program = json.loads(entries[name])
            nodes = {node["target"]: node for node in program["graph_module"]["graph"]["nodes"]}
            yield from (listing(others | {name: one_node_program(program, node)}) for node in nodes.values())


def field(number: int, data: bytes) -> bytes:
    length = bytes([len(data) & 127 | 128, len(data) >> 7 & 127 | 128, len(data) >> 14])
    return bytes([number << 3 | 2]) + length + data


def saved_models() -> Seeds:
    for path in sorted(ROOT.glob("tests/e2e/formats/saved_model_fixtures/*/saved_model.pb")):
        index = (path.parent / "variables/variables.index").read_bytes()
        data = (path.parent / "variables/variables.data-00000-of-00001").read_bytes()
        files = field(1, path.read_bytes()) + field(3, data)
        yield files + field(2, index)
        # The footer begins with the offset of the second block, and 5 bytes lie between blocks.
        low, high = index[-48:-46]
        yield files + field(4, index[: (low if low < 128 else low - 128 + (high << 7)) - 5])


def safetensors_files() -> Seeds:
    """With the arrays of tests/fuzz/runtime_arrays.c."""
    arrays = {
        "__metadata__": {"format": "pt", "notes": [1, {"a": "}"}]},
        "step": {"dtype": "I64", "shape": [], "data_offsets": [0, 8]},
        "layer/weight": {"dtype": "F32", "shape": [2, 3], "data_offsets": [8, 32]},
        "\xe9\n\U0001f600": {"dtype": "U8", "shape": [5], "data_offsets": [32, 37]},
    }
    for header in (json.dumps(arrays).encode(), json.dumps(arrays, ensure_ascii=False, indent=1).encode()):
        yield header
        yield struct.pack("<Q", len(header)) + header + bytes(37)


def array_files() -> Seeds:
    yield from safetensors_files()
    yield from (b"3", b"true", b"2,-1", b"[[0.5, 1], [2e3, nan]]", b"[]")
    yield from (data for data in fixtures("inputs.npz") if len(data) < SMALL_BYTES // 4)
    for dtype in ("?", "<i2", ">u8", "<f2", ">f4", "<c16"):
        array = np.asfortranarray(np.arange(6).reshape(2, 3).astype(dtype))
        plain, packed = io.BytesIO(), io.BytesIO()
        np.save(plain, array)
        np.savez_compressed(packed, x=array)
        yield from (plain.getvalue(), packed.getvalue())
    port = {"name": "x", "type": "f32", "shape": ["n", 3], "axes_from_data": [0]}
    function = {"name": "main", "inputs": [port], "outputs": [port], "workspace_bytes": "4*n"}
    yield json.dumps(
        {"format": "ferrule-package", "format_version": 1, "name": "m", "source_format": "ONNX"}
        | {"target": "x86-64", "weight_bytes": 0, "separate_weights": [port], "state": [], "files": ["m.h"]}
        | {"functions": [function | {"stack_bytes": 0, "flops": 1}]}
    ).encode()


SEEDS: dict[str, Callable[[], Seeds]] = {
    "onnx": onnx_models,
    "jax_export": lambda: fixtures("*.jaxexport"),
    "stablehlo_text": lambda: fixtures("*.mlir"),
    "stablehlo_bytecode": stablehlo_modules,
    "hlo_text": lambda: fixtures("*.hlo"),
    "hlo_proto": lambda: fixtures("*.hlo.pb"),
    "pt2": torch_programs,
    "saved_model": saved_models,
    "arrays": array_files,
    "runtime_arrays": safetensors_files,
    "request": http_requests,
    "grpc_call": grpc_calls,
    "serving_config": serving_configs,
}
