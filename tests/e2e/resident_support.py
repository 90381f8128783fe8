import json
import struct

import jax
import numpy as np
from jax import export

from support import ROOT, execute

TYPES = {"F32": np.float32, "F64": np.float64, "I32": np.int32, "I64": np.int64, "BOOL": np.bool_}
TYPES |= {"I8": np.int8, "U8": np.uint8}


def safetensors(arrays):
    """As another writer might have it: with metadata, escaped names, and arrays at any alignment."""
    header, data = {"__metadata__": {"format": 'np "},{'}}, b""
    for name, array in arrays.items():
        dtype = next((key for key, value in TYPES.items() if value == array.dtype), f"F{8 * array.itemsize}")
        header[name] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def read_safetensors(path):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], TYPES[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in json.loads(data[8:start]).items()
    }


def save_export(path, function, *arguments, **options):
    path.write_bytes(export.export(jax.jit(function, **options))(*arguments).serialize())
    return path


def run_program(source, package, language="cpp"):
    """Builds and runs a program beside the package's folder, and returns what it printed."""
    folder = package.parent
    (folder / f"main.{language}").write_text(source)
    compiler = ["cc", "-std=c99", "-pedantic"] if language == "c" else ["c++", "-std=c++17"]
    flags = ["-Wall", "-Wextra", "-Werror", "-I", package, "-I", ROOT / "include"]
    execute(*compiler, *flags, f"main.{language}", *package.glob("*.a"), "-ldl", "-o", "main", cwd=folder)
    return execute(folder / "main", cwd=folder).stdout
