"""The structures of ferrule/abi.h, resident.h and device.h, for ctypes."""

from ctypes import CFUNCTYPE, POINTER, Structure, c_char, c_char_p, c_int32, c_int64, c_size_t, c_void_p

ABI_VERSION = 1
BAD_CONTEXT, BAD_ARRAY = 1, 3
CURRENT_DEVICE = -1

# NumPy's type for each ferrule_type that it has.
TYPES = {1: "?", 2: "i1", 3: "i2", 4: "i4", 5: "i8", 6: "u1", 7: "u2", 8: "u4", 9: "u8"}
TYPES |= {10: "f2", 12: "f4", 13: "f8", 14: "c8", 15: "c16"}


class Device(Structure):
    _fields_ = (("struct_size", c_size_t), ("name", c_char_p), ("context", c_void_p))


class Context(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("weights", c_void_p),
        ("state", c_void_p),
        ("executor", c_void_p),
        ("output_sizes", c_void_p),
        ("output_sizes_count", c_size_t),
        ("message", c_char * 512),
        ("cancel", c_void_p),
        ("device", POINTER(Device)),
        ("stream", c_void_p),
        ("host_arrays", c_int32),
    )


class ArrayInfo(Structure):
    _fields_ = (("struct_size", c_size_t), ("name", c_char_p), ("type", c_int32), ("rank", c_int32))


class FunctionInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("size_names", c_void_p),
        ("inputs", POINTER(POINTER(ArrayInfo))),
        ("outputs", POINTER(POINTER(ArrayInfo))),
        ("size_count", c_int32),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("call", CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("workspace_bytes", CFUNCTYPE(c_int64, c_void_p)),
        ("dims_from_sizes", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("sizes_from_dims", CFUNCTYPE(None, c_void_p, c_void_p)),
    )


class LibraryInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("abi_version", c_int32),
        ("function_count", c_int32),
        ("functions", POINTER(POINTER(FunctionInfo))),
    )


class DeviceInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kind", c_char_p),
        ("open", CFUNCTYPE(c_int32, c_void_p, c_int32)),
        ("close", CFUNCTYPE(None, c_void_p)),
        ("allocate", CFUNCTYPE(c_int32, c_void_p, c_int64, c_void_p)),
        ("release", CFUNCTYPE(None, c_void_p, c_void_p)),
        ("upload", CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_int64)),
        ("download", CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_int64)),
        ("wait", CFUNCTYPE(c_int32, c_void_p)),
        ("read_state", CFUNCTYPE(c_int32, c_void_p, c_int32, c_void_p)),
        ("write_state", CFUNCTYPE(c_int32, c_void_p, c_int32, c_void_p)),
    )


class WeightsInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("arrays", c_void_p),
        ("array_count", c_int32),
        ("load", CFUNCTYPE(c_int32, c_void_p, c_char_p, c_void_p)),
    )


class StateInfo(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("arrays", POINTER(POINTER(ArrayInfo))),
        ("array_count", c_int32),
        ("create", CFUNCTYPE(c_int32, c_void_p, c_void_p)),
    )


class ResidentInfo(Structure):
    _fields_ = (("struct_size", c_size_t), ("weights", POINTER(WeightsInfo)), ("state", POINTER(StateInfo)))
