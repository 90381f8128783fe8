"""Models for a GPU, on the stand-in for CUDA's driver and on OpenCL."""

import contextlib
import ctypes
import ctypes.util
import functools
import gc
import os
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from device_support import STAND_IN, on_device
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

import ferrule
from support import execute, node, ramp, save_model

GAIN = np.float32([2, -3, 0.5])
CUDA = 2  # DLPack's kDLCUDA


@functools.cache
def driver():
    """Once it is loaded, it answers to the driver's name."""
    library = ctypes.CDLL(str(STAND_IN / "libcuda.so.1"))
    library.ferrule_stand_in_count.restype = ctypes.c_int64
    assert library.cuInit(0) == 0
    return library


@pytest.fixture(autouse=True)
def two_devices(monkeypatch):
    monkeypatch.setenv("FERRULE_STAND_IN_DEVICES", "2")
    driver()
    gc.collect()  # An earlier test's model must not close its device in the middle of this one.


@contextlib.contextmanager
def counting():
    names = ("launches", "waits", "allocations", "uploads", "downloads", "live_bytes")
    counts = SimpleNamespace()
    gc.collect()
    before = {name: driver().ferrule_stand_in_count(name.encode()) for name in names}
    yield counts
    for name in names:
        setattr(counts, name, driver().ferrule_stand_in_count(name.encode()) - before[name])


@contextlib.contextmanager
def primary_context(index):
    """It stays retained, as a framework's does."""
    context = ctypes.c_void_p()
    assert driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), index) == 0
    assert driver().cuCtxPushCurrent_v2(context) == 0
    yield
    assert driver().cuCtxPopCurrent_v2(ctypes.byref(context)) == 0


class Tensor(ctypes.Structure):
    """The start of DLPack's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def tensor_in(capsule):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return Tensor.from_address(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


class Foreign:
    """Another framework's CUDA array. NumPy makes its capsules, over an address that it never reads."""

    def __init__(self, host, index=0, view=lambda array: array):
        address = ctypes.c_uint64()
        size = ctypes.c_size_t(host.nbytes)
        with primary_context(index):
            assert driver().cuMemAlloc_v2(ctypes.byref(address), size) == 0
            assert driver().cuMemcpyHtoD_v2(address, ctypes.c_void_p(host.ctypes.data), size) == 0
        interface = {**host.__array_interface__, "data": (address.value, False)}
        self.array = view(np.asarray(SimpleNamespace(__array_interface__=interface)))
        self.host, self.index, self.streams = view(host), index, []

    def __dlpack_device__(self):
        return CUDA, self.index

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        tensor_in(capsule).device[:] = self.__dlpack_device__()
        return capsule

    def __array__(self, dtype=None, copy=None):
        return self.host


def scaled(x, shift):
    return x * GAIN - x.sum(0) + shift


def compile_scaled(device):
    return ferrule.compile(
        scaled, ramp(4, 3), np.float32(0), polymorphic_shapes=("n, _", None), device=device
    )


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("device") / "scaled"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_CACHE_DIR", "")
        compile_scaled("cuda").save(folder)
    return folder


@pytest.fixture
def model(package):
    return ferrule.load(package)


def summing(folder):
    """A model file in which `total` gains `gain * x`."""
    nodes = [node("Mul", ["x", "gain"], ["y"]), node("Add", ["total", "y"], ["next"])]
    return save_model(folder / "sum.onnx", nodes, {"total": [3], "x": [3]}, ["next", "y"], {"gain": GAIN})


def test_host_arrays_give_host_arrays(model):
    for x in (ramp(5, 3), jnp.asarray(ramp(2, 3)), ramp(3, 4).T, ramp(0, 3)):
        result = model(x, 1.5)
        assert type(result) is np.ndarray
        assert_allclose(result, scaled(np.asarray(x), 1.5))


def test_to_device_converts_as_a_call_does_and_a_scalar_is_a_number():
    model = compile_scaled("cuda")
    assert model.to_device(np.ones((2, 3))).dtype == np.float32
    key = jax.random.key(7)
    assert np.array_equal(model.to_device(key), jax.random.key_data(key))
    half = model.to_device(0.5)
    assert (float(half), int(half), bool(half), bool(model.to_device(0))) == (0.5, 0, True, False)


def test_the_device_is_part_of_the_cache_key(cache):
    for device in ("cpu", "cuda", "cpu", "cuda"):
        with counting() as counts:
            assert_allclose(compile_scaled(device)(ramp(2, 3), 1.0), scaled(ramp(2, 3), 1))
        assert (counts.launches > 0) == (device == "cuda")
    assert len(list(cache.iterdir())) == 2
    with pytest.raises(ferrule.Error, match="cuda"):
        compile_scaled("gpu")


def test_a_chain_of_calls_neither_copies_nor_allocates_nor_waits(model):
    expected = ramp(2, 3)
    x, shift = model.to_device(expected), model.to_device(np.float32(1))
    for _ in range(3):
        x, expected = model(x, shift), scaled(expected, 1)
    with counting() as counts:
        for _ in range(4):
            x, expected = model(x, shift), scaled(expected, 1)
    assert counts.launches >= 4
    assert (counts.uploads, counts.downloads, counts.allocations, counts.waits) == (0, 0, 0, 0)
    assert (type(x), x.shape, x.dtype) == (ferrule.DeviceArray, (2, 3), np.float32)
    assert_allclose(np.asarray(x), expected)
    assert np.asarray(model(model.to_device(ramp(0, 3)), shift)).shape == (0, 3)


def test_a_foreign_array_is_read_in_place_and_outlives_the_queued_work(model):
    x, shift = Foreign(ramp(6, 3), view=lambda array: array[2:]), Foreign(np.array(2, np.float32))
    model(ramp(1, 3), 0.0)
    with counting() as counts:
        result = model(x, shift)
    assert (counts.uploads, counts.downloads, counts.waits) == (0, 0, 0)
    assert x.streams == [1]
    memory = weakref.ref(x.array)
    del x
    assert memory() is not None
    assert_allclose(np.asarray(result), scaled(ramp(6, 3)[2:], 2))
    assert memory() is None


def test_foreign_arrays_do_not_pile_up(model):
    shift, first = model.to_device(np.float32(0)), Foreign(ramp(1, 3))
    memory = weakref.ref(first.array)
    model(first, shift)
    first = Foreign(ramp(1, 3))
    with counting() as counts:
        for _ in range(300):
            model(first, shift)
    assert memory() is None and counts.waits == 1


def test_a_result_goes_out_through_dlpack_with_no_copy(package):
    model = ferrule.load(package)
    result = model(Foreign(ramp(2, 3)), 1.0)
    assert result.__dlpack_device__() == (CUDA, 0)
    for stream, waits in [(None, 0), (1, 0), (2, 0), (-1, 0), (0x7000, 1)]:
        with counting() as counts:
            capsule = result.__dlpack__(stream=stream)
        assert (counts.waits, counts.downloads, counts.allocations) == (waits, 0, 0)
    assert "dltensor_versioned" in repr(
        result.__dlpack__(max_version=(1, 0), dl_device=(CUDA, 0), copy=False)
    )
    with pytest.raises(BufferError):
        result.__dlpack__(dl_device=(1, 0))
    with pytest.raises(ValueError, match="stream"):
        result.__dlpack__(stream=0)
    del result
    model(Foreign(ramp(2, 3) + 7), 1.0)
    del model
    tensor, found = tensor_in(capsule), np.zeros((2, 3), np.float32)
    assert (tensor.device[:], tensor.code, tensor.bits, tensor.shape[: tensor.ndim]) == (
        [CUDA, 0],
        2,
        32,
        [2, 3],
    )
    with primary_context(0):
        places = ctypes.c_void_p(found.ctypes.data), ctypes.c_void_p(tensor.data)
        assert driver().cuMemcpyDtoH_v2(*places, ctypes.c_size_t(found.nbytes)) == 0
    assert_allclose(found, scaled(ramp(2, 3), 1))


def test_one_model_feeds_another_and_all_memory_is_released(package):
    with counting() as counts:
        first, second = ferrule.load(package), ferrule.load(package)
        result = second(first(first.to_device(ramp(2, 3)), 1.0), 2.0)
        del first, second
        assert_allclose(np.asarray(result), scaled(scaled(ramp(2, 3), 1), 2))
        del result
    assert (counts.downloads, counts.live_bytes) == (1, 0)


def test_threads_share_a_model(model):
    def work(rows):
        return np.asarray(model(model.to_device(ramp(rows, 3)), 1.0))

    with ThreadPoolExecutor(4) as pool:
        for rows, result in enumerate(pool.map(work, range(40))):
            assert_allclose(result, scaled(ramp(rows, 3), 1))


def test_device_arrays_that_do_not_fit_are_refused(model):
    assert model(Foreign(ramp(2, 3), index=1), 0.0).__dlpack_device__() == (CUDA, 1)
    for x, message in [
        (Foreign(ramp(2, 3)), "input 'x' lies on CUDA device 0, but this model is open on device 1"),
        (Foreign(ramp(3, 2), 1, np.transpose), "input 'x' lies on the device with strides"),
        (Foreign(np.zeros((2, 3)), 1), r"input 'x' must be f32\[n,3\], but is f64\[2,3\]"),
        (model.to_device(ramp(2, 4)), r"input 'x' must be f32\[n,3\], but is f32\[2,4\]"),
        (SimpleNamespace(__dlpack_device__=lambda: (10, 0)), "this cuda model cannot read"),
    ]:
        with pytest.raises(ferrule.Error, match=message):
            model(x, 0.0)
    with pytest.raises(ferrule.Error, match="give an array of numbers"):
        model.to_device("text")


def test_spare_memory_makes_way_and_too_little_is_an_error(model, monkeypatch):
    model.to_device(np.zeros(1 << 20, np.uint8))
    live = driver().ferrule_stand_in_count(b"live_bytes")
    monkeypatch.setenv("FERRULE_STAND_IN_MEMORY", str(live + 1000))
    assert np.asarray(model.to_device(np.ones(1 << 19, np.uint8))).sum() == 1 << 19
    with pytest.raises(ferrule.Error, match="has no room for 2097152 more bytes"):
        model.to_device(np.zeros(1 << 21, np.uint8))


def test_a_model_for_the_cpu_copies_a_device_array(model):
    on_cpu = compile_scaled("cpu")
    for x in (Foreign(ramp(2, 3)), model.to_device(ramp(2, 3))):
        assert_allclose(on_cpu(x, 1.0), scaled(ramp(2, 3), 1))
    with pytest.raises(ferrule.Error, match="runs on the CPU"):
        on_cpu.to_device(ramp(2, 3))


def test_bf16_keys_and_extents_from_data(tmp_path):
    x, key = ramp(4).astype(ml_dtypes.bfloat16), jax.random.key(3)
    model = ferrule.compile(lambda x, key: (x + x, jax.random.fold_in(key, 1)), x, key, device="cuda")
    doubled, folded = model(model.to_device(x), key)
    capsule, bfloat_code = doubled.__dlpack__(), 4
    assert (doubled.dtype, tensor_in(capsule).code) == (x.dtype, bfloat_code)
    assert_array_equal(np.asarray(doubled), x + x)
    assert folded == jax.random.fold_in(key, 1)
    file = save_model(tmp_path / "found.onnx", [node("NonZero", ["x"], ["y"])], {"x": [2, 3]}, ["y"])
    model, x = ferrule.compile(file, device="cuda"), ramp(2, 3) % 2
    assert_array_equal(np.asarray(model(model.to_device(x))), np.nonzero(x))


@pytest.mark.parametrize("device", ["cpu", "cuda", "opencl"])
def test_weights_and_state(device, tmp_path):
    model = ferrule.compile(summing(tmp_path), weights="separate", state="total=next", device=device)
    x = ramp(3) + 1
    given = x if device == "cpu" else model.to_device(x)
    model.state["total"] = x
    assert_array_equal(model.state["total"], x)
    with counting() as counts:
        assert_array_equal(np.asarray(model(given)), GAIN * x)
    assert (counts.uploads, counts.downloads) == (0, device == "cuda")
    model.set_weights({"gain": x})
    copy = pickle.loads(pickle.dumps(model))
    copy(x)
    assert_array_equal(copy.state["total"], x + GAIN * x + x * x)
    copy.save_state(tmp_path / "state")
    model.restore_state(tmp_path / "state")
    assert_array_equal(model.state["total"], x + GAIN * x + x * x)
    model.reset_state()
    assert_array_equal(model.state["total"], np.zeros(3))
    with pytest.raises(ferrule.Error, match=r"'total' must have the shape \(3,\)"):
        model.state["total"] = ramp(4)
    if device != "cpu":
        with pytest.raises(ValueError, match="read-only"):
            model.state["total"][...] = 1
    if device == "opencl":
        with pytest.raises(BufferError, match=r"numpy\.asarray"):
            given.__dlpack__()
        with pytest.raises(ferrule.Error, match="this opencl model cannot read"):
            copy(given)


def test_bad_weights_are_refused_at_loading(tmp_path):
    ferrule.compile(summing(tmp_path), weights="separate", device="cuda").save(tmp_path / "net")
    file = tmp_path / "net/params.safetensors"
    whole = file.read_bytes()
    for data, message in [
        (whole[:-4], "is damaged"),
        (whole.replace(b"gain", b"gone"), "has no array 'gain'"),
    ]:
        file.unlink()
        file.write_bytes(data)
        with pytest.raises(ferrule.Error, match=f"params.safetensors {message}"):
            ferrule.load(tmp_path / "net")
    file.unlink()
    with pytest.raises(ferrule.Error, match=r"params\.safetensors is missing"):
        ferrule.load(tmp_path / "net")


def test_all_but_a_call_works_with_no_device(tmp_path):
    program = """
import pathlib, pickle, numpy, ferrule
model = ferrule.compile("sum.onnx", weights="separate", state="total=next", device="cuda")
model.save("net")
model = ferrule.load("net")
model.set_weights({"gain": numpy.float32([1, 2, 3])})
model.state["total"] = numpy.float32([10, 20, 30])
pathlib.Path("pickle").write_bytes(pickle.dumps(pickle.loads(pickle.dumps(model))))
try:
    model(numpy.ones(3, "f"))
except ferrule.Error as error:
    print(error)
"""
    summing(tmp_path)
    has_driver = ctypes.util.find_library("cuda") is not None
    environment = (
        on_device(FERRULE_STAND_IN_DEVICES="0") if has_driver else {**os.environ, "LD_LIBRARY_PATH": ""}
    )
    environment["PYTHONPATH"] = os.path.dirname(ferrule.__path__[0])
    said = execute(sys.executable, "-c", program, cwd=tmp_path, env=environment).stdout
    assert ("CUDA has no device" if has_driver else "there is no driver") in said
    model = pickle.loads((tmp_path / "pickle").read_bytes())
    model(np.ones(3, np.float32))
    assert_array_equal(model.state["total"], [11, 22, 33])


def test_export_checks_on_the_device(tmp_path):
    with counting() as counts:
        model = ferrule.export(
            lambda params, x: params["gain"] * x,
            {"gain": GAIN},
            tmp_path / "net",
            input_signatures=[ramp(3)],
            with_gradient=True,
            device="cuda",
        )
    assert counts.launches >= 2
    assert_array_equal(model(ramp(3)), GAIN * ramp(3))


def test_a_training_step_copies_nothing():
    def train(layer, x):
        loss, slopes = nnx.value_and_grad(lambda layer: (layer(x) ** 2).mean())(layer)
        nnx.update(layer, jax.tree.map(lambda value, slope: value - 0.01 * slope, nnx.state(layer), slopes))
        return loss

    layer, twin = (nnx.Linear(3, 2, rngs=nnx.Rngs(0)) for _ in range(2))
    step = ferrule.nnx.compile(train, layer, ramp(4, 3), device="cuda")
    x = step.model.to_device(ramp(4, 3))
    loss = step(x)
    loss = step(x)
    step.update_objects()
    step.update_from_objects()
    with counting() as counts:
        for _ in range(3):
            loss = step(x)
    assert (counts.uploads, counts.downloads, counts.allocations, counts.waits) == (0, 0, 0, 0)
    step.update_objects()
    jitted = nnx.jit(train)
    losses = [jitted(twin, ramp(4, 3)) for _ in range(5)]
    assert_allclose(np.asarray(loss), losses[-1], rtol=1e-4)
    assert_allclose(layer.kernel[...], twin.kernel[...], rtol=1e-4)
