"""Arrays of any framework as NumPy's, and sets of them as files."""

import itertools
import json
import sys
import traceback
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ferrule._core import Error, share_as_bfloat16

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    **{f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"c{bits // 8}") for bits in (64, 128)},
}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
NARROWED = {"i64": "i32", "u64": "u32", "f64": "f32", "c128": "c64"}


def is_inexact(type_name: str) -> bool:
    return type_name == "bf16" or type_name[0] in "fc"


class BFloat16Array(np.ndarray[Any, Any]):
    """NumPy's own `__dlpack__` refuses bf16."""

    def __dlpack__(self, /, **options: Any) -> Any:
        if self.dtype != DTYPES["bf16"]:
            return super().__dlpack__(**options)
        if not self.flags.writeable:
            raise BufferError("a read-only array of bf16 cannot be shared; copy it")
        return share_as_bfloat16(self.view(np.uint16, np.ndarray)).__dlpack__(**options)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any, /) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def from_bits(bits: Array) -> Array:
    """How the native module gives an array of bf16."""
    return bits.view(DTYPES["bf16"], BFloat16Array)


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.Tensor))


def warn_if_gradient_is_lost(value: Any, role: str) -> None:
    if not (is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()):
        return
    frames = itertools.takewhile(
        lambda place: place[0].f_globals.get("__package__") == __package__,
        traceback.walk_stack(sys._getframe()),
    )
    warnings.warn(
        f"{role} needs a gradient, but the results are NumPy arrays, which carry none; for autograd, call "
        "the module that ferrule.to_torch gives, and otherwise detach() the input or use torch.no_grad()",
        stacklevel=len(list(frames)) + 1,
    )


def as_numpy(value: Any) -> Array:
    """Shares the memory where it can."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = value.detach().resolve_conj().resolve_neg().cpu()
        if value.dtype == torch.bfloat16:
            return np.from_dlpack(value.view(torch.int16)).view(DTYPES["bf16"])
    elif hasattr(value, "__array__") or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    return np.from_dlpack(value)


def _from_number(value: complex, type_name: str, role: str) -> Array:
    """A Python number takes any type that can hold its kind."""
    wanted = DTYPES[type_name]
    if isinstance(value, bool):
        fits = True
    elif isinstance(value, int) and wanted.kind in "iu":
        fits = np.iinfo(wanted).min <= value <= np.iinfo(wanted).max
    else:
        fits = wanted.kind == "c" if isinstance(value, complex) else is_inexact(type_name)
    if not fits:
        raise Error(f"{role} must be {type_name}, which cannot hold {value!r}")
    return np.asarray(value, wanted)


def with_type(value: Any, type_name: str, role: str, narrows: bool = False) -> Array:
    """`value`, dense and aligned. Its type must be right already, but for 64 bits if `narrows`."""
    if type(value) in (bool, int, float, complex):
        return _from_number(value, type_name, role)
    if not any(hasattr(value, name) for name in ("__array__", "__dlpack__")):
        raise Error(f"{role} must be an array of {type_name}, but is a {type(value).__name__}")
    if role.startswith("input "):  # Weights and state are only ever copied.
        warn_if_gradient_is_lost(value, role)
    array = as_numpy(value)
    found = TYPE_NAMES.get(
        array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), str(array.dtype)
    )
    if found != type_name and not (narrows and NARROWED.get(found) == type_name):
        raise Error(f"{role} must be {type_name}, but is {found}; convert it to {DTYPES[type_name]}")
    return np.require(array, DTYPES[type_name], ["C_CONTIGUOUS", "ALIGNED"])


def as_bits(array: Array) -> Array:
    """The buffer protocol has no bf16."""
    return array.view(np.uint16) if array.dtype == DTYPES["bf16"] else array


def write_npz(file: Path, arrays: Mapping[str, Any]) -> Path:
    """The same arrays give the same bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in arrays.items():
            array = as_numpy(value)
            if array.dtype.newbyteorder("=") not in TYPE_NAMES and array.dtype not in TYPE_NAMES:
                raise Error(
                    f"'{name}' is a {type(value).__name__} of {array.dtype}; give an array of numbers"
                )
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array)
    return file


def read_safetensors(data: Array) -> dict[str, Array]:
    """Views of a file's bytes."""
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: data[start:][slice(*entry["data_offsets"])]
        .view(DTYPES[entry["dtype"].lower()])
        .reshape(entry["shape"])
        for name, entry in header.items()
    }


def to_safetensors(arrays: Mapping[str, Array]) -> bytes:
    # With the widest elements first, every array is aligned.
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)
    header, end = {}, 0
    for name, array in ordered:
        offsets = [end, end := end + array.nbytes]
        header[name] = {
            "dtype": TYPE_NAMES[array.dtype].upper(),
            "shape": array.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *(array.tobytes() for _, array in ordered)])
